//! What a log remembers of idempotent producers, in order to recognise their retries.

use std::cmp::Ordering;

use bytes::{Buf, BufMut};
use corelane_protocol::{
    Offset,
    batch::{BatchHeader, Marker},
};
use rustc_hash::FxHashMap;

use super::{epochs::EpochHistory, transactions::Transactions};
use crate::stored::{self, Decoded};

/// As many as a producer may have in flight to one leader.
const BATCHES_PER_LEADER: usize = 5;
/// The Java client writes on to a new leader while it still waits for a silent one. When it then
/// retries what it sent there, a refusal would make it write those records again in a new epoch.
const REMEMBERED_BATCHES: usize = 3 * BATCHES_PER_LEADER;
/// Well beyond the time for which clients retry by default.
const RETRY_WINDOW_MS: i64 = 5 * 60_000;
/// Beyond this many on one partition, those that were silent longest are forgotten early.
/// One with an open transaction is never forgotten, and does not count.
pub const MAX_PRODUCERS: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SequenceCheck {
    Append,
    /// The log knows nothing of the producer, whose batch is not its first.
    Stranger,
    Duplicate {
        base_offset: Offset,
        timestamp: i64,
    },
    StaleEpoch {
        current: i16,
    },
    OutOfOrder {
        expected: i32,
    },
    /// The batch is not transactional, although its producer has a transaction open.
    OutsideTransaction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerSummary {
    pub id: i64,
    pub epoch: i16,
    /// `None` until it has written in this epoch.
    pub last_sequence: Option<i32>,
    pub last_timestamp: i64,
    pub coordinator_epoch: i32,
    pub open_since: Option<Offset>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct RecentBatch {
    base_offset: Offset,
    timestamp: i64,
    first_sequence: i32,
    last_sequence: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Producer {
    epoch: i16,
    next_sequence: i32,
    /// By the broker's clock, so that old record timestamps do not expire a live producer.
    last_seen_ms: i64,
    /// Oldest first.
    recent: Vec<RecentBatch>,
    /// Of its last marker; -1 before the first.
    coordinator_epoch: i32,
    /// Of its last batch or marker.
    last_timestamp: i64,
}

impl Producer {
    fn remember(&mut self, batch: &BatchHeader, leader_since: Offset) {
        let earlier = self.recent.partition_point(|sent| sent.base_offset < leader_since);
        let surplus = (self.recent.len() - earlier + 1).saturating_sub(BATCHES_PER_LEADER);
        self.recent.drain(earlier..earlier + surplus);
        if self.recent.len() >= REMEMBERED_BATCHES {
            self.recent.remove(0);
        }
        self.recent.push(RecentBatch {
            base_offset: batch.base_offset,
            timestamp: batch.max_timestamp,
            first_sequence: batch.base_sequence,
            last_sequence: batch.last_sequence(),
        });
        self.next_sequence = batch.last_sequence().checked_add(1).unwrap_or(0);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Producers {
    by_id: FxHashMap<i64, Producer>,
}

impl Producers {
    /// Producers last seen before `expired_before_ms` count as unknown.
    pub(crate) fn check(
        &self,
        batch: &BatchHeader,
        log_was_always_empty: bool,
        expired_before_ms: i64,
    ) -> SequenceCheck {
        if batch.producer_id < 0 {
            return SequenceCheck::Append;
        }
        let expect = |expected| match batch.base_sequence == expected {
            true => SequenceCheck::Append,
            false => SequenceCheck::OutOfOrder { expected },
        };
        let known = self.by_id.get(&batch.producer_id);
        let Some(known) = known.filter(|known| known.last_seen_ms >= expired_before_ms) else {
            // Its history may have aged out, so any sequence will do, unless there is no history.
            let needs_no_history = log_was_always_empty || batch.base_sequence == 0;
            return if needs_no_history { expect(0) } else { SequenceCheck::Stranger };
        };
        let sequences = (batch.base_sequence, batch.last_sequence());
        match batch.producer_epoch.cmp(&known.epoch) {
            Ordering::Less => SequenceCheck::StaleEpoch { current: known.epoch },
            Ordering::Greater => expect(0),
            Ordering::Equal => {
                match known
                    .recent
                    .iter()
                    .find(|sent| (sent.first_sequence, sent.last_sequence) == sequences)
                {
                    Some(sent) => SequenceCheck::Duplicate {
                        base_offset: sent.base_offset,
                        timestamp: sent.timestamp,
                    },
                    None => expect(known.next_sequence),
                }
            }
        }
    }

    /// Whether a replica needs this batch's header to learn what is known here of its producer.
    pub(crate) fn depend_on(&self, batch: &BatchHeader, now_ms: i64) -> bool {
        let known = self.by_id.get(&batch.producer_id);
        let Some(known) = known.filter(|known| known.epoch == batch.producer_epoch) else {
            return false;
        };
        let is_last = known.recent.last().is_none_or(|last| last.base_offset <= batch.base_offset);
        let may_be_retried = now_ms.saturating_sub(known.last_seen_ms) < RETRY_WINDOW_MS
            && known.recent.iter().any(|sent| sent.base_offset == batch.base_offset);
        is_last || may_be_retried
    }

    pub(crate) fn count(&self) -> usize {
        self.by_id.len()
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = i64> {
        self.by_id.keys().copied()
    }

    pub(crate) fn summary(&self, id: i64, transactions: &Transactions) -> Option<ProducerSummary> {
        let (known, open) = (self.by_id.get(&id), transactions.of(id));
        Some(ProducerSummary {
            id,
            // A cut can erase all that was known of a producer but its transaction.
            epoch: known.map(|known| known.epoch).or(open.map(|open| open.producer_epoch))?,
            last_sequence: known.and_then(|known| Some(known.recent.last()?.last_sequence)),
            last_timestamp: known.map_or(-1, |known| known.last_timestamp),
            coordinator_epoch: known.map_or(-1, |known| known.coordinator_epoch),
            open_since: open.map(|open| open.first_offset),
        })
    }

    pub(crate) fn observe(
        &mut self,
        batch: &BatchHeader,
        marker: Option<Marker>,
        epochs: &EpochHistory,
        transactions: &Transactions,
        now_ms: i64,
    ) {
        if batch.producer_id < 0 {
            return;
        }
        if self.by_id.len() >= MAX_PRODUCERS + transactions.open().len() {
            self.forget_quietest_quarter(transactions);
        }
        let producer = self.by_id.entry(batch.producer_id).or_insert_with(|| Producer {
            epoch: batch.producer_epoch,
            next_sequence: 0,
            last_seen_ms: now_ms,
            recent: Vec::new(),
            coordinator_epoch: -1,
            last_timestamp: -1,
        });
        if producer.epoch != batch.producer_epoch {
            producer.epoch = batch.producer_epoch;
            producer.next_sequence = 0;
            producer.recent.clear();
        }
        (producer.last_seen_ms, producer.last_timestamp) = (now_ms, batch.max_timestamp);
        if let Some(marker) = marker {
            producer.coordinator_epoch = marker.coordinator_epoch;
            return;
        }
        producer.remember(batch, epochs.last_change());
    }

    /// Forgets the batches that a cut removed, so that their retries are appended again.
    /// The producer stays known, or a later retry could overtake the first.
    pub(crate) fn drop_from(&mut self, log_end: Offset) {
        for producer in self.by_id.values_mut() {
            let kept = producer.recent.partition_point(|batch| batch.base_offset < log_end);
            if let Some(first_cut) = producer.recent.drain(kept..).next() {
                producer.next_sequence = first_cut.first_sequence;
            }
        }
    }

    pub(crate) fn expire(&mut self, before_ms: i64, transactions: &Transactions) {
        self.by_id.retain(|id, producer| {
            producer.last_seen_ms >= before_ms || transactions.of(*id).is_some()
        });
        self.by_id.shrink_to(self.by_id.len() * 2);
    }

    fn forget_quietest_quarter(&mut self, transactions: &Transactions) {
        let recency = |producer: &Producer| producer.recent.last().map(|batch| batch.base_offset);
        let is_open = |id: &i64| transactions.of(*id).is_some();
        let idle = self.by_id.iter().filter(|(id, _)| !is_open(id));
        let mut all: Vec<_> = idle.map(|(_, producer)| recency(producer)).collect();
        let (_, &mut newest_forgotten, _) = all.select_nth_unstable(MAX_PRODUCERS / 4);
        self.by_id.retain(|id, producer| recency(producer) > newest_forgotten || is_open(id));
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.put_u32(self.by_id.len() as u32);
        for (id, producer) in &self.by_id {
            out.put_i64(*id);
            out.put_i16(producer.epoch);
            out.put_i32(producer.next_sequence);
            out.put_i64(producer.last_seen_ms);
            out.put_i32(producer.coordinator_epoch);
            out.put_i64(producer.last_timestamp);
            out.put_u32(producer.recent.len() as u32);
            for batch in &producer.recent {
                out.put_i64(batch.base_offset.0);
                out.put_i64(batch.timestamp);
                out.put_i32(batch.first_sequence);
                out.put_i32(batch.last_sequence);
            }
        }
    }

    pub(crate) fn decode(input: &mut &[u8]) -> Decoded<Self> {
        let batch = |input: &mut &[u8]| {
            Ok(RecentBatch {
                base_offset: Offset(input.try_get_i64()?),
                timestamp: input.try_get_i64()?,
                first_sequence: input.try_get_i32()?,
                last_sequence: input.try_get_i32()?,
            })
        };
        let producer = |input: &mut &[u8]| {
            let id = input.try_get_i64()?;
            let producer = Producer {
                epoch: input.try_get_i16()?,
                next_sequence: input.try_get_i32()?,
                last_seen_ms: input.try_get_i64()?,
                coordinator_epoch: input.try_get_i32()?,
                last_timestamp: input.try_get_i64()?,
                recent: stored::get_list(input, batch)?,
            };
            Ok((id, producer))
        };
        Ok(Self { by_id: stored::get_list(input, producer)? })
    }
}
