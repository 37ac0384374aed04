//! Members that speak the classic protocol to a consumer group.
//!
//! Each has a rebalance of its own: its heartbeat asks it to join, its join is one step towards its
//! target, and its sync fetches the result. Its generation is its epoch.

use bytes::Bytes;
use corelane_protocol::{
    Encoder, ErrorCode, Str,
    messages::{
        join_group::JoinGroupResponse,
        sync_group::{SyncGroupRequest, SyncGroupResponse},
    },
    records::{
        Prefixed,
        consumer_protocol::{
            ConsumerProtocolAssignment, ConsumerProtocolSubscription, TopicPartition,
        },
        groups::{ClassicMemberMetadata, ConsumerGroupMemberMetadataValue, IfClassic},
        prefix_of,
    },
};
use corelane_quorum::Image;

use super::{
    Consumer, Member, Partitions, Progress, describe::with_names, target::in_order,
    validate::MAX_SUBSCRIBED_TOPICS,
};
use crate::{
    coordinator::Ticket,
    group::{
        Answer, Identity, Join,
        classic::{CONSUMER_PROTOCOL_TYPE, is_shared},
        context::Context,
    },
};

impl Consumer {
    pub fn classic_join(
        &mut self,
        join: Join,
        ticket: Ticket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), ErrorCode> {
        let subscription = self.check_protocols(&join)?;
        let predecessor = self.instances.member_id(join.instance_id.as_deref()).cloned();
        let (id, predecessor) = match join.member_id.is_empty() {
            true => (cx.random_uuid().to_string().into(), predecessor),
            false => {
                self.instances.check(&join.member_id, join.instance_id.as_deref())?;
                (join.member_id, None)
            }
        };
        if join.needs_id_first {
            cx.step.answer(ticket, Answer::join_error(ErrorCode::MEMBER_ID_REQUIRED, id));
            return Ok(());
        }
        let protocol_name = join.protocols.first().map(|protocol| protocol.name.clone());
        let classic = ClassicMemberMetadata {
            session_timeout_ms: join.session_timeout_ms,
            supported_protocols: join.protocols,
        };
        let profile = ConsumerGroupMemberMetadataValue {
            instance_id: join.instance_id,
            client_id: join.client.id,
            client_host: join.client.host,
            rebalance_timeout_ms: join.rebalance_timeout_ms,
            ..Member::classic_profile(&subscription, classic)
        };
        self.admit(&id, predecessor, profile, cx)?;
        let owned = partitions_named(&subscription.owned_partitions, cx.step.image);
        self.take_step(&id, Some(&owned), cx)?;

        let member = self.member_mut(&id)?;
        member.renew_session(cx);
        member.note_action();
        member.expect_action(cx);
        let response = JoinGroupResponse {
            generation_id: member.current.epoch,
            protocol_type: Some(CONSUMER_PROTOCOL_TYPE),
            protocol_name,
            member_id: id,
            ..Default::default()
        };
        cx.step.answer(ticket, Answer::Join(response));
        Ok(())
    }

    /// The classic members must keep a protocol in common, for the day that only they are left.
    fn check_protocols(&self, join: &Join) -> Result<ConsumerProtocolSubscription, ErrorCode> {
        let classics = self.members.values().filter_map(Member::classic);
        let lists = classics.map(|classic| &classic.supported_protocols[..]);
        let fits = join.protocol_type == CONSUMER_PROTOCOL_TYPE
            && join.protocols.iter().any(|protocol| is_shared(&protocol.name, lists.clone()));
        let first = join.protocols.first().filter(|_| fits);
        let subscription =
            first.and_then(|p| ConsumerProtocolSubscription::decode(&p.metadata).ok());
        match subscription {
            Some(s) if s.topics.len() > MAX_SUBSCRIBED_TOPICS => Err(ErrorCode::MESSAGE_TOO_LARGE),
            found => found.ok_or(ErrorCode::INCONSISTENT_GROUP_PROTOCOL),
        }
    }

    pub fn classic_sync(
        &mut self,
        claim: &Identity,
        request: &SyncGroupRequest,
        ticket: Ticket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), ErrorCode> {
        let group_epoch = self.epoch;
        let member = self.classic_member(claim)?;
        let protocols = member.classic().map_or(&[][..], |classic| &classic.supported_protocols);
        let wanted = request.protocol_name.as_ref();
        let protocol = protocols.iter().find(|p| wanted.is_none_or(|name| p.name == *name));
        let is_consumer = request.protocol_type.iter().all(|kind| *kind == CONSUMER_PROTOCOL_TYPE);
        let protocol =
            protocol.filter(|_| is_consumer).ok_or(ErrorCode::INCONSISTENT_GROUP_PROTOCOL)?.clone();
        if member.current.epoch < group_epoch && member.current.progress != Progress::Revoking {
            member.expect_action(cx);
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        member.note_action();
        member.renew_session(cx);
        let response = SyncGroupResponse {
            protocol_type: Some(CONSUMER_PROTOCOL_TYPE),
            assignment: assignment_bytes(
                &member.current.assigned,
                &protocol.metadata,
                cx.step.image,
            ),
            protocol_name: Some(protocol.name),
            ..Default::default()
        };
        cx.step.answer(ticket, Answer::Sync(response));
        Ok(())
    }

    pub fn classic_heartbeat(
        &mut self,
        claim: &Identity,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), ErrorCode> {
        self.classic_member(claim)?.renew_session(cx);
        self.update_target(false, cx);
        let Member { current, target, .. } = self.member(&claim.member_id)?;
        let mut missing = target.0.difference(&current.assigned.0);
        let must_join = current.epoch < self.epoch
            || match current.progress {
                Progress::Stable => false,
                Progress::Revoking => true,
                Progress::Awaiting => {
                    !missing.any(|partition| self.holders.contains_key(partition))
                }
            };
        if must_join {
            self.member_mut(&claim.member_id)?.expect_action(cx);
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        Ok(())
    }

    /// Tools remove members of either protocol this way.
    pub fn classic_leave(
        &mut self,
        leavers: &[Identity],
        cx: &mut Context<'_, '_>,
    ) -> Vec<ErrorCode> {
        let mut ids = std::collections::BTreeSet::new();
        let codes = leavers.iter().map(|leaver| {
            let id = self.instances.resolve(leaver)?;
            self.member(&id).map(|_| ids.insert(id))
        });
        let codes = codes.map(|found| found.err().unwrap_or(ErrorCode::NONE)).collect();
        self.remove(&Vec::from_iter(ids), cx);
        codes
    }

    fn classic_member(&mut self, claim: &Identity) -> Result<&mut Member, ErrorCode> {
        self.instances.check(&claim.member_id, claim.instance_id.as_deref())?;
        let member = self.member_mut(&claim.member_id)?;
        member.classic().ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        member.check_epoch(claim.generation).map(|()| member)
    }
}

impl Member {
    /// Still without the member's ids and rebalance timeout.
    pub fn classic_profile(
        subscription: &ConsumerProtocolSubscription,
        classic: ClassicMemberMetadata,
    ) -> ConsumerGroupMemberMetadataValue {
        ConsumerGroupMemberMetadataValue {
            rack_id: subscription.rack_id.clone().filter(|rack| !rack.is_empty()),
            subscribed_topic_names: in_order(&subscription.topics),
            subscribed_topic_regex: Some(Str::default()),
            classic_member_metadata: IfClassic(Some(classic)),
            ..Default::default()
        }
    }
}

/// Those of them that exist.
pub fn partitions_named(topics: &[TopicPartition], image: &Image) -> Partitions {
    let known = topics.iter().filter_map(|t| Some((image.topic_named(&t.topic)?, &t.partitions)));
    let each = known.flat_map(|(topic, indexes)| {
        indexes.iter().filter(|index| topic.partition(**index).is_some()).map(|i| (topic.id, *i))
    });
    Partitions(each.collect())
}

/// In the version of the member's `subscription`, which it can surely read.
pub fn assignment_bytes(partitions: &Partitions, subscription: &[u8], image: &Image) -> Bytes {
    let topics = with_names(partitions, image).topic_partitions.into_iter();
    let topics = topics.map(|t| TopicPartition { topic: t.topic_name, partitions: t.partitions });
    let assignment =
        ConsumerProtocolAssignment { assigned_partitions: topics.collect(), user_data: None };
    let version = prefix_of(subscription).unwrap_or(0).clamp(0, ConsumerProtocolAssignment::PREFIX);
    let mut out = Encoder::new();
    assignment.encode_as(&mut out, version);
    out.take().0
}
