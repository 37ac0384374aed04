//! What a log remembers of idempotent producers, in order to recognise their retries.

use std::cmp::Ordering;

use bytes::{Buf, BufMut};
use corelane_protocol::{Offset, batch::BatchHeader};
use rustc_hash::FxHashMap;

use crate::stored::{self, Decoded};

/// As many as a producer may have in flight.
const REMEMBERED_BATCHES: usize = 5;
/// Beyond this many on one partition, those that were silent longest are forgotten early.
const MAX_PRODUCERS: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SequenceCheck {
    Append,
    Duplicate { base_offset: Offset, timestamp: i64 },
    StaleEpoch { current: i16 },
    OutOfOrder { expected: i32 },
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
    /// Stored for transactions; -1 while the producer has had none.
    coordinator_epoch: i32,
    open_transaction_start: Option<Offset>,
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
            return if log_was_always_empty { expect(0) } else { SequenceCheck::Append };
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

    pub(crate) fn observe(&mut self, batch: &BatchHeader, now_ms: i64) {
        if batch.producer_id < 0 {
            return;
        }
        if self.by_id.len() >= MAX_PRODUCERS {
            self.forget_quietest_quarter();
        }
        let producer = self.by_id.entry(batch.producer_id).or_insert_with(|| Producer {
            epoch: batch.producer_epoch,
            next_sequence: 0,
            last_seen_ms: now_ms,
            recent: Vec::new(),
            coordinator_epoch: -1,
            open_transaction_start: None,
        });
        if producer.epoch != batch.producer_epoch {
            producer.epoch = batch.producer_epoch;
            producer.recent.clear();
        } else if producer.recent.len() == REMEMBERED_BATCHES {
            producer.recent.remove(0);
        }
        producer.recent.push(RecentBatch {
            base_offset: batch.base_offset,
            timestamp: batch.max_timestamp,
            first_sequence: batch.base_sequence,
            last_sequence: batch.last_sequence(),
        });
        producer.next_sequence = batch.last_sequence().checked_add(1).unwrap_or(0);
        producer.last_seen_ms = now_ms;
    }

    /// Forgets the batches that a cut removed, so that their retries are appended again.
    pub(crate) fn drop_from(&mut self, log_end: Offset) {
        self.by_id.retain(|_, producer| {
            let kept = producer.recent.partition_point(|batch| batch.base_offset < log_end);
            let Some(first_cut) = producer.recent.drain(kept..).next() else { return true };
            producer.next_sequence = first_cut.first_sequence;
            // With more cut than is remembered, or a new epoch cut whole, nothing is certain.
            kept > 0
        });
    }

    pub(crate) fn expire(&mut self, before_ms: i64) {
        self.by_id.retain(|_, producer| producer.last_seen_ms >= before_ms);
        self.by_id.shrink_to(self.by_id.len() * 2);
    }

    fn forget_quietest_quarter(&mut self) {
        let recency = |producer: &Producer| producer.recent.last().map(|batch| batch.base_offset);
        let mut all: Vec<_> = self.by_id.values().map(recency).collect();
        let (_, &mut newest_forgotten, _) = all.select_nth_unstable(MAX_PRODUCERS / 4);
        self.by_id.retain(|_, producer| recency(producer) > newest_forgotten);
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.put_u32(self.by_id.len() as u32);
        for (id, producer) in &self.by_id {
            out.put_i64(*id);
            out.put_i16(producer.epoch);
            out.put_i32(producer.next_sequence);
            out.put_i64(producer.last_seen_ms);
            out.put_i32(producer.coordinator_epoch);
            out.put_i64(producer.open_transaction_start.map_or(-1, |offset| offset.0));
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
                open_transaction_start: Some(Offset(input.try_get_i64()?))
                    .filter(|offset| offset.0 >= 0),
                recent: stored::get_list(input, batch)?,
            };
            Ok((id, producer))
        };
        Ok(Self { by_id: stored::get_list(input, producer)? })
    }
}
