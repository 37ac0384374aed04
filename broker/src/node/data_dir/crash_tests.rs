//! Starts and stops that are cut short at a random step.

use std::{cell::RefCell, collections::BTreeSet, rc::Rc, time::Duration};

use super::*;
use crate::platform::sim::Sim;

const CLUSTER: Uuid = Uuid([7; 16]);
const SETTINGS: &str = "log.dirs=/srv/kafka/a,b\nmetadata.log.dir=/var/lib/metadata";

/// What the runs so far have been told, and so what every later run must find.
#[derive(Default)]
struct History {
    folders: Option<Vec<DataDir>>,
    adopted: bool,
    /// Between `mark_running` and the call of `mark_clean_shutdown`.
    has_unsynced_writes: bool,
    may_have_lost_writes: bool,
    /// From the return of `mark_clean_shutdown` to the next call of `mark_running`.
    is_clean: bool,
    seen: BTreeSet<PreviousRun>,
}

impl History {
    fn check(&mut self, dirs: &DataDirs) {
        assert_eq!(*self.folders.get_or_insert_with(|| dirs.all.clone()), dirs.all);
        let run = dirs.previous_run;
        assert!(!self.adopted || (dirs.cluster_id == Some(CLUSTER) && run != PreviousRun::Fresh));
        assert!(!self.has_unsynced_writes || run >= PreviousRun::CrashedThisBoot, "{run:?}");
        assert!(!self.may_have_lost_writes || run == PreviousRun::Lost, "{run:?}");
        assert!(!self.is_clean || run == PreviousRun::Clean, "{run:?}");
        self.seen.insert(run);
    }
}

async fn start_and_stop(io: Io, history: Rc<RefCell<History>>) {
    let mut dirs = open_data_dirs(&io, &Config::from_text(SETTINGS).unwrap()).await.unwrap();
    history.borrow_mut().check(&dirs);
    io.create_dir(&dirs.metadata_dir.path.join(METADATA_LOG_FOLDER)).await.unwrap();
    io.sync_dir(&dirs.metadata_dir.path).await.unwrap();
    dirs.adopt_cluster(&io, CLUSTER).await.unwrap();
    history.replace_with(|before| History {
        adopted: true,
        // Recovery has ended here.
        has_unsynced_writes: false,
        may_have_lost_writes: false,
        is_clean: false,
        ..std::mem::take(before)
    });
    dirs.mark_running(&io).await.unwrap();
    history.borrow_mut().has_unsynced_writes = true;
    io.sleep(Duration::from_millis(2)).await;
    history.borrow_mut().has_unsynced_writes = false;
    dirs.mark_clean_shutdown(&io).await.unwrap();
    history.borrow_mut().is_clean = true;
}

#[test]
fn after_a_kill_or_power_loss_at_any_step_the_folders_open_and_tell_the_truth() {
    let mut seen = BTreeSet::new();
    for seed in 0..300 {
        let (sim, mut random) = (Sim::new(seed), fastrand::Rng::with_seed(seed));
        let history = Rc::<RefCell<History>>::default();
        let start =
            |name, history| sim.host(name).start(async |io| start_and_stop(io, history).await);
        sim.run(async {
            let began = sim.now();
            start("undisturbed", Rc::default()).await.unwrap();
            let whole_run = sim.now() - began;
            for _ in 0..6 {
                start("node", history.clone());
                sim.sleep(whole_run.mul_f64(random.f64())).await;
                if random.bool() {
                    sim.host("node").kill();
                } else {
                    sim.host("node").power_loss();
                    let mut history = history.borrow_mut();
                    history.may_have_lost_writes |= history.has_unsynced_writes;
                }
            }
            start("node", history.clone()).await.unwrap();
        });
        seen.append(&mut history.borrow_mut().seen);
    }
    assert_eq!(seen.len(), 4, "the runs met only {seen:?}");
}
