//! A member's side of the classic protocol.

use std::collections::BTreeSet;

use bytes::Bytes;
use corelane_protocol::{
    Encoder, ErrorCode, Str,
    messages::{heartbeat::*, join_group::*, leave_group::*, sync_group::*},
    records::{Prefixed, consumer_protocol::*},
};

use super::{
    PARTITIONS, TIMEOUT_MS, TOPIC,
    member::{Member, Protocol},
};

const PROTOCOL_TYPE: &str = "consumer";
const ASSIGNOR: &str = "alternating";

impl Member<'_> {
    /// `None` if a request may still be under way.
    pub(super) async fn classic_step(&mut self) -> Option<()> {
        let code = if self.must_join { self.join().await? } else { self.heartbeat().await? };
        if code != ErrorCode::NONE {
            tracing::debug!("{}: {} is told {code}", self.group.id, self.id);
        }
        match code {
            ErrorCode::NONE | ErrorCode::MEMBER_ID_REQUIRED => {}
            ErrorCode::REBALANCE_IN_PROGRESS => self.must_join = true,
            ErrorCode::ILLEGAL_GENERATION => self.lose_partitions(),
            ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::FENCED_INSTANCE_ID => {
                self.lose_partitions();
                (self.id, self.epoch) = (Str::new(), 0);
            }
            code => panic!("classic member {} of {} is told {code}", self.id, self.group.id),
        }
        Some(())
    }

    pub(super) async fn leave_classic_group(&mut self) -> Option<()> {
        let (member_id, group_instance_id) = (self.id.clone(), self.instance.clone());
        let members = vec![MemberIdentity { member_id, group_instance_id, reason: None }];
        let group_id = self.group.id.clone();
        let request = LeaveGroupRequest { group_id, members, ..Default::default() };
        self.link.call(request, |it| it.error_code).await.map(drop)
    }

    async fn heartbeat(&mut self) -> Option<ErrorCode> {
        let request = HeartbeatRequest {
            group_id: self.group.id.clone(),
            generation_id: self.epoch,
            member_id: self.id.clone(),
            group_instance_id: self.instance.clone(),
        };
        let asked_at = self.now();
        let code = self.link.call(request, |it| it.error_code).await?.error_code;
        if code == ErrorCode::NONE {
            self.renew_lease(asked_at);
        }
        Some(code)
    }

    async fn join(&mut self) -> Option<ErrorCode> {
        if self.protocol == Protocol::Eager {
            self.lose_partitions();
        }
        let subscription = ConsumerProtocolSubscription {
            topics: vec![TOPIC.into()],
            owned_partitions: of_the_topic(self.owned.iter().copied().collect()),
            generation_id: if self.epoch > 0 { self.epoch } else { -1 },
            ..Default::default()
        };
        let metadata = to_bytes(&subscription);
        let request = JoinGroupRequest {
            group_id: self.group.id.clone(),
            session_timeout_ms: TIMEOUT_MS,
            rebalance_timeout_ms: TIMEOUT_MS,
            member_id: self.id.clone(),
            group_instance_id: self.instance.clone(),
            protocol_type: PROTOCOL_TYPE.into(),
            protocols: vec![JoinGroupRequestProtocol { name: ASSIGNOR.into(), metadata }],
            reason: None,
        };
        tracing::debug!(
            "{}: {:?} {} {:?} joins with {:?}",
            self.group.id,
            self.protocol,
            self.id,
            self.instance,
            self.owned
        );
        let joined = self.link.call(request, |it| it.error_code).await?;
        if matches!(joined.error_code, ErrorCode::NONE | ErrorCode::MEMBER_ID_REQUIRED) {
            self.id = joined.member_id.clone();
        }
        if joined.error_code != ErrorCode::NONE {
            return Some(joined.error_code);
        }
        self.epoch = joined.generation_id;
        tracing::debug!("{}: {} is in generation {}", self.group.id, self.id, self.epoch);
        if self.one_in(4).is_some() {
            self.group.stage.rest(super::LONGEST_REST).await;
        }
        self.sync(if joined.skip_assignment { Vec::new() } else { assign(joined.members) }).await
    }

    async fn sync(&mut self, assignments: Vec<SyncGroupRequestAssignment>) -> Option<ErrorCode> {
        let request = SyncGroupRequest {
            group_id: self.group.id.clone(),
            generation_id: self.epoch,
            member_id: self.id.clone(),
            group_instance_id: self.instance.clone(),
            protocol_type: Some(PROTOCOL_TYPE.into()),
            protocol_name: Some(ASSIGNOR.into()),
            assignments,
        };
        let asked_at = self.now();
        let synced = self.link.call(request, |it| it.error_code).await?;
        if synced.error_code == ErrorCode::NONE {
            let assignment = ConsumerProtocolAssignment::decode(&synced.assignment);
            let assigned = partitions_in(assignment.expect("an assignment").assigned_partitions);
            // The next generation hands out what was just given up.
            self.must_join = !self.owned.is_subset(&assigned);
            self.owned = assigned;
            self.renew_lease(asked_at);
        }
        Some(synced.error_code)
    }
}

/// Deals the partitions out in turn, but holds back those that another member still has.
fn assign(mut members: Vec<JoinGroupResponseMember>) -> Vec<SyncGroupRequestAssignment> {
    members.sort_by(|one, other| one.member_id.cmp(&other.member_id));
    let claim = |member: &JoinGroupResponseMember| {
        let subscription = ConsumerProtocolSubscription::decode(&member.metadata);
        partitions_in(subscription.expect("a subscription").owned_partitions)
    };
    let claims: Vec<_> = members.iter().map(claim).collect();
    let share = |(place, member): (usize, JoinGroupResponseMember)| {
        let is_free = |partition: &i32| {
            let mut claims = claims.iter().enumerate();
            claims.all(|(other, claim)| other == place || !claim.contains(partition))
        };
        let dealt = (place as i32..PARTITIONS).step_by(claims.len()).filter(is_free);
        let assigned_partitions = of_the_topic(dealt.collect());
        let assignment = ConsumerProtocolAssignment { assigned_partitions, user_data: None };
        SyncGroupRequestAssignment {
            member_id: member.member_id,
            assignment: to_bytes(&assignment),
        }
    };
    members.into_iter().enumerate().map(share).collect()
}

fn of_the_topic(partitions: Vec<i32>) -> Vec<TopicPartition> {
    let topic = TopicPartition { topic: TOPIC.into(), partitions };
    std::iter::once(topic).filter(|topic| !topic.partitions.is_empty()).collect()
}

fn partitions_in(topics: Vec<TopicPartition>) -> BTreeSet<i32> {
    topics.into_iter().flat_map(|topic| topic.partitions).collect()
}

fn to_bytes(value: &impl Prefixed) -> Bytes {
    let mut out = Encoder::new();
    value.encode(&mut out);
    out.take().0
}
