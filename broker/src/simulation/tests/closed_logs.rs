//! A log that is closed under its readers, and the log that takes its place on the same core.

use std::{rc::Rc, time::Duration};

use corelane_protocol::{Offset, Uuid, batch::BatchBuilder};
use corelane_storage::{FileCache, LastStop, Log, LogSettings, PartitionId, ReadLimit};
use futures_lite::future;

use crate::platform::{Io, sim::Sim};

pub(super) const ID: PartitionId = PartitionId { topic: Uuid([7; 16]), index: 0 };
pub(super) const SETTINGS: LogSettings = LogSettings {
    segment_bytes: 1 << 20,
    segment_ms: i64::MAX,
    segment_jitter_ms: 0,
    index_interval_bytes: 0,
    max_index_bytes: 1 << 20,
    retention_ms: None,
    retention_bytes: None,
    producer_expiry_ms: i64::MAX,
};

/// Stores ten records in a new log, and closes it.
async fn fill(files: &Rc<FileCache<Io>>, dir: &str) {
    let log = Log::new(files.clone(), dir.into(), ID, SETTINGS, 0);
    for offset in 0..10 {
        let mut builder = BatchBuilder::new();
        builder.push(0, None, Some(dir.as_bytes()));
        let mut batch = builder.build();
        batch.header.base_offset = Offset(offset);
        log.with(|state| state.append(&batch, 0));
    }
    log.checkpoint().await.unwrap();
    log.close().await;
}

/// Returns whether closing the log cut the read short.
fn close_during_a_read(after: Duration) -> bool {
    let sim = Sim::new(0);
    let host = sim.host("node");
    let exit = host.start(async move |io| {
        let files = Rc::new(FileCache::new(io.clone(), 16));
        fill(&files, "/data/t-0").await;
        let opening =
            Log::open(files.clone(), "/data/t-0".into(), ID, SETTINGS, LastStop::Clean, 0);
        let old = opening.await.unwrap();
        let limit = ReadLimit { below: Offset(8), max_bytes: 1000, at_least_one: true };
        let close = async {
            io.sleep(after).await;
            old.close().await;
        };
        let (read, ()) = future::zip(old.read(Offset(5), limit), close).await;
        fill(&files, "/more/t-0").await;
        read.is_err()
    });
    let was_cut_short = sim.run(exit).unwrap();
    let segment = host.disk().read("/more/t-0/00000000000000000000.log");
    assert_eq!(segment.windows(5).filter(|part| *part == b"/more").count(), 10, "after {after:?}");
    was_cut_short
}

#[test]
fn a_read_that_outlives_its_log_leaves_no_file_for_the_next_log_to_write_to() {
    let delays = (0..200).map(|step| Duration::from_micros(step * 10));
    let cut_short = delays.take_while(|after| close_during_a_read(*after)).count();
    assert!((3..200).contains(&cut_short), "{cut_short} reads were cut short");
}
