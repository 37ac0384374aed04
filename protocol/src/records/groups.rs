//! The records of `__consumer_offsets`.

use bytes::Bytes;

use super::prefixed;
use crate::{
    DecodeError, Encoder, Str, Uuid,
    codec::{Format, Reader, Wire, layout},
    messages::{consumer_group_heartbeat::TopicPartitions, join_group::JoinGroupRequestProtocol},
};

prefixed! {
    OffsetCommitKey: 0..=1, 1, None;
    GroupMetadataKey: 2, 2, None;
    ConsumerGroupMetadataKey: 3, 3, None;
    ConsumerGroupMemberMetadataKey: 5, 5, None;
    ConsumerGroupTargetAssignmentMetadataKey: 6, 6, None;
    ConsumerGroupTargetAssignmentMemberKey: 7, 7, None;
    ConsumerGroupCurrentMemberAssignmentKey: 8, 8, None;
    ConsumerGroupRegularExpressionKey: 16, 16, None;

    OffsetCommitValue: 0..=4, 4, Some(4);
    GroupMetadataValue: 0..=4, 3, Some(4);
    ConsumerGroupMetadataValue: 0, 0, Some(0);
    ConsumerGroupMemberMetadataValue: 0, 0, Some(0);
    ConsumerGroupTargetAssignmentMetadataValue: 0, 0, Some(0);
    ConsumerGroupTargetAssignmentMemberValue: 0, 0, Some(0);
    ConsumerGroupCurrentMemberAssignmentValue: 0, 0, Some(0);
    ConsumerGroupRegularExpressionValue: 0, 0, Some(0);
}

layout! {
    struct OffsetCommitKey {
        group: Str,
        topic: Str,
        partition: i32,
    }

    struct OffsetCommitValue {
        offset: i64,
        leader_epoch: i32 [3..] = -1,
        metadata: Str,
        commit_timestamp: i64,
        expire_timestamp: i64 [1] = -1,
    } tagged {
        0 => topic_id: Uuid [4..],
    }

    struct GroupMetadataKey {
        group: Str,
    }

    struct GroupMetadataValue {
        protocol_type: Str,
        generation: i32,
        protocol: Option<Str>,
        leader: Option<Str>,
        current_state_timestamp: i64 [2..] = -1,
        members: Vec<MemberMetadata>,
    }

    struct MemberMetadata {
        member_id: Str,
        group_instance_id: Option<Str> [3..],
        client_id: Str,
        client_host: Str,
        rebalance_timeout: i32 [1..] = -1,
        session_timeout: i32,
        subscription: Bytes,
        assignment: Bytes,
    }

    struct ConsumerGroupMetadataKey {
        group_id: Str,
    }

    struct ConsumerGroupMetadataValue {
        epoch: i32,
    } tagged {
        0 => metadata_hash: i64 [0..],
    }

    struct ConsumerGroupMemberMetadataKey {
        group_id: Str,
        member_id: Str,
    }

    struct ConsumerGroupMemberMetadataValue {
        instance_id: Option<Str>,
        rack_id: Option<Str>,
        client_id: Str,
        client_host: Str,
        subscribed_topic_names: Vec<Str>,
        subscribed_topic_regex: Option<Str>,
        rebalance_timeout_ms: i32 = -1,
        server_assignor: Option<Str>,
    } tagged {
        0 => classic_member_metadata: IfClassic [0..] = IfClassic(Some(Default::default())),
    }

    struct ClassicMemberMetadata {
        session_timeout_ms: i32,
        supported_protocols: Vec<JoinGroupRequestProtocol>,
    }

    struct ConsumerGroupTargetAssignmentMetadataKey {
        group_id: Str,
    }

    struct ConsumerGroupTargetAssignmentMetadataValue {
        assignment_epoch: i32,
    }

    struct ConsumerGroupTargetAssignmentMemberKey {
        group_id: Str,
        member_id: Str,
    }

    struct ConsumerGroupTargetAssignmentMemberValue {
        topic_partitions: Vec<TopicPartitions>,
    }

    struct ConsumerGroupCurrentMemberAssignmentKey {
        group_id: Str,
        member_id: Str,
    }

    struct ConsumerGroupCurrentMemberAssignmentValue {
        member_epoch: i32,
        previous_member_epoch: i32,
        state: i8,
        assigned_partitions: Vec<TopicPartitions>,
        partitions_pending_revocation: Vec<TopicPartitions>,
    }

    struct ConsumerGroupRegularExpressionKey {
        group_id: Str,
        regular_expression: Str,
    }

    struct ConsumerGroupRegularExpressionValue {
        topics: Vec<Str>,
        version: i64,
        timestamp: i64,
    }
}

/// A nullable struct in a tagged field, where null is spelled 0 rather than -1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IfClassic(pub Option<ClassicMemberMetadata>);

impl Wire for IfClassic {
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        bool::read(reader)?.then(|| Wire::read(reader)).transpose().map(Self)
    }

    fn write(&self, out: &mut Encoder, format: Format) {
        self.0.is_some().write(out, format);
        self.0.iter().for_each(|metadata| metadata.write(out, format));
    }
}
