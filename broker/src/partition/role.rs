//! Follows the controller's word on who leads a partition, and says who may use it here.

use std::{cmp::Ordering, rc::Rc, sync::Arc};

use corelane_protocol::{ErrorCode, LeaderEpoch};
use corelane_quorum::PartitionState;

use super::{Health, Partition, State, lead::Leadership, log_settings, sample};
use crate::{config::TopicConfig, replication::rules};

impl Partition {
    pub(crate) fn update(
        self: &Rc<Self>,
        config: Arc<TopicConfig>,
        assignment: Arc<PartitionState>,
    ) {
        self.log.with(|log| log.settings = log_settings(&config));
        self.with(|state| {
            let old = std::mem::replace(&mut state.assignment, assignment.clone());
            state.config = config;
            sample::count_changes(self.store.core.config.node_id, &old, &assignment);
            if (old.leader, old.leader_epoch) != (assignment.leader, assignment.leader_epoch) {
                self.end_role(state, ErrorCode::NOT_LEADER_OR_FOLLOWER);
            } else if old.partition_epoch != assignment.partition_epoch {
                state
                    .followers()
                    .iter_mut()
                    .for_each(|follower| follower.progress.is_proposed = false);
                if state.leadership.is_some() && old.isr != assignment.isr {
                    let ids: Vec<_> = assignment.isr.iter().map(|id| id.0).collect();
                    tracing::info!("the in-sync replicas of {} are now {ids:?}", self.name);
                }
            }
            self.take_role(state);
        });
    }

    /// Turns away all who count on the old role.
    pub(super) fn end_role(&self, state: &mut State, code: ErrorCode) {
        self.resign(state);
        state.fail_waiters(code);
        state.strangers.note_disruption();
        state.wake_watches();
        (state.leaders_high_watermark, state.alarm) = (state.high_watermark, None);
        self.alarm_moved.notify_all();
        self.roll_changed.notify_all();
        self.role_changed.notify_all();
    }

    pub(super) fn take_role(self: &Rc<Self>, state: &mut State) {
        let is_elected = state.assignment.leader == Some(self.store.core.config.node_id);
        if is_elected
            && state.leadership.is_none()
            && !state.is_repairing
            && state.health != Health::Closed
        {
            let epoch_start = self.log.with(|log| {
                log.begin_epoch(state.assignment.leader_epoch);
                log.end_offset()
            });
            state.leadership = Some(Leadership {
                epoch_start,
                deleted_before: self.log.with(|log| log.start_offset()),
                followers: Vec::new(),
                handover: None,
                may_propose_at: Some(self.io().now()),
            });
            self.role_changed.notify_all();
        }
        if state.assignment.offline.contains(&self.store.core.config.node_id) {
            self.store.core.replicas_changed.notify_all();
        }
        self.enlist_followers(state);
        self.roll_changed.notify_all();
        self.settle(state);
        if !rules::may_commit(&state.assignment, state.config.min_insync_replicas) {
            state.fail_commit_waiters(ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND);
        }
        self.tend(state);
    }

    /// `Some` while this node leads the partition and can serve it.
    pub(crate) fn leader_epoch(&self) -> Option<LeaderEpoch> {
        self.with(|state| state.check_leader(None).ok())
    }

    /// Ends at the first change of role or epoch after this call, or when the partition closes.
    pub(crate) fn role_changed(&self) -> impl Future<Output = ()> {
        self.role_changed.notified()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.with(|state| state.health == Health::Closed)
    }
}

impl State {
    /// Whether a client that believes in the epoch `believed` may read this replica.
    pub(super) fn check_replica(
        &self,
        believed: Option<LeaderEpoch>,
    ) -> Result<LeaderEpoch, ErrorCode> {
        let epoch = self.assignment.leader_epoch;
        match (self.health, believed.map(|believed| believed.cmp(&epoch))) {
            (Health::Closed, _) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            (Health::Failed, _) => Err(ErrorCode::KAFKA_STORAGE_ERROR),
            (_, Some(Ordering::Less)) => Err(ErrorCode::FENCED_LEADER_EPOCH),
            (_, Some(Ordering::Greater)) => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            _ if self.is_repairing => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            _ => Ok(epoch),
        }
    }

    pub(super) fn check_leader(
        &self,
        believed: Option<LeaderEpoch>,
    ) -> Result<LeaderEpoch, ErrorCode> {
        let epoch = self.check_replica(believed)?;
        self.leadership.as_ref().map(|_| epoch).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)
    }
}
