//! Keeps the in-sync replicas true.

use std::{rc::Rc, time::Duration};

use corelane_protocol::BrokerId;
use corelane_quorum::IsrChange;

use super::{Health, Partition, State};

const PAUSE_BETWEEN_PROPOSALS: Duration = Duration::from_millis(100);
/// A follower that has caught up may still have to wait until the controller unfences it.
const RECHECK_CANDIDATES: Duration = Duration::from_millis(250);
/// Stands for the epoch of a broker that is in the ISR already.
const NO_BROKER_EPOCH: i64 = -1;

impl Partition {
    pub(super) fn max_lag(&self) -> Duration {
        Duration::from_millis(self.store.core.config.replica_lag_time_max_ms as u64)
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
