//! The compaction of one `Log` on the simulated disk, against a plain list of all its batches.

mod model;
mod session;

use std::{
    cell::{Cell, RefCell},
    path::PathBuf,
    rc::Rc,
    time::Duration,
};

use corelane_protocol::Uuid;
use corelane_storage::{PartitionId, StorageError};

use self::{
    model::{DELETE_RETENTION_MS, Model},
    session::Session,
};
use crate::{
    platform::sim::{DiskFault, Host, Sim},
    simulation::{seeds::for_each_seed, topics::pick},
};

const ID: PartitionId = PartitionId { topic: Uuid([7; 16]), index: 0 };
const LOG_DIR: &str = "/data";
const DIR: &str = "/data/t-0";
const CHECKPOINT: &str = "/data/t-0/corelane.checkpoint";

struct Bench {
    sim: Sim,
    host: Host,
    model: Rc<RefCell<Model>>,
}

impl Bench {
    fn new(seed: u64) -> Self {
        let sim = Sim::new(seed);
        let host = sim.host("node");
        host.disk().create_dir(LOG_DIR);
        Self { sim, host, model: Rc::new(RefCell::new(Model::draw(seed))) }
    }

    /// A log that was compacted once and has grown since, so that its next pass has all to do.
    fn with_pass_due(seed: u64) -> Self {
        let bench = Self::new(seed);
        {
            let model = &mut *bench.model.borrow_mut();
            (model.settings.segment_bytes, model.settings.retention_bytes) = (700, None);
            (model.rules.min_dirty_ratio, model.rules.key_memory_bytes) = (0.0, 1 << 20);
            model.rules.max_lag_ms = 1;
        }
        bench.live_out(async |session| {
            session.append(14).await;
            session.commit(0);
            session.compact().await.unwrap();
            session.agree(0);
            session.append(14).await;
            session.commit(0);
        });
        bench.model.borrow_mut().now_ms += DELETE_RETENTION_MS;
        bench
    }

    /// Kills the process once `life` or `until` has ended. Returns whether `life` has.
    fn live(&self, life: impl AsyncFnOnce(Session) + 'static, until: impl Future) -> bool {
        let model = self.model.clone();
        let exit = self.host.start(async move |io| life(Session::open(io, model).await).await);
        let end = async {
            until.await;
            false
        };
        let has_ended = self.sim.run(futures_lite::future::or(async { exit.await.is_some() }, end));
        self.host.kill();
        has_ended
    }

    fn live_out(&self, life: impl AsyncFnOnce(Session) + 'static) {
        assert!(self.live(life, self.sim.sleep(Duration::from_secs(600))), "it never ends");
    }

    fn files(&self) -> Vec<PathBuf> {
        self.host.disk().files(LOG_DIR)
    }

    /// Ends once the names in the folder have changed so often.
    async fn changes(&self, count: usize) {
        for _ in 0..count {
            let before = self.files();
            while self.files() == before {
                self.sim.sleep(Duration::from_micros(20)).await;
            }
        }
    }

    fn check_settled(&self) {
        self.live_out(async |session| session.check_settled().await);
        let files = self.files();
        assert!(files.iter().all(|file| file.extension().is_none_or(|it| it != "cleaned")));
    }
}

#[test]
fn compaction_leaves_what_a_plain_model_does_through_reads_cuts_retention_and_crashes() {
    for_each_seed(0..40, |seed| {
        let (bench, mut rng) = (Bench::new(seed), fastrand::Rng::with_seed(seed));
        for _ in 0..5 {
            let most_us = pick(&mut rng, &[60_000, 400_000]);
            let life = async |session: Session| {
                for _ in 0..15 {
                    session.step().await;
                }
            };
            bench.live(life, bench.sim.sleep(Duration::from_micros(rng.u64(..most_us))));
            if rng.bool() {
                bench.host.power_loss();
            }
            let mut indexes = bench.files();
            indexes.retain(|file| file.to_string_lossy().ends_with("index"));
            if let Some(index) = rng.choice(indexes).filter(|_| rng.u8(..3) == 0) {
                bench.host.disk().remove(index);
            }
        }
        bench.check_settled();
    });
}

#[test]
fn a_crash_after_any_step_of_a_pass_loses_nothing_even_with_the_checkpoint() {
    for_each_seed(0..3, |seed| {
        let mut steps = 0;
        loop {
            let bench = Bench::with_pass_due(seed);
            let pass = async |session: Session| assert!(session.compact().await.unwrap());
            if bench.live(pass, bench.changes(steps)) {
                break;
            }
            match seed % 3 {
                0 => {}
                1 => bench.host.power_loss(),
                _ if bench.host.disk().exists(CHECKPOINT) => bench.host.disk().remove(CHECKPOINT),
                _ => {}
            }
            // Without its checkpoint a log knows its epochs only as far as batches show them.
            match seed % 3 {
                2 => bench.live_out(async |session| assert!(session.compact().await.is_ok())),
                _ => bench.check_settled(),
            }
            steps += 1;
        }
        assert!(steps > 8, "the pass had only {steps} steps");
    });
}

#[test]
fn a_disk_error_at_any_step_of_a_pass_leaves_the_log_readable_and_the_next_pass_works() {
    for_each_seed(0..2, |seed| {
        for (steps, fault) in (1..40).zip([DiskFault::Write, DiskFault::Full].into_iter().cycle()) {
            let bench = Bench::with_pass_due(seed);
            let (host, is_over) = (bench.sim.host("node"), Rc::new(Cell::new(false)));
            let has_ended = is_over.clone();
            let life = async move |session: Session| {
                let outcome = session.compact().await;
                assert!(matches!(outcome, Ok(true) | Err(StorageError::Io { .. })), "{outcome:?}");
                has_ended.set(true);
                host.disk().heal();
                session.check_any_read(true).await;
                session.check_settled().await;
            };
            let strike = async {
                bench.changes(steps).await;
                if !is_over.get() {
                    bench.host.disk().fail(fault, DIR);
                }
                std::future::pending::<()>().await;
            };
            assert!(bench.live(life, strike));
            bench.host.power_loss();
            bench.check_settled();
        }
    });
}

#[test]
fn a_checkpoint_whose_rename_reports_a_false_failure_keeps_the_files_that_it_names() {
    for steps in 1..20 {
        let bench = Bench::with_pass_due(0);
        let strike = async {
            bench.changes(steps).await;
            bench.host.disk().fail(DiskFault::RenameReply, CHECKPOINT);
            std::future::pending::<()>().await;
        };
        assert!(bench.live(async |session| _ = session.compact().await, strike));
        bench.host.disk().heal();
        bench.check_settled();
    }
}
