//! Lets a leader learn, without writing, that nobody has replaced it.
//!
//! A successor comes from the in-sync replicas, and stops answering the old leader before it leads.
//! So if all of them answer a push, no successor had taken over when that push was sent.

use std::{rc::Rc, time::Duration};

use corelane_protocol::{ErrorCode, LeaderEpoch};

use super::{Outcome, Partition, Receipts, State};
use crate::{platform::Instant, replication::rules};

/// How long a client's request waits for roll calls, on all its partitions together.
pub(crate) const ROLL_CALL_PATIENCE: Duration = Duration::from_millis(500);

impl Partition {
    /// Comes before a client is told that it is ahead of the log, which makes a reader jump.
    /// A leader that was replaced and has not heard of it lacks what was written since.
    pub(super) async fn vouch_for_end(
        self: &Rc<Self>,
        epoch: LeaderEpoch,
        deadline: Instant,
    ) -> Result<(), ErrorCode> {
        let confirmed = Box::pin(self.confirm_leadership(epoch, deadline)).await;
        confirmed.map_err(|_| ErrorCode::NOT_LEADER_OR_FOLLOWER)
    }

    /// Pushes a refusal that rests on what the log knows of a producer. A replaced leader lacks its
    /// later batches, and a sequence error from there would make it write them again in a new epoch.
    pub(super) fn vouch_for_refusal(
        self: &Rc<Self>,
        state: &mut State,
        refusal: Outcome,
        receipts: &Rc<Receipts>,
    ) {
        if state.followers().is_empty() {
            return receipts.push(refusal);
        }
        let (epoch, deadline) =
            (state.assignment.leader_epoch, self.io().now() + ROLL_CALL_PATIENCE);
        let (place, partition, receipts) =
            (receipts.push_pending(refusal), self.clone(), receipts.clone());
        self.io().spawn(async move {
            match partition.vouch_for_end(epoch, deadline).await {
                Ok(()) => receipts.confirm(),
                Err(code) => receipts.fail(place, code),
            }
        });
    }

    /// Succeeds only if this node was still the one leader when it was called.
    pub(crate) async fn confirm_leadership(
        self: &Rc<Self>,
        epoch: LeaderEpoch,
        deadline: Instant,
    ) -> Result<(), ErrorCode> {
        let roll_call = self.with(|state| self.call_the_roll(state));
        while !self.with(|state| state.have_all_answered(roll_call, epoch))? {
            let changed = self.io().timeout_at(deadline, self.roll_changed.notified());
            changed.await.ok_or(ErrorCode::REQUEST_TIMED_OUT)?;
        }
        Ok(())
    }

    pub(super) fn call_the_roll(self: &Rc<Self>, state: &mut State) -> u64 {
        let now = self.io().now();
        state.roll_call += 1;
        state.followers().iter_mut().for_each(|follower| follower.progress.called(now));
        if !state.followers().is_empty() {
            self.tend_followers(state);
            self.wake_by(state, now + self.max_lag());
        }
        state.roll_call
    }
}

impl State {
    fn have_all_answered(&mut self, roll_call: u64, epoch: LeaderEpoch) -> Result<bool, ErrorCode> {
        self.check_leader(Some(epoch)).map_err(|_| ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        // Replicas outside the ISR are eligible then, and they are not heard from.
        if !rules::may_commit(&self.assignment, self.config.min_insync_replicas) {
            return Err(ErrorCode::NOT_ENOUGH_REPLICAS);
        }
        let assignment = self.assignment.clone();
        let followers = self.followers().iter().map(|follower| &follower.progress);
        Ok(rules::have_answered(roll_call, &assignment.isr, followers))
    }
}
