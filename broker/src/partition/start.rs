//! Moves a partition's log start offset, for a client or after its leader.

use std::{rc::Rc, time::Duration};

use corelane_protocol::{ErrorCode, LeaderEpoch, Offset};

use super::{Partition, State, writer::RETRY_AFTER};
use crate::{platform::Instant, replication::rules};

const FIRST_POLL: Duration = Duration::from_millis(2);
const SLOWEST_POLL: Duration = Duration::from_millis(100);

impl Partition {
    /// Deletes the records before `offset`, or all that are committed. Returns the low watermark,
    /// once neither a crash nor a clean election can bring any of them back.
    pub(crate) async fn delete_records(
        self: &Rc<Self>,
        offset: Option<Offset>,
        deadline: Instant,
    ) -> Result<Offset, ErrorCode> {
        let (mut begun, mut pause) = (None, FIRST_POLL);
        loop {
            let confirmed = self.with(|state| {
                if begun.is_none() {
                    begun = self.begin_deletion(state, offset)?;
                }
                begun
                    .map_or(Ok(None), |(epoch, offset)| self.confirm_deletion(state, epoch, offset))
            })?;
            match confirmed {
                Some(low_watermark) => return Ok(low_watermark),
                None if self.io().now() >= deadline => return Err(ErrorCode::REQUEST_TIMED_OUT),
                None => self.io().sleep_until(deadline.min(self.io().now() + pause)).await,
            }
            pause = (pause * 2).min(SLOWEST_POLL);
        }
    }

    /// `None` while a new leader cannot tell yet whether those records are committed.
    fn begin_deletion(
        self: &Rc<Self>,
        state: &mut State,
        wanted: Option<Offset>,
    ) -> Result<Option<(LeaderEpoch, Offset)>, ErrorCode> {
        let (epoch, high_watermark) = (state.check_leader(None)?, state.high_watermark);
        if !state.config.cleanup_delete {
            return Err(ErrorCode::POLICY_VIOLATION);
        }
        let leadership = state.leadership.as_mut().ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        let offset = match wanted {
            Some(offset) if offset.0 < 0 || offset > high_watermark.max(leadership.epoch_start) => {
                return Err(ErrorCode::OFFSET_OUT_OF_RANGE);
            }
            Some(offset) if offset <= high_watermark => offset,
            None if high_watermark >= leadership.epoch_start => high_watermark,
            _ => return Ok(None),
        };
        leadership.deleted_before = leadership.deleted_before.max(offset);
        self.advance_start(state, offset);
        Ok(Some((epoch, offset)))
    }

    /// Returns the low watermark if it has reached `offset`, and otherwise asks the followers again.
    fn confirm_deletion(
        self: &Rc<Self>,
        state: &mut State,
        epoch: LeaderEpoch,
        offset: Offset,
    ) -> Result<Option<Offset>, ErrorCode> {
        if state.check_leader(None)? != epoch {
            return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER);
        }
        let (own, assignment) =
            (self.log.with(|log| log.durable_start()), state.assignment.clone());
        let followers = state.followers().iter().map(|follower| &follower.progress);
        let low_watermark = rules::low_watermark(own, &assignment.isr, followers);
        // An eligible replica outside the ISR may be elected too, and is not heard from.
        if low_watermark >= offset && assignment.elr.is_empty() {
            return Ok(Some(low_watermark));
        }
        self.call_the_roll(state);
        Ok(None)
    }

    /// Hides the records before `offset` at once. Making that durable, and freeing their segments,
    /// goes on in the background.
    pub(super) fn advance_start(self: &Rc<Self>, state: &mut State, offset: Offset) {
        self.announce_start(state);
        let is_due = self.log.with(|log| log.advance_start(offset) || log.durable_start() < offset);
        if is_due && !std::mem::replace(&mut state.chores.deleting, true) {
            self.io().spawn(self.clone().store_start());
        }
    }

    pub(super) fn announce_start(self: &Rc<Self>, state: &mut State) {
        if !state.followers().is_empty() {
            self.tell_followers_soon(state);
        }
    }

    async fn store_start(self: Rc<Self>) {
        while self.with(|state| state.check_replica(None).is_ok()) {
            let permit = self.store.core.checkpoints.acquire(1).await;
            let start = self.log.with(|log| log.start_offset());
            // Files go first: on a full disk, that makes room for the checkpoint.
            self.apply_retention().await;
            let result = self.log.checkpoint().await;
            drop(permit);
            let has_failed = result.is_err();
            self.note_upkeep(result);
            if has_failed {
                self.io().sleep(RETRY_AFTER).await;
            } else if self.log.with(|log| log.start_offset()) == start {
                break;
            }
        }
        self.with(|state| state.chores.deleting = false);
    }
}
