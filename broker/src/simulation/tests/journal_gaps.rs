//! A recovery that finds a gap in the journal, and is itself cut short.

use std::{path::Path, rc::Rc, time::Duration};

use corelane_protocol::{Offset, batch::BatchBuilder};
use corelane_storage::{
    FileCache, LastStop, Log, folder,
    journal::{self, Durability, Frame, JournalFile},
};

use super::closed_logs::{ID, SETTINGS};
use crate::platform::{Io, sim::Sim};

const LOG_DIR: &str = "/data";

/// Offset 2 was on its way to a segment, in a folder that was never made.
async fn write_journal(io: Io) {
    let mut frame = Frame::default();
    for offset in [0, 1, 3] {
        let mut builder = BatchBuilder::new();
        builder.push(0, None, None);
        let mut batch = builder.build();
        batch.header.base_offset = Offset(offset);
        frame.push(ID, 0, &batch);
    }
    let creating = JournalFile::create(io, Path::new(LOG_DIR), Durability::Synced, [1, 2]);
    creating.await.unwrap().append(&mut frame).await.unwrap();
}

/// Returns where the log ends.
async fn recover(io: Io) -> Offset {
    let (files, log_dir) = (Rc::new(FileCache::new(io.clone(), 16)), Path::new(LOG_DIR));
    let log = match folder::discover(&io, log_dir).await.unwrap().partitions.pop() {
        Some((_, dir)) => Log::open(files, dir, ID, SETTINGS, LastStop::Unknown, 0).await.unwrap(),
        None => Log::new(files, log_dir.join("t-0"), ID, SETTINGS, 0),
    };
    let entries = journal::read_all(&io, log_dir).await.unwrap().remove(&ID).unwrap();
    log.replay(entries, 0).await.unwrap();
    log.with(|state| state.end_offset())
}

/// Returns whether the crash came before the recovery had ended.
fn crash_during_recovery(step: u64) -> bool {
    let sim = Sim::new(0);
    let host = sim.host("node");
    host.disk().create_dir(LOG_DIR);
    sim.run(host.start(write_journal)).unwrap();
    let _first = host.start(recover);
    sim.run(sim.sleep(Duration::from_micros(step * 100)));
    let was_running = host.is_running();
    match step.is_multiple_of(2) {
        true => host.kill(),
        false => host.power_loss(),
    }
    assert_eq!(sim.run(host.start(recover)), Some(Offset(2)), "at step {step}");
    was_running
}

#[test]
fn the_batches_before_a_gap_survive_a_crash_at_any_step_of_their_recovery() {
    let steps = (0..1000).take_while(|step| crash_during_recovery(*step)).count();
    assert!((20..1000).contains(&steps), "the recovery took {steps} steps");
}
