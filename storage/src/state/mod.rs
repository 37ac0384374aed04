//! Everything about a log that is decided without I/O: offsets, rolling, retention and retries.

mod checkpoint;
pub(crate) mod compaction;
mod epochs;
pub(crate) mod index;
mod producers;
pub(crate) mod segment;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod transactions;
mod unwritten;

use std::collections::BTreeSet;

use corelane_protocol::{
    LeaderEpoch, Offset,
    batch::{Batch, BatchHeader, Marker},
};

pub use self::producers::{MAX_PRODUCERS, ProducerSummary, SequenceCheck};
use self::{
    compaction::Compaction,
    epochs::EpochHistory,
    producers::Producers,
    segment::Segment,
    transactions::{OpenTransaction, Transactions},
};
use crate::PartitionId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogSettings {
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub segment_jitter_ms: i64,
    pub index_interval_bytes: u64,
    pub max_index_bytes: usize,
    pub retention_ms: Option<i64>,
    pub retention_bytes: Option<u64>,
    pub producer_expiry_ms: i64,
}

/// `synced_end <= written_end <= end_offset` and `start_offset <= end_offset`, always.
#[derive(Debug)]
pub struct LogState {
    pub settings: LogSettings,
    /// Oldest first, and never empty. The last one takes the appends.
    pub(crate) segments: Vec<Segment>,
    /// It may lie inside a segment, and inside a batch.
    pub(crate) start_offset: Offset,
    /// No recovery puts the start before this.
    pub(crate) durable_start: Offset,
    /// The segment in which the stored checkpoint ends.
    pub(crate) checkpointed_base: Offset,
    pub(crate) synced_end: Offset,
    pub(crate) written_end: Offset,
    pub(crate) unwritten_bytes: usize,
    /// Rises whenever offsets are about to be used again, which voids older journal entries.
    pub(crate) generation: u64,
    /// The newest high watermark that was known here. It may lag, as it waits for a checkpoint.
    high_watermark: Offset,
    /// Whether anything happened that the stored checkpoint lacks.
    pub(crate) changed: bool,
    epochs: EpochHistory,
    pub(crate) producers: Producers,
    pub(crate) transactions: Transactions,
    pub(crate) compaction: Compaction,
    jitter_seed: u64,
}

impl LogState {
    pub(crate) fn new(
        id: PartitionId,
        settings: LogSettings,
        start_offset: Offset,
        generation: u64,
    ) -> Self {
        Self {
            settings,
            segments: vec![Segment::new(start_offset)],
            start_offset,
            durable_start: start_offset,
            checkpointed_base: start_offset,
            synced_end: start_offset,
            written_end: start_offset,
            unwritten_bytes: 0,
            generation,
            high_watermark: start_offset,
            changed: false,
            epochs: EpochHistory::default(),
            producers: Producers::default(),
            transactions: Transactions::default(),
            compaction: Compaction::default(),
            jitter_seed: (u128::from_be_bytes(id.topic.0) as u64) ^ ((id.index as u64) << 40),
        }
    }

    pub fn start_offset(&self) -> Offset {
        self.start_offset
    }

    /// The start offset that survives power loss.
    pub fn durable_start(&self) -> Offset {
        self.durable_start
    }

    /// Hides the records before `offset`, which must be committed. Returns whether there were any.
    pub fn advance_start(&mut self, offset: Offset) -> bool {
        let offset = offset.min(self.end_offset());
        let rises = offset > self.start_offset;
        if rises {
            (self.start_offset, self.changed) = (offset, true);
            self.epochs.drop_before(offset);
        }
        rises
    }

    /// The bytes of all segments, without their indexes.
    pub fn size_bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.size).sum()
    }

    /// The offset that the next record gets.
    pub fn end_offset(&self) -> Offset {
        self.active().end_offset
    }

    /// Everything below is in its segment file, at least in the page cache.
    pub fn written_end(&self) -> Offset {
        self.written_end
    }

    /// Everything below survives power loss in its segment file.
    pub fn synced_end(&self) -> Offset {
        self.synced_end
    }

    pub fn unwritten_bytes(&self) -> usize {
        self.unwritten_bytes
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn high_watermark(&self) -> Offset {
        self.high_watermark.clamp(self.start_offset, self.end_offset())
    }

    /// Returns whether that ends a transaction.
    pub fn note_high_watermark(&mut self, offset: Offset) -> bool {
        self.changed |= offset != self.high_watermark;
        self.high_watermark = offset;
        self.transactions.settle(offset)
    }

    /// Below it, every transaction has ended with a marker that is below the high watermark.
    pub fn stable_offset(&self) -> Offset {
        let high_watermark = self.high_watermark();
        self.transactions
            .first_unstable()
            .map_or(high_watermark, |first| first.clamp(self.start_offset, high_watermark))
    }

    pub fn open_transaction(&self, producer_id: i64) -> Option<OpenTransaction> {
        self.transactions.of(producer_id)
    }

    pub fn producer(&self, id: i64) -> Option<ProducerSummary> {
        self.producers.summary(id, &self.transactions)
    }

    pub fn producer_count(&self) -> usize {
        self.producers.count()
    }

    pub fn segment_count(&self) -> usize {
        self.segments.len()
    }

    /// In order of id.
    pub fn producers(&self) -> Vec<ProducerSummary> {
        let open = self.transactions.open().map(|open| open.producer_id);
        let ids: BTreeSet<i64> = self.producers.ids().chain(open).collect();
        ids.into_iter().filter_map(|id| self.producer(id)).collect()
    }

    /// The epoch of the last record.
    pub fn last_epoch(&self) -> Option<LeaderEpoch> {
        self.epochs
            .epoch_at(self.end_offset() + -1)
            .filter(|_| self.start_offset < self.end_offset())
    }

    pub fn needs_checkpoint(&self) -> bool {
        self.changed
    }

    pub fn max_timestamp(&self) -> Option<i64> {
        let kept = self.segments.iter().filter(|segment| segment.end_offset > self.start_offset);
        kept.map(|segment| segment.max_timestamp).max().filter(|max| *max >= 0)
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.epochs.epoch_at(offset)
    }

    /// The largest epoch up to `epoch` that this log knows, and the offset at which it ends.
    pub fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        self.epochs.end_of(epoch, self.end_offset())
    }

    /// Notes that this replica leads from here on.
    pub fn begin_epoch(&mut self, epoch: LeaderEpoch) {
        self.epochs.observe(epoch, self.end_offset());
        self.compaction.forget_beyond(self.end_offset());
    }

    pub fn check_sequence(&self, batch: &BatchHeader, now_ms: i64) -> SequenceCheck {
        let is_open = self.transactions.of(batch.producer_id).is_some();
        let expired_before_ms =
            if is_open { i64::MIN } else { self.producers_expire_before(now_ms) };
        match self.producers.check(batch, self.end_offset() == Offset(0), expired_before_ms) {
            SequenceCheck::Append | SequenceCheck::Stranger
                if is_open && !batch.is_transactional() =>
            {
                SequenceCheck::OutsideTransaction
            }
            check => check,
        }
    }

    /// Adds a batch that already carries its offset and epoch. Returns whether a segment rolled.
    pub fn append(&mut self, batch: &Batch, now_ms: i64) -> bool {
        self.push(batch, now_ms, false)
    }

    /// As [`Self::append`], for a batch that will not wait in memory, and so is not worth copying.
    pub fn append_to_write_at_once(&mut self, batch: &Batch, now_ms: i64) -> bool {
        self.push(batch, now_ms, true)
    }

    fn push(&mut self, batch: &Batch, now_ms: i64, is_written_at_once: bool) -> bool {
        assert_eq!(batch.header.base_offset, self.end_offset(), "a log grows without gaps");
        if batch.header.base_offset < self.compaction.wanted_end {
            // It comes from a part of the leader's log that is compacted.
            self.compaction.thin_to(self.compaction.wanted_end);
        }
        let rolls =
            self.active().must_roll_for(&batch.header, &self.settings, self.jitter_seed, now_ms);
        if rolls {
            self.roll();
        }
        self.observe(batch, now_ms);
        self.active_mut().unwritten.push(batch, is_written_at_once);
        self.unwritten_bytes += batch.header.size();
        rolls
    }

    /// Up to `len` bytes of the memory that the next small batch will be copied to.
    pub fn next_room(&mut self, len: usize) -> &[std::mem::MaybeUninit<u8>] {
        let room = self.active_mut().unwritten.room();
        &room[..room.len().min(len)]
    }

    /// The one place where a batch changes the state, whether it is new or found by recovery.
    pub(crate) fn observe(&mut self, batch: &Batch, now_ms: i64) {
        let (marker, batch) = (Marker::of(batch), &batch.header);
        let index_interval_bytes = self.settings.index_interval_bytes;
        self.active_mut().observe(batch, index_interval_bytes, now_ms);
        self.epochs.observe(batch.leader_epoch, batch.base_offset);
        self.producers.observe(batch, marker, &self.epochs, &self.transactions, now_ms);
        if batch.is_transactional()
            && let Some(abort) = self.transactions.observe(batch, marker)
        {
            self.active_mut().index_abort(abort);
        }
        self.changed = true;
    }

    pub(crate) fn roll(&mut self) {
        self.active_mut().index_max_timestamp();
        self.segments.push(Segment::new(self.end_offset()));
        self.active_mut().open_at_start = self.transactions.open().collect();
        self.changed = true;
    }

    /// Makes `last`, which is written whole, the active segment. Returns the segments after it.
    pub(crate) fn end_with(&mut self, last: Segment, transactions: Transactions) -> Vec<Offset> {
        let place = self.segments.partition_point(|segment| segment.base_offset < last.base_offset);
        let removed =
            self.segments.drain(place..).skip(1).map(|segment| segment.base_offset).collect();
        let end = last.end_offset;
        self.checkpointed_base = self.checkpointed_base.min(last.base_offset);
        self.segments.push(last);
        (self.written_end, self.synced_end) = (end, self.synced_end.min(end));
        self.high_watermark = self.high_watermark.min(end);
        self.start_offset = self.start_offset.min(end);
        self.durable_start = self.durable_start.min(end);
        self.generation += 1;
        self.epochs.drop_from(end);
        self.producers.drop_from(end);
        self.transactions = transactions;
        removed
    }

    /// How many of the oldest segments retention no longer wants, among those below `limit`.
    pub(crate) fn expired_segments(&self, limit: Offset, now_ms: i64) -> usize {
        let mut bytes_left = self.size_bytes();
        let expired = self.segments.iter().take_while(|segment| {
            bytes_left -= segment.size;
            let age_ms = now_ms.saturating_sub(segment.retention_timestamp());
            segment.size > 0
                && segment.end_offset <= limit
                && (segment.end_offset <= self.start_offset
                    || self.settings.retention_ms.is_some_and(|most| age_ms > most)
                    || self.settings.retention_bytes.is_some_and(|most| bytes_left >= most))
        });
        expired.count()
    }

    pub(crate) fn drop_oldest_segments(&mut self, count: usize) {
        self.segments.drain(..count);
        self.start_offset = self.start_offset.max(self.segments[0].base_offset);
        self.epochs.drop_before(self.start_offset);
    }

    pub(crate) fn expire_producers(&mut self, now_ms: i64) {
        self.producers.expire(self.producers_expire_before(now_ms), &self.transactions);
    }

    fn producers_expire_before(&self, now_ms: i64) -> i64 {
        now_ms.saturating_sub(self.settings.producer_expiry_ms)
    }

    pub(crate) fn active(&self) -> &Segment {
        &self.segments[self.segments.len() - 1]
    }

    pub(crate) fn active_mut(&mut self) -> &mut Segment {
        let last = self.segments.len() - 1;
        &mut self.segments[last]
    }

    /// The segments that hold `offset` or anything after it, and always the active one.
    pub(crate) fn segments_from(&mut self, offset: Offset) -> &mut [Segment] {
        let first = self.segments.partition_point(|segment| segment.end_offset <= offset);
        let last = self.segments.len() - 1;
        &mut self.segments[first.min(last)..]
    }

    pub(crate) fn segment_based_at(&mut self, base_offset: Offset) -> Option<&mut Segment> {
        let place = self.segments.binary_search_by_key(&base_offset, |segment| segment.base_offset);
        Some(&mut self.segments[place.ok()?])
    }
}
