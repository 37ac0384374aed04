//! The two stages of a produce: giving a batch its place, and answering once it is safe.

use std::rc::Rc;

use corelane_protocol::{
    ErrorCode, Offset,
    batch::{Batch, BatchHeader, Rejection},
};
use corelane_storage::SequenceCheck;

use super::{Health, Outcome, Partition, Receipts, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Acks {
    /// `acks=0` and `acks=1`.
    Leader,
    All,
}

pub(super) struct Waiter {
    end: Offset,
    receipts: Rc<Receipts>,
    place: usize,
}

impl Partition {
    /// Stage one. Pushes exactly one outcome onto `receipts`.
    pub(crate) fn append(
        self: &Rc<Self>,
        mut batch: Batch,
        _acks: Acks,
        receipts: &Rc<Receipts>,
        now_ms: i64,
    ) {
        self.with(|state| {
            let (start, end, check) = self.log.with(|log| {
                (log.start_offset(), log.end_offset(), log.check_sequence(&batch.header, now_ms))
            });
            let result = state.admit(&batch.header, check).map(|duplicate| {
                duplicate.unwrap_or_else(|| {
                    (batch.header.base_offset, batch.header.leader_epoch) =
                        (end, state.assignment.leader_epoch);
                    self.store_batch(state, &batch, now_ms);
                    (
                        end,
                        if batch.header.has_log_append_time() {
                            batch.header.max_timestamp
                        } else {
                            -1
                        },
                    )
                })
            });
            let waits_for = result
                .as_ref()
                .ok()
                .map(|(base, _)| *base + (i64::from(batch.header.last_offset_delta) + 1));
            let outcome = Outcome { result, log_start_offset: Some(start) };
            match waits_for.filter(|end| *end > state.high_watermark) {
                Some(end) => {
                    let place = receipts.push_pending(outcome);
                    state.waiters.push_back(Waiter { end, receipts: receipts.clone(), place });
                }
                None => receipts.push(outcome),
            }
        });
    }

    /// Stage two. Called whenever a write or a sync has finished.
    pub(super) fn settle(&self, state: &mut State) {
        let (written_end, synced_end) = self.log.with(|log| (log.written_end(), log.synced_end()));
        let stored_end = state.unstored.advance(written_end, synced_end);
        if stored_end > state.high_watermark {
            state.high_watermark = stored_end;
            while let Some(waiter) = state.waiters.pop_front_if(|waiter| waiter.end <= stored_end) {
                waiter.receipts.confirm();
            }
            state.announce_records();
        }
    }
}

impl State {
    /// Returns the original's offset and time if the batch is a retry.
    fn admit(
        &self,
        batch: &BatchHeader,
        check: SequenceCheck,
    ) -> Result<Option<(Offset, i64)>, Box<Rejection>> {
        self.check_leader(None).map_err(Rejection::from)?;
        let (producer, sequence) = (batch.producer_id, batch.base_sequence);
        let (code, why) = match check {
            _ if self.health == Health::CannotWrite => {
                (ErrorCode::KAFKA_STORAGE_ERROR, "the broker cannot write to its disk".to_owned())
            }
            SequenceCheck::Append => return Ok(None),
            SequenceCheck::Duplicate { base_offset, timestamp } => {
                return Ok(Some((base_offset, timestamp)));
            }
            SequenceCheck::StaleEpoch { current } => (
                ErrorCode::INVALID_PRODUCER_EPOCH,
                format!(
                    "producer {producer} sent epoch {}, but has reached {current}",
                    batch.producer_epoch
                ),
            ),
            SequenceCheck::OutOfOrder { expected } => (
                ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
                format!(
                    "producer {producer} sent sequence {sequence}, but the next one is {expected}"
                ),
            ),
        };
        Err(Box::new(Rejection::new(code, why)))
    }

    /// Their batches may still be stored, as after a timeout.
    pub(super) fn fail_waiters(&mut self, code: ErrorCode) {
        self.waiters.drain(..).for_each(|waiter| waiter.receipts.fail(waiter.place, code));
    }
}
