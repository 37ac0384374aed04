//! A leader's periodic duties: keeping the in-sync replicas true, and ending waits that are overdue.

use std::{rc::Rc, time::Duration};

use corelane_protocol::BrokerId;
use corelane_quorum::IsrChange;

use super::{Health, Partition, State};
use crate::platform::Instant;

const PAUSE_BETWEEN_PROPOSALS: Duration = Duration::from_millis(100);
/// A follower that has caught up may still have to wait until the controller unfences it.
const RECHECK_CANDIDATES: Duration = Duration::from_millis(250);
/// How long an idle follower may wait for the high watermark, unless consumers read from it.
const TELL_FOLLOWERS: Duration = Duration::from_millis(250);
const TELL_SERVING_FOLLOWERS: Duration = Duration::from_millis(5);
/// Stands for the epoch of a broker that is in the ISR already.
const NO_BROKER_EPOCH: i64 = -1;

impl Partition {
    pub(super) fn max_lag(&self) -> Duration {
        Duration::from_millis(self.store.core.config.replica_lag_time_max_ms as u64)
    }

    /// Makes sure that `tend` runs at `at` or before.
    pub(super) fn wake_by(self: &Rc<Self>, state: &mut State, at: Instant) {
        if state.alarm.is_some_and(|set| set <= at) {
            return;
        }
        state.alarm = Some(at);
        match std::mem::replace(&mut state.has_alarm_task, true) {
            true => self.alarm_moved.notify_all(),
            false => self.io().spawn(self.clone().ring_alarms()),
        }
    }

    /// All partitions pick the same moments, so that their news shares one request.
    pub(super) fn tell_followers_soon(self: &Rc<Self>, state: &mut State) {
        let serving = self.store.core.config.reads_from_nearest_replica();
        let step = if serving { TELL_SERVING_FOLLOWERS } else { TELL_FOLLOWERS }.as_nanos() as u64;
        let now = self.io().now().duration_since(Instant::from_nanos(0)).as_nanos() as u64;
        self.wake_by(state, Instant::from_nanos((now / step + 1) * step));
    }

    async fn ring_alarms(self: Rc<Self>) {
        while let Some(at) = self.with(|state| state.alarm) {
            self.io().timeout_at(at, self.alarm_moved.notified()).await;
            self.with(|state| {
                state.alarm.take_if(|at| *at <= self.io().now()).map(|_| self.tend(state))
            });
        }
        self.with(|state| state.has_alarm_task = false);
    }

    pub(super) fn tend(self: &Rc<Self>, state: &mut State) {
        self.tend_followers(state);
        self.review_isr(state);
        let next_retry = state.followers().iter().filter_map(|follower| follower.retry_at()).min();
        let next_timeout = state.expire_waiters(self.io().now());
        next_retry.into_iter().chain(next_timeout).for_each(|at| self.wake_by(state, at));
    }

    /// Proposes a new ISR if one is due, and otherwise arranges to look again when it may be.
    pub(super) fn review_isr(self: &Rc<Self>, state: &mut State) {
        let (now, max_lag, me) = (self.io().now(), self.max_lag(), self.store.core.config.node_id);
        let (assignment, high_watermark) = (state.assignment.clone(), state.high_watermark);
        let (has_failed, successors) = (state.health == Health::Failed, self.successors(state));
        let Some(leadership) =
            state.leadership.as_mut().filter(|it| !it.followers.is_empty() && !has_failed)
        else {
            return;
        };
        match leadership.may_propose_at {
            None => return,
            Some(at) if at > now => return self.wake_by(state, at),
            Some(_) => {}
        }
        let (mut isr, mut next_review, mut is_due) = (Vec::new(), Vec::new(), false);
        for progress in leadership.followers.iter_mut().map(|follower| &mut follower.progress) {
            let (is_member, is_lagging) =
                (assignment.isr.contains(&progress.id), progress.is_lagging(max_lag, now));
            if is_member && !is_lagging {
                isr.push((progress.id, NO_BROKER_EPOCH));
                next_review.extend(progress.deadline(max_lag));
            } else if !is_lagging
                && !state.is_switching
                && !assignment.offline.contains(&progress.id)
                && progress.has_all_committed(high_watermark, leadership.epoch_start)
                && progress.has_deleted(leadership.deleted_before)
            {
                if self.is_active(progress.id, progress.broker_epoch) {
                    isr.push((progress.id, progress.broker_epoch));
                    progress.is_proposed = true;
                }
                next_review.push(now + RECHECK_CANDIDATES);
            }
            // An earlier proposal may yet be accepted, until another one raises the partition epoch.
            is_due |= (is_member && is_lagging) || progress.is_proposed;
        }
        if is_due || !successors.is_empty() {
            match successors.is_empty() {
                true => isr.push((me, NO_BROKER_EPOCH)),
                false => isr.retain(|(id, _)| successors.contains(id)),
            }
            isr.sort_by_key(|(id, _)| assignment.replicas.iter().position(|replica| replica == id));
            leadership.may_propose_at = None;
            let (leader_epoch, partition_epoch) =
                (assignment.leader_epoch, assignment.partition_epoch);
            let change = IsrChange {
                topic: self.id.topic,
                index: self.id.index,
                leader_epoch,
                partition_epoch,
                isr,
            };
            self.replicator().change_isr(self.clone(), change);
        } else if let Some(at) = next_review.into_iter().min() {
            self.wake_by(state, at);
        }
    }

    fn is_active(&self, id: BrokerId, broker_epoch: i64) -> bool {
        self.replicator().with_image(|image| {
            image
                .broker(id)
                .is_some_and(|broker| broker.is_active() && broker.epoch == broker_epoch)
        })
    }

    /// An accepted change arrives as a new assignment, so only the next review is left to arrange.
    pub(crate) fn isr_change_ended(self: &Rc<Self>) {
        self.with(|state| {
            if let Some(leadership) = &mut state.leadership {
                leadership.may_propose_at = Some(self.io().now() + PAUSE_BETWEEN_PROPOSALS);
                self.review_isr(state);
            }
        });
    }
}
