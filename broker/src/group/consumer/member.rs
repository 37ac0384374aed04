//! One member of a consumer group, and its next step towards its target.

use std::collections::{BTreeMap, BTreeSet};

use corelane_protocol::{
    ErrorCode, TopicId,
    messages::consumer_group_heartbeat::TopicPartitions,
    records::groups::{
        ClassicMemberMetadata, ConsumerGroupCurrentMemberAssignmentValue,
        ConsumerGroupMemberMetadataValue, ConsumerGroupTargetAssignmentMemberValue,
    },
};

use crate::{
    group::{context::Context, membership::bytes_of},
    platform::Instant,
};

pub type TopicPartition = (TopicId, i32);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Partitions(pub BTreeSet<TopicPartition>);

impl Partitions {
    pub fn from_wire(topics: &[TopicPartitions]) -> Self {
        let each =
            topics.iter().flat_map(|t| t.partitions.iter().map(|index| (t.topic_id, *index)));
        Self(each.collect())
    }

    pub fn to_wire(&self) -> Vec<TopicPartitions> {
        let mut topics: Vec<TopicPartitions> = Vec::new();
        for &(topic_id, index) in &self.0 {
            match topics.last_mut().filter(|last| last.topic_id == topic_id) {
                Some(last) => last.partitions.push(index),
                None => topics.push(TopicPartitions { topic_id, partitions: vec![index] }),
            }
        }
        topics
    }

    pub fn to_target(&self) -> ConsumerGroupTargetAssignmentMemberValue {
        ConsumerGroupTargetAssignmentMemberValue { topic_partitions: self.to_wire() }
    }
}

/// The numbers are those of the record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Stable = 0,
    /// It stays in its epoch until it has given some partitions up.
    Revoking = 1,
    /// Others still hold some of its target.
    Awaiting = 2,
}

/// What a member was last told.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Current {
    pub epoch: i32,
    pub previous_epoch: i32,
    pub progress: Progress,
    pub assigned: Partitions,
    pub revoking: Partitions,
}

impl Current {
    pub fn from_record(value: &ConsumerGroupCurrentMemberAssignmentValue) -> Self {
        Self {
            epoch: value.member_epoch,
            previous_epoch: value.previous_member_epoch,
            progress: match value.state {
                0 => Progress::Stable,
                1 => Progress::Revoking,
                _ => Progress::Awaiting,
            },
            assigned: Partitions::from_wire(&value.assigned_partitions),
            revoking: Partitions::from_wire(&value.partitions_pending_revocation),
        }
    }

    pub fn to_record(&self) -> ConsumerGroupCurrentMemberAssignmentValue {
        ConsumerGroupCurrentMemberAssignmentValue {
            member_epoch: self.epoch,
            previous_member_epoch: self.previous_epoch,
            state: self.progress as i8,
            assigned_partitions: self.assigned.to_wire(),
            partitions_pending_revocation: self.revoking.to_wire(),
        }
    }

    /// All that the member may be reading.
    pub fn held(&self) -> impl Iterator<Item = TopicPartition> {
        self.assigned.0.union(&self.revoking.0).copied()
    }
}

#[derive(Clone, Default)]
pub struct Member {
    /// Its topic names are in order, without repeats.
    pub profile: ConsumerGroupMemberMetadataValue,
    pub target: Partitions,
    pub current: Current,
    /// The epoch in which it got each partition that it holds.
    held_since: BTreeMap<TopicPartition, i32>,
    session_ends: Instant,
    /// When it must have revoked partitions, or by the classic protocol joined or synced.
    action_due: Option<Instant>,
}

impl Member {
    pub fn new(profile: ConsumerGroupMemberMetadataValue, current: Current) -> Self {
        Self { profile, target: current.assigned.clone(), current, ..Default::default() }
    }

    /// `Some` if it speaks the classic protocol.
    pub fn classic(&self) -> Option<&ClassicMemberMetadata> {
        self.profile.classic_member_metadata.0.as_ref()
    }

    pub(super) fn set_current(&mut self, current: Current) {
        let since = |held| (held, self.held_since.get(&held).copied().unwrap_or(current.epoch));
        self.held_since = current.held().map(since).collect();
        self.current = current;
    }

    pub(super) fn has_held(&self, partition: TopicPartition, since_epoch: i32) -> bool {
        self.held_since.get(&partition).is_some_and(|since| *since <= since_epoch)
    }

    pub(super) fn check_epoch(&self, epoch: i32) -> Result<(), ErrorCode> {
        match self.classic() {
            _ if epoch == self.current.epoch => Ok(()),
            Some(_) => Err(ErrorCode::ILLEGAL_GENERATION),
            None => Err(ErrorCode::STALE_MEMBER_EPOCH),
        }
    }

    /// `owned` is what the member says that it has, if it says. Gives `None` if nothing changes.
    pub(super) fn next_step(
        &self,
        target_epoch: i32,
        owned: Option<&Partitions>,
        is_taken: impl Fn(&TopicPartition) -> bool,
    ) -> Option<Current> {
        let (now, target) = (&self.current, &self.target.0);
        let may_own_any = |partitions: &BTreeSet<_>| {
            !partitions.is_empty() && owned.is_none_or(|owned| !owned.0.is_disjoint(partitions))
        };
        let epoch_if_revoking = match now.progress {
            Progress::Stable if now.epoch == target_epoch => return None,
            Progress::Revoking if may_own_any(&now.revoking.0) => return None,
            Progress::Revoking => now.epoch.saturating_add(1).min(target_epoch),
            Progress::Stable | Progress::Awaiting => now.epoch,
        };
        let surplus = &now.assigned.0 - target;
        let (epoch, progress, assigned, revoking) = if may_own_any(&surplus) {
            (epoch_if_revoking, Progress::Revoking, &now.assigned.0 & target, surplus)
        } else {
            let is_free = |p: &&TopicPartition| self.held_since.contains_key(*p) || !is_taken(p);
            let assigned: BTreeSet<_> = target.iter().filter(is_free).copied().collect();
            let has_all = assigned.len() == target.len();
            let progress = if has_all { Progress::Stable } else { Progress::Awaiting };
            (target_epoch, progress, assigned, BTreeSet::new())
        };
        let previous_epoch = if epoch == now.epoch { now.previous_epoch } else { now.epoch };
        let (assigned, revoking) = (Partitions(assigned), Partitions(revoking));
        Some(Current { epoch, previous_epoch, progress, assigned, revoking }).filter(|n| n != now)
    }

    pub(super) fn renew_session(&mut self, cx: &mut Context<'_, '_>) {
        let own_timeout_ms = self.classic().map(|classic| classic.session_timeout_ms);
        self.session_ends =
            cx.deadline_in(own_timeout_ms.unwrap_or_else(|| cx.consumer_session_ms()));
    }

    /// Starts the rebalance timeout, unless it runs.
    pub(super) fn expect_action(&mut self, cx: &mut Context<'_, '_>) {
        self.action_due.get_or_insert_with(|| cx.deadline_in(self.profile.rebalance_timeout_ms));
    }

    pub(super) fn note_action(&mut self) {
        self.action_due = None;
    }

    pub(super) fn deadline(&self) -> Instant {
        self.session_ends.min(self.action_due.unwrap_or(Instant::MAX))
    }
}

/// What a profile counts towards the limits on a member and on a group.
pub(super) fn profile_bytes(profile: &ConsumerGroupMemberMetadataValue) -> usize {
    let classic = profile.classic_member_metadata.0.as_ref();
    let names: usize = profile.subscribed_topic_names.iter().map(|name| name.len()).sum();
    names + classic.map_or(0, |classic| bytes_of(&classic.supported_protocols))
}
