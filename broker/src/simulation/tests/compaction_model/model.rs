//! Every batch that was ever appended, and what compaction may and must make of them.

use std::collections::{BTreeMap, BTreeSet};

use corelane_protocol::{
    LeaderEpoch, Offset,
    batch::{Batch, BatchBuilder, BatchRules, Compression, Marker},
};
use corelane_storage::{CompactionRules, LogSettings};

use crate::simulation::topics::pick;

pub(super) const DELETE_RETENTION_MS: i64 = 100;
const PRODUCERS: i64 = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) timestamp: i64,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
}

/// Records by offset.
pub(super) type Entries = BTreeMap<i64, Entry>;

pub(super) fn entries_of(batch: &Batch) -> Entries {
    let records = batch.records(usize::MAX).unwrap();
    let entries = records.iter().map(Result::unwrap).map(|record| {
        let (key, value) = (record.key.map(Vec::from), record.value.map(Vec::from));
        (record.offset.0, Entry { timestamp: record.timestamp, key, value })
    });
    entries.collect()
}

pub(super) struct Model {
    pub(super) rng: fastrand::Rng,
    pub(super) settings: LogSettings,
    pub(super) rules: CompactionRules,
    pub(super) batches: Vec<Batch>,
    pub(super) now_ms: i64,
    pub(super) synced_end: i64,
    pub(super) high_watermark: i64,
    /// Each end that the log was told all replicas have compacted, and when.
    pub(super) agreements: Vec<(i64, i64)>,
    keys: u8,
}

impl Model {
    pub(super) fn draw(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(!seed);
        let settings = LogSettings {
            segment_bytes: pick(&mut rng, &[400, 1000, 3000]),
            segment_ms: i64::MAX,
            segment_jitter_ms: 0,
            index_interval_bytes: pick(&mut rng, &[0, 300, 4096]),
            max_index_bytes: 1 << 20,
            retention_ms: None,
            retention_bytes: pick(&mut rng, &[None, None, Some(2500)]),
            producer_expiry_ms: pick(&mut rng, &[50, i64::MAX]),
        };
        let rules = CompactionRules {
            min_dirty_ratio: pick(&mut rng, &[0.0, 0.3]),
            min_lag_ms: 0,
            max_lag_ms: pick(&mut rng, &[200, i64::MAX]),
            delete_retention_ms: DELETE_RETENTION_MS,
            key_memory_bytes: pick(&mut rng, &[200, 1 << 20, 1 << 20]),
            batches: BatchRules::default(),
        };
        let keys = pick(&mut rng, &[3, 10, 40]);
        let (batches, now_ms, synced_end, high_watermark, agreements) = Default::default();
        Self { rng, settings, rules, batches, now_ms, synced_end, high_watermark, agreements, keys }
    }

    pub(super) fn end(&self) -> i64 {
        self.batches.last().map_or(0, |batch| batch.header.next_offset().0)
    }

    pub(super) fn end_at(&mut self, end: i64) {
        self.batches.retain(|batch| batch.header.next_offset().0 <= end);
    }

    /// Of no producer, or of one that is in a transaction or not.
    pub(super) fn next_batch(&mut self) -> Batch {
        let producer = self.rng.i64(-2..PRODUCERS);
        let is_open = self.open_producers().contains(&producer);
        if is_open && self.rng.bool() {
            return self.end_transaction(producer);
        }
        let rng = &mut self.rng;
        let codec = pick(rng, &Compression::ALL);
        let mut builder = BatchBuilder::new().compression(pick(rng, &[codec, Compression::None]));
        if producer >= 0 {
            let sent = self.batches.iter().rev().map(|batch| batch.header);
            let last = { sent }.find(|sent| sent.producer_id == producer && !sent.is_control());
            builder = builder.producer(producer, 0, last.map_or(0, |it| it.last_sequence() + 1));
            builder = if is_open || rng.bool() { builder.transactional() } else { builder };
        }
        for _ in 0..rng.usize(1..5) {
            let (key, value) = ([rng.u8(..self.keys)], vec![rng.u8(..); rng.usize(..60)]);
            let (key, value) = ((rng.u8(..30) > 0).then_some(&key[..]), Some(&value[..]));
            builder.push(self.now_ms + rng.i64(0..30), key, value.filter(|_| rng.u8(..5) > 0));
        }
        self.place(builder.build())
    }

    pub(super) fn end_transaction(&mut self, producer_id: i64) -> Batch {
        let commits = self.rng.bool();
        let marker = Marker { producer_id, producer_epoch: 0, commits, coordinator_epoch: 0 };
        self.place(marker.to_batch(self.now_ms))
    }

    fn place(&mut self, mut batch: Batch) -> Batch {
        let epoch = self.batches.last().map_or(0, |last| last.header.leader_epoch.0);
        batch.header.leader_epoch = LeaderEpoch(epoch + i32::from(self.rng.u8(..15) == 0));
        batch.header.base_offset = Offset(self.end());
        self.batches.push(batch.clone());
        batch
    }

    pub(super) fn open_producers(&self) -> Vec<i64> {
        let is_open = |id: &i64| {
            let last = self.batches.iter().rfind(|batch| batch.header.producer_id == *id);
            last.is_some_and(|last| last.header.is_transactional() && !last.header.is_control())
        };
        (0..PRODUCERS).filter(is_open).collect()
    }

    /// What a `read_committed` consumer would get if nothing were ever compacted.
    fn committed(&self, from: i64, below: i64) -> Entries {
        let (mut commits, mut entries) = (BTreeMap::new(), Entries::new());
        for batch in self.batches.iter().rev() {
            let header = &batch.header;
            if let Some(marker) = Marker::of(batch) {
                commits.insert(header.producer_id, marker.commits);
            } else if !header.is_transactional() || commits.get(&header.producer_id) == Some(&true)
            {
                entries.extend(entries_of(batch));
            }
        }
        entries.retain(|offset, _| (from..below).contains(offset));
        entries
    }

    fn purge_below(&self) -> i64 {
        let ripe = self.agreements.iter().filter(|(_, at)| at + DELETE_RETENTION_MS <= self.now_ms);
        ripe.map(|(end, _)| *end).max().unwrap_or(0)
    }

    /// `seen` was read from `from` up to the stable offset `below`, at any stage of compaction.
    pub(super) fn check_allowed(&self, seen: &Entries, from: i64, below: i64) {
        let (all, purge_below) = (self.committed(from, below), self.purge_below());
        for (offset, entry) in seen {
            assert_eq!(all.get(offset), Some(entry), "offset {offset} is false or aborted");
        }
        let (mut displaced, mut purged) = (BTreeSet::new(), BTreeSet::new());
        for (offset, entry) in all.iter().rev().filter(|(_, entry)| entry.key.is_some()) {
            let is_newest = displaced.insert(&entry.key);
            if seen.contains_key(offset) {
                assert!(!purged.contains(&entry.key), "offset {offset} has outlived its tombstone");
            } else if is_newest {
                assert!(entry.value.is_none() && *offset < purge_below, "offset {offset} is lost");
                purged.insert(&entry.key);
            }
        }
    }

    /// The newest value of each key, which is all that is left in the end.
    pub(super) fn newest(&self, from: i64) -> Entries {
        let mut keys = BTreeSet::new();
        let newest_first = self.committed(from, self.end()).into_iter().rev();
        let newest = newest_first.filter(|(_, entry)| keys.insert(entry.key.clone()));
        newest.filter(|(_, entry)| entry.key.is_some() && entry.value.is_some()).collect()
    }
}
