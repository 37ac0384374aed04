//! A partition's folder and a journal. Each part of the input is a file: a byte for its kind, one
//! for its base offset, and its content. The first part says how the last run ended.

use std::{
    path::{Path, PathBuf},
    rc::Rc,
};

use corelane_protocol::{
    LeaderEpoch, Offset, Uuid,
    batch::{Batch, BatchBuilder, Marker},
    crc32c,
};
use corelane_storage::{
    FileCache, LastStop, Log, LogSettings, PartitionId, ReadLimit, StorageError,
    journal::{self, Durability, Frame, JournalFile},
};
use futures_lite::future::block_on;

use crate::{
    memory_disk::MemoryDisk,
    target::{Target, joined, mend_batches, parts},
};

pub const TARGET: Target = Target { name: "recovery", run, seeds, max_mib: 8 };

const ID: PartitionId = PartitionId { topic: Uuid([7; 16]), index: 0 };
const LOG_DIR: &str = "/d";
const DIR: &str = "/d/t-0";
const NOW_MS: i64 = 1000;
const JOURNAL_HEADER_BYTES: usize = 18;
const SETTINGS: LogSettings = LogSettings {
    segment_bytes: 300,
    segment_ms: 1 << 40,
    segment_jitter_ms: 0,
    index_interval_bytes: 50,
    max_index_bytes: 1 << 20,
    retention_ms: None,
    retention_bytes: None,
    producer_expiry_ms: 1 << 40,
};
/// `#` stands for the base offset.
const FILES: [&str; 9] = [
    "t-0/corelane.partition",
    "t-0/corelane.checkpoint",
    "corelane-journal/0000000000000000.journal",
    "t-0/#.log",
    "t-0/#.index",
    "t-0/#.timeindex",
    "t-0/#.txnindex",
    "t-0/#.log.0000000000000001.cleaned",
    "t-0/corelane.checkpoint.tmp",
];

fn path_of(kind: u8, base_offset: u8) -> PathBuf {
    let name = FILES[usize::from(kind) % FILES.len()];
    Path::new(LOG_DIR).join(name.replace('#', &format!("{base_offset:020}")))
}

fn run(input: &[u8]) {
    let (parts, disk) = (parts(input), MemoryDisk::default());
    let stops = [LastStop::Clean, LastStop::Killed, LastStop::Unknown];
    let last_stop = stops[parts[0].len() % stops.len()];
    for part in &parts[1..] {
        let [kind, base_offset, content @ ..] = part else { continue };
        let (path, mut content) = (path_of(*kind, *base_offset), content.to_vec());
        match usize::from(*kind) % FILES.len() {
            0 | 1 => mend_small_file(&mut content),
            2 => mend_journal(&mut content),
            _ => mend_batches(&mut content),
        }
        disk.put(&path, content);
    }
    block_on(check(&disk, last_stop));
}

async fn check(disk: &MemoryDisk, last_stop: LastStop) {
    let Ok(first) = recover(disk, last_stop).await else { return };
    let found = extent(&first);
    drop(first);
    let log = recover(disk, LastStop::Killed).await.expect("what has opened once opens again");
    assert_eq!(extent(&log), found, "recovering twice gives the same");
    read_everything(&log).await;

    let end = log.with(|state| state.end_offset());
    let batch = append(&log, data(9, false));
    log.checkpoint().await.expect("a recovered log takes records");
    let log = recover(disk, LastStop::Clean).await.expect("a clean stop leaves a sound log");
    assert_eq!(log.with(|state| state.end_offset()), end + 1);
    let limit = ReadLimit { below: end + 1, max_bytes: 1 << 16, at_least_one: true };
    // Damage below the recovery point may bar the way there, but never changes the answer.
    if let Ok(slice) = log.read(end, limit).await {
        assert!(log.load(slice).await.is_ok_and(|bytes| bytes.ends_with(&batch.to_bytes())));
    }
}

async fn recover(disk: &MemoryDisk, last_stop: LastStop) -> Result<Log<MemoryDisk>, StorageError> {
    let journalled = journal::read_all(disk, Path::new(LOG_DIR)).await?.remove(&ID);
    let files = Rc::new(FileCache::new(disk.clone(), 4));
    let log = Log::open(files, DIR.into(), ID, SETTINGS, last_stop, NOW_MS).await?;
    log.replay(journalled.unwrap_or_default(), NOW_MS).await?;
    Ok(log)
}

fn extent(log: &Log<MemoryDisk>) -> String {
    log.with(|state| {
        let (start, end) = (state.start_offset(), state.end_offset());
        assert!(start <= state.stable_offset() && state.high_watermark() <= end);
        format!(
            "{start}..{end} {} {:?} {:?}",
            state.size_bytes(),
            state.last_epoch(),
            state.producers()
        )
    })
}

/// Any of it may find damage.
async fn read_everything(log: &Log<MemoryDisk>) {
    let (start, end) = log.with(|state| (state.start_offset(), state.end_offset()));
    for from in (0..12).map(|step| start + step).filter(|from| *from < end) {
        let limit = ReadLimit { below: end, max_bytes: 100, at_least_one: true };
        if let Ok(slice) = log.read(from, limit).await {
            log.load(slice).await.ok();
        }
        log.aborted(from, end).await.ok();
    }
    log.find_timestamp(NOW_MS + 3, 1 << 16).await.ok();
}

fn mend_small_file(content: &mut [u8]) {
    if let Some((covered, crc)) = content.split_last_chunk_mut() {
        *crc = crc32c(covered).to_be_bytes();
    }
}

fn mend_journal(mut rest: &mut [u8]) {
    mend_batches(rest);
    while let Some(&[.., a, b, c, d]) = rest.first_chunk::<8>()
        && let end = JOURNAL_HEADER_BYTES + u32::from_be_bytes([a, b, c, d]) as usize
        && let Some((frame, after)) = std::mem::take(&mut rest).split_at_mut_checked(end)
    {
        let crc = crc32c(&frame[4..]);
        frame[..4].copy_from_slice(&crc.to_be_bytes());
        rest = after;
    }
}

fn data(producer_id: i64, is_transactional: bool) -> Batch {
    let builder = BatchBuilder::new().producer(producer_id, 0, 0);
    let mut builder = if is_transactional { builder.transactional() } else { builder };
    builder.push(NOW_MS + producer_id, Some(b"k"), Some(b"v"));
    builder.build()
}

fn append(log: &Log<MemoryDisk>, mut batch: Batch) -> Batch {
    log.with(|state| {
        batch.header.base_offset = state.end_offset();
        batch.header.leader_epoch = LeaderEpoch(state.segment_count() as i32);
        state.append(&batch, NOW_MS);
    });
    batch
}

fn seeds() -> Vec<Vec<u8>> {
    let steps = [(0, 2), (2, 3), (3, 3), (5, 6), (0, 6), (7, 7)];
    let seeds = steps.into_iter().enumerate().map(|(stop, (checkpointed, written))| {
        let files = block_on(write_folder(checkpointed, written)).into_iter().filter_map(
            |(path, content)| {
                let mut names =
                    (0..FILES.len() as u8).flat_map(|kind| (0..8).map(move |at| [kind, at]));
                let name = names.find(|[kind, at]| path_of(*kind, *at) == path)?;
                Some([&name[..], &content].concat())
            },
        );
        joined([vec![0; stop]].into_iter().chain(files))
    });
    seeds.collect()
}

/// The first `written` batches reach their segments, and one more is only in the journal.
async fn write_folder(checkpointed: i64, written: i64) -> Vec<(PathBuf, Vec<u8>)> {
    let (disk, mut frame) = (MemoryDisk::default(), Frame::default());
    let log = Log::new(Rc::new(FileCache::new(disk.clone(), 4)), DIR.into(), ID, SETTINGS, 1);
    let marker = |producer_id, commits| {
        Marker { producer_id, producer_epoch: 0, commits, coordinator_epoch: 0 }.to_batch(NOW_MS)
    };
    let batches = [
        data(1, true),
        data(2, true),
        marker(1, false),
        data(3, false),
        marker(2, true),
        data(4, true),
        data(5, false),
    ];
    for batch in batches {
        let end = append(&log, batch).header.next_offset();
        if end == Offset(written) {
            log.write_out().await.expect("this disk never fails");
        }
        if end == Offset(checkpointed) {
            log.checkpoint().await.expect("this disk never fails");
        }
    }
    let mut last = data(6, false);
    if (checkpointed, written) == (0, 2) {
        // Large enough to follow its frame.
        let mut builder = BatchBuilder::new();
        builder.push(NOW_MS, None, Some(&[0; 4096]));
        last = builder.build();
    }
    last.header.base_offset = Offset(written);
    frame.push(ID, 1, &last);
    let journal = JournalFile::create(disk.clone(), Path::new(LOG_DIR), Durability::Synced, [0, 0]);
    journal.await.expect("this disk never fails").append(&mut frame).await.expect("as above");
    disk.files()
}
