//! The two stages of a produce: giving a batch its place, and answering once it is safe.

use std::rc::Rc;

use corelane_protocol::{
    ErrorCode, LeaderEpoch, Offset,
    batch::{Batch, BatchHeader, Rejection},
};
use corelane_storage::SequenceCheck;

use super::{Outcome, Partition, Receipts, State, condition::Writer};
use crate::{platform::Instant, replication::rules};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Acks {
    /// `acks=0` and `acks=1`.
    Leader,
    All {
        deadline: Instant,
    },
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
        acks: Acks,
        receipts: &Rc<Receipts>,
        now_ms: i64,
    ) {
        self.with(|state| {
            let has_room = self.check_room(state, Writer::Client);
            if let Err(code) =
                has_room.and_then(|()| state.check_writable(None, acks != Acks::Leader))
            {
                state.strangers.note_disruption();
                return receipts.push(Outcome::refused(code));
            }
            let (start, check) = self
                .log
                .with(|log| (log.start_offset(), log.check_sequence(&batch.header, now_ms)));
            let check = match check {
                SequenceCheck::Stranger if state.strangers.admit(&batch.header, now_ms) => {
                    SequenceCheck::Append
                }
                check => check,
            };
            let result = find_original(&batch.header, check).map(|original| {
                original.unwrap_or_else(|| {
                    self.place(state, &mut batch, now_ms);
                    let header = &batch.header;
                    (
                        header.base_offset,
                        if header.has_log_append_time() { header.max_timestamp } else { -1 },
                    )
                })
            });
            let end = result
                .as_ref()
                .ok()
                .map(|(base, _)| *base + (i64::from(batch.header.last_offset_delta) + 1));
            let outcome = Outcome { result, log_start_offset: Some(start) };
            match (end, acks) {
                (None, _) => self.vouch_for_refusal(state, outcome, receipts),
                (Some(end), Acks::Leader) => state.await_stored(end, outcome, receipts),
                (Some(end), Acks::All { deadline }) => {
                    self.await_committed(state, end, deadline, outcome, receipts)
                }
            }
        });
    }

    /// Stage one for the broker's own batches, which have no sequence. Returns the batch's end.
    pub(crate) fn append_own(
        self: &Rc<Self>,
        mut batch: Batch,
        epoch: LeaderEpoch,
    ) -> Result<Offset, ErrorCode> {
        self.with(|state| {
            self.check_room(state, Writer::Broker)?;
            state.check_writable(Some(epoch), true)?;
            self.place(state, &mut batch, self.io().wall_ms());
            Ok(batch.header.next_offset())
        })
    }

    /// Stage two for the broker's own batches.
    pub(crate) async fn committed(
        self: &Rc<Self>,
        end: Offset,
        epoch: LeaderEpoch,
        deadline: Instant,
    ) -> Result<(), ErrorCode> {
        let receipts = Receipts::new(1, None);
        self.with(|state| {
            state.check_leader(Some(epoch)).map_err(|_| ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
            self.await_committed(state, end, deadline, Outcome::unknown(), &receipts);
            Ok::<_, ErrorCode>(())
        })?;
        receipts.close();
        receipts.done().await;
        receipts.take().remove(0).result.map(drop).map_err(|rejection| rejection.code)
    }

    /// The followers get the batch while this node is still writing it.
    fn place(self: &Rc<Self>, state: &mut State, batch: &mut Batch, now_ms: i64) {
        batch.header.base_offset = self.log.with(|log| log.end_offset());
        batch.header.leader_epoch = state.assignment.leader_epoch;
        self.store_batch(state, batch, now_ms);
        if !state.followers().is_empty() {
            self.replicate(state, batch);
            self.wake_by(state, self.io().now() + self.max_lag());
        }
    }

    fn await_committed(
        self: &Rc<Self>,
        state: &mut State,
        end: Offset,
        deadline: Instant,
        outcome: Outcome,
        receipts: &Rc<Receipts>,
    ) {
        if end <= state.high_watermark {
            return receipts.push(outcome);
        }
        let waiter =
            Waiter { end, place: receipts.push_pending(outcome), receipts: receipts.clone() };
        // A retry may end before those that wait already.
        let place = state
            .commit_waiters
            .iter()
            .rposition(|(earlier, _)| earlier.end <= end)
            .map_or(0, |place| place + 1);
        state.commit_waiters.insert(place, (waiter, deadline));
        // As in Kafka, the timeout limits the wait for other nodes, and not for this one's disk.
        if !state.followers().is_empty() {
            self.wake_by(state, deadline);
        }
    }

    /// Stage two. Called whenever this node or a follower has stored more.
    pub(super) fn settle(self: &Rc<Self>, state: &mut State) {
        let (written_end, synced_end) = self.log.with(|log| (log.written_end(), log.synced_end()));
        let stored_end = state.unstored.advance(written_end, synced_end);
        while let Some(waiter) = state.store_waiters.pop_front_if(|waiter| waiter.end <= stored_end)
        {
            waiter.receipts.confirm();
        }
        let committed = match &state.leadership {
            None => Some(stored_end.min(state.leaders_high_watermark)),
            Some(_) if !rules::may_commit(&state.assignment, state.config.min_insync_replicas) => {
                None
            }
            Some(leadership) => {
                let followers = leadership.followers.iter().map(|follower| &follower.progress);
                rules::replicated_end(stored_end, &state.assignment.isr, followers)
            }
        };
        let Some(committed) =
            committed.filter(|committed| *committed > state.high_watermark && !state.is_repairing)
        else {
            return;
        };
        state.high_watermark = committed;
        if self.log.with(|log| log.note_high_watermark(committed)) {
            // A small marker may have made any amount readable.
            state.wake_watches();
        }
        while let Some((waiter, _)) =
            state.commit_waiters.pop_front_if(|(waiter, _)| waiter.end <= committed)
        {
            waiter.receipts.confirm();
        }
        state.announce_records();
        if !state.followers().is_empty() {
            self.tell_followers_soon(state);
        }
    }
}

/// Returns the original's offset and time if the batch is a retry.
fn find_original(
    batch: &BatchHeader,
    check: SequenceCheck,
) -> Result<Option<(Offset, i64)>, Box<Rejection>> {
    let (producer, sequence) = (batch.producer_id, batch.base_sequence);
    let (code, why) = match check {
        SequenceCheck::Append => return Ok(None),
        SequenceCheck::Duplicate { base_offset, timestamp } => {
            return Ok(Some((base_offset, timestamp)));
        }
        SequenceCheck::Stranger => (
            ErrorCode::REQUEST_TIMED_OUT,
            format!(
                "producer {producer} is unknown here; retry sequence {sequence} after any earlier one"
            ),
        ),
        SequenceCheck::StaleEpoch { current } => (
            ErrorCode::INVALID_PRODUCER_EPOCH,
            format!(
                "producer {producer} sent epoch {}, but has reached {current}",
                batch.producer_epoch
            ),
        ),
        SequenceCheck::OutsideTransaction => (
            ErrorCode::INVALID_TXN_STATE,
            format!("producer {producer} has a transaction open, but this batch is not part of it"),
        ),
        SequenceCheck::OutOfOrder { expected } => (
            ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
            format!("producer {producer} sent sequence {sequence}, but the next one is {expected}"),
        ),
    };
    Err(Box::new(Rejection::new(code, why)))
}

impl State {
    fn check_writable(
        &self,
        believed: Option<LeaderEpoch>,
        needs_replicas: bool,
    ) -> Result<(), ErrorCode> {
        match self.check_leader(None)? {
            epoch if believed.is_some_and(|believed| believed != epoch) => {
                Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)
            }
            _ if self.is_switching => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            _ if needs_replicas
                && !rules::may_commit(&self.assignment, self.config.min_insync_replicas) =>
            {
                Err(ErrorCode::NOT_ENOUGH_REPLICAS)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn await_stored(&mut self, end: Offset, outcome: Outcome, receipts: &Rc<Receipts>) {
        if end <= self.unstored.stored_end() {
            return receipts.push(outcome);
        }
        self.store_waiters.push_back(Waiter {
            end,
            place: receipts.push_pending(outcome),
            receipts: receipts.clone(),
        });
    }

    /// Returns the earliest deadline that is left.
    pub(super) fn expire_waiters(&mut self, now: Instant) -> Option<Instant> {
        self.commit_waiters.retain(|(waiter, deadline)| {
            (*deadline <= now)
                .then(|| waiter.receipts.fail(waiter.place, ErrorCode::REQUEST_TIMED_OUT))
                .is_none()
        });
        self.commit_waiters.iter().map(|(_, deadline)| *deadline).min()
    }

    /// Their batches may still be stored and committed, as after a timeout.
    pub(super) fn fail_waiters(&mut self, code: ErrorCode) {
        self.store_waiters.drain(..).for_each(|waiter| waiter.receipts.fail(waiter.place, code));
        self.fail_commit_waiters(code);
    }

    pub(super) fn fail_commit_waiters(&mut self, code: ErrorCode) {
        self.commit_waiters
            .drain(..)
            .for_each(|(waiter, _)| waiter.receipts.fail(waiter.place, code));
    }
}
