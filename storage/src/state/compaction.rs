//! How far a log is compacted, here and on its other replicas, and when the next pass is due.

use bytes::{Buf, BufMut};
use corelane_protocol::{
    Offset,
    batch::{Batch, BatchRules},
};

use super::{LogState, segment::Segment};
use crate::stored::{self, Decoded};

/// Beyond this many, some tombstones stay somewhat longer than they must.
const MAX_AGREEMENTS: usize = 32;

#[derive(Clone, Debug)]
pub struct CompactionRules {
    pub min_dirty_ratio: f64,
    pub min_lag_ms: i64,
    pub max_lag_ms: i64,
    pub delete_retention_ms: i64,
    /// What the keys of one pass may take.
    pub key_memory_bytes: usize,
    pub batches: BatchRules,
}

/// What a leader tells its followers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CompactionMarks {
    /// The leader has compacted up to here, or is at it.
    pub wanted_end: Offset,
    /// Every replica has compacted up to here.
    pub agreed_end: Offset,
}

#[derive(Debug, Default)]
pub(crate) struct Compaction {
    /// Below it, no key has two records and no record is aborted.
    pub(crate) clean_end: Offset,
    /// Records may be missing because of any record below it, here or where this log was copied from.
    pub(crate) thinned_end: Offset,
    pub(crate) wanted_end: Offset,
    /// Each end that all replicas have reached, and since when that is known. Both rise.
    agreements: Vec<(Offset, i64)>,
    /// Tombstones and markers below it may have gone since the log was opened.
    pub(crate) purged_end: Offset,
}

impl Compaction {
    fn agreed_end(&self) -> Offset {
        self.agreements.last().map_or(Offset(0), |(end, _)| *end)
    }

    /// Notes that records up to `end` are about to displace older ones.
    pub(crate) fn thin_to(&mut self, end: Offset) {
        self.thinned_end = self.thinned_end.max(end);
        self.wanted_end = self.wanted_end.max(end);
    }

    /// For a log that leads although it lacks what was committed, and so will use offsets again.
    pub(super) fn forget_beyond(&mut self, end: Offset) {
        (self.thinned_end, self.wanted_end) = (self.thinned_end.min(end), self.wanted_end.min(end));
        self.agreements.iter_mut().for_each(|(agreed, _)| *agreed = end.min(*agreed));
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        for end in [self.clean_end, self.thinned_end, self.wanted_end] {
            out.put_i64(end.0);
        }
        out.put_u32(self.agreements.len() as u32);
        for (end, since_ms) in &self.agreements {
            out.put_i64(end.0);
            out.put_i64(*since_ms);
        }
    }

    pub(super) fn decode(input: &mut &[u8]) -> Decoded<Self> {
        Ok(Self {
            clean_end: Offset(input.try_get_i64()?),
            thinned_end: Offset(input.try_get_i64()?),
            wanted_end: Offset(input.try_get_i64()?),
            agreements: stored::get_list(input, |input| {
                Ok((Offset(input.try_get_i64()?), input.try_get_i64()?))
            })?,
            purged_end: Offset(0),
        })
    }
}

/// A pass that is due.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Plan {
    /// The end of a rolled segment. Nothing from there on is read or changed.
    pub(crate) limit: Offset,
    /// False if only tombstones and markers are due.
    pub(crate) takes_new_keys: bool,
    pub(crate) purge_below: Offset,
    pub(crate) dirty_ratio: f64,
}

impl LogState {
    /// Below it, no key has two records and no record is aborted.
    pub fn clean_end(&self) -> Offset {
        self.compaction.clean_end.max(self.segments[0].base_offset)
    }

    pub fn purged_end(&self) -> Offset {
        self.compaction.purged_end
    }

    pub fn compaction_marks(&self) -> CompactionMarks {
        let compaction = &self.compaction;
        CompactionMarks { wanted_end: compaction.wanted_end, agreed_end: compaction.agreed_end() }
    }

    /// A cut cannot bring back the records that those after `offset` have displaced.
    pub fn can_cut_at(&self, offset: Offset) -> bool {
        offset >= self.compaction.thinned_end
    }

    /// Notes that every replica has compacted up to `end`, which starts `delete.retention.ms`.
    pub fn note_agreed_end(&mut self, end: Offset, now_ms: i64) {
        if end <= self.compaction.agreed_end() {
            return;
        }
        let agreements = &mut self.compaction.agreements;
        agreements.push((end, now_ms));
        if agreements.len() > MAX_AGREEMENTS {
            let closest = (0..agreements.len() - 1)
                .min_by_key(|&at| agreements[at + 1].1 - agreements[at.saturating_sub(1)].1);
            agreements.remove(closest.unwrap_or(0));
        }
        self.changed = true;
    }

    /// Returns false if this log cannot be continued from the leader's, and must start afresh. That
    /// happens only to a log which lacks committed records anyway.
    pub fn follow_compaction(&mut self, leader: CompactionMarks, now_ms: i64) -> bool {
        let (end, before) = (self.end_offset(), self.compaction_marks());
        let is_empty = self.start_offset >= end;
        let compaction = &mut self.compaction;
        if is_empty {
            compaction.forget_beyond(end.max(leader.wanted_end));
        } else {
            // The tombstone or marker for a record in this log may be gone from the leader's.
            let is_left_behind = end.max(compaction.agreed_end()) < leader.agreed_end;
            // It was being copied from a log whose records the leader has lost.
            let is_ahead = end.max(leader.wanted_end) < compaction.thinned_end;
            if is_left_behind || is_ahead {
                return false;
            }
        }
        compaction.wanted_end = leader.wanted_end.max(compaction.thinned_end);
        self.note_agreed_end(leader.agreed_end, now_ms);
        self.changed |= before != self.compaction_marks();
        true
    }

    /// `batches`, which were read from `from` on, with placeholders for the offsets between them.
    /// So a follower's log grows without gaps, and learns where each leader epoch starts.
    pub fn without_gaps(&self, from: Offset, batches: Vec<Batch>) -> Vec<Batch> {
        let (mut next, mut whole) = (from, Vec::with_capacity(batches.len()));
        for batch in batches {
            let header = batch.header;
            // A placeholder is made anew, since `from` may lie inside it.
            let batch = Some(batch).filter(|batch| !batch.is_placeholder());
            let gap_end = if batch.is_some() { header.base_offset } else { header.next_offset() };
            while next < gap_end {
                let end = self.epochs.next_start(next).map_or(gap_end, |start| start.min(gap_end));
                let epoch = self.epochs.epoch_at(next).unwrap_or(header.leader_epoch);
                whole.push(Batch::placeholder(next, end + -1, epoch));
                next = end;
            }
            whole.extend(batch);
            next = header.next_offset();
        }
        whole
    }

    /// Closes the active segment if it holds records that compaction must not leave waiting.
    pub(crate) fn roll_for_compaction(&mut self, rules: &CompactionRules, now_ms: i64) {
        let active = self.active();
        if active.size > 0 && self.is_overdue(active, rules, now_ms) {
            self.roll();
        }
    }

    fn is_overdue(&self, dirty: &Segment, rules: &CompactionRules, now_ms: i64) -> bool {
        let wanted_end = self.compaction.wanted_end;
        let others_wait = dirty.base_offset.max(self.clean_end()) < wanted_end;
        (others_wait && self.stable_offset() >= wanted_end)
            || now_ms.saturating_sub(dirty.oldest_timestamp()) > rules.max_lag_ms
    }

    pub(crate) fn plan_compaction(&self, rules: &CompactionRules, now_ms: i64) -> Option<Plan> {
        let (clean_end, stable_offset) = (self.clean_end(), self.stable_offset());
        let rolled = &self.segments[..self.segments.len() - 1];
        let is_cleanable = |segment: &&Segment| {
            let is_old_enough = rules.min_lag_ms == 0
                || now_ms.saturating_sub(segment.retention_timestamp()) >= rules.min_lag_ms;
            segment.end_offset <= stable_offset
                && (is_old_enough || segment.end_offset <= clean_end)
        };
        let cleanable = &rolled[..rolled.iter().take_while(is_cleanable).count()];
        let limit = cleanable.last()?.end_offset;
        let dirty = &cleanable[cleanable.partition_point(|it| it.end_offset <= clean_end)..];
        let bytes = |segments: &[Segment]| segments.iter().map(|it| it.size).sum::<u64>() as f64;
        let dirty_ratio = bytes(dirty) / bytes(cleanable).max(1.0);
        let takes_new_keys = dirty_ratio > rules.min_dirty_ratio
            || dirty.iter().any(|segment| self.is_overdue(segment, rules, now_ms));

        let ripe = self.compaction.agreements.iter().take_while(|(_, since_ms)| {
            now_ms.saturating_sub(*since_ms) >= rules.delete_retention_ms
        });
        let purge_below = ripe.last().map_or(Offset(0), |(end, _)| clean_end.min(*end));
        (takes_new_keys || cleanable.iter().any(|segment| segment.has_to_purge(purge_below)))
            .then_some(Plan { limit, takes_new_keys, purge_below, dirty_ratio })
    }

    /// The dirty share of the log, if a pass is due.
    pub fn compaction_due(&self, rules: &CompactionRules, now_ms: i64) -> Option<f64> {
        self.plan_compaction(rules, now_ms).map(|plan| plan.dirty_ratio)
    }

    /// The segments from `from` on that can become one, among those that start below `below`.
    pub(crate) fn group_at(&self, from: Offset, below: Offset) -> &[Segment] {
        let later = &self.segments[self.segments.partition_point(|it| it.base_offset < from)..];
        let (settings, mut bytes, mut index_bytes) = (&self.settings, 0, 0);
        let fitting = later.iter().enumerate().take_while(|(place, segment)| {
            bytes += segment.size;
            index_bytes += segment.offset_index.len().max(segment.time_index.len());
            // Retention goes by a segment's newest record, so merging must not keep old ones young.
            let is_of_one_age = settings.retention_ms.is_none()
                || segment.last_append_ms - later[0].first_append_ms <= settings.segment_ms;
            let fits = bytes <= settings.segment_bytes.min(i32::MAX as u64)
                && index_bytes <= settings.max_index_bytes
                && segment.end_offset - later[0].base_offset <= i32::MAX.into();
            segment.base_offset < below && (*place == 0 || (fits && is_of_one_age))
        });
        &later[..fitting.count()]
    }

    /// Puts `new` in the place of the segments that hold the same offsets, and returns those.
    pub(crate) fn exchange(&mut self, new: Vec<Segment>) -> Vec<Segment> {
        let place = |offset| self.segments.partition_point(|it| it.base_offset < offset);
        let places = place(new[0].base_offset)..place(new[new.len() - 1].end_offset);
        self.segments.splice(places, new).collect()
    }
}

#[cfg(test)]
mod tests;
