//! OffsetCommit. The reply waits until the offsets are replicated.

use corelane_protocol::{ErrorCode, messages::offset_commit::*};

use super::{Call, groups::ask};
use crate::{
    group::{Commit, Identity, NewOffset},
    security::{Operation, Resource},
};

const FIRST_WITH_MEMBER_EPOCHS: i16 = 9;

pub(super) async fn handle(call: &Call<'_>, request: OffsetCommitRequest) -> OffsetCommitResponse {
    let mut offsets = Vec::new();
    let route = call.route_to_group(Operation::Read, &request.group_id);
    let admitted = route.map(drop).or_else(only_denial);
    let topics =
        request.topics.into_iter().map(|topic| check_topic(call, admitted, topic, &mut offsets));
    let mut response = OffsetCommitResponse { topics: topics.collect(), ..Default::default() };
    if is_all_final(&response.topics) {
        return response;
    }
    let commit = Commit {
        group: request.group_id,
        member: Identity {
            member_id: request.member_id,
            instance_id: request.group_instance_id,
            generation: request.generation_id_or_member_epoch,
        },
        knows_member_epochs: call.version >= FIRST_WITH_MEMBER_EPOCHS,
        retention_ms: Some(request.retention_time_ms).filter(|ms| *ms != -1),
        offsets,
    };
    if let Err(code) = ask(call, route, |groups, step| groups.commit(commit, step)).await {
        let partitions = response.topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        partitions
            .filter(|partition| !is_final(partition.error_code))
            .for_each(|partition| partition.error_code = code);
    }
    response
}

pub(super) fn only_denial(code: ErrorCode) -> Result<(), ErrorCode> {
    if code == ErrorCode::GROUP_AUTHORIZATION_FAILED { Err(code) } else { Ok(()) }
}

/// Whether a partition keeps this code, whatever the coordinator says of the others.
pub(super) fn is_final(code: ErrorCode) -> bool {
    code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION || code == ErrorCode::TOPIC_AUTHORIZATION_FAILED
}

/// Such a request never reaches the coordinator, so it renews no session and opens no transaction.
pub(super) fn is_all_final(topics: &[OffsetCommitResponseTopic]) -> bool {
    topics.iter().flat_map(|topic| &topic.partitions).all(|it| is_final(it.error_code))
}

/// Adds the offsets that are in order to `accepted`. `admitted` holds a denial of the whole request.
pub(super) fn check_topic(
    call: &Call<'_>,
    admitted: Result<(), ErrorCode>,
    topic: OffsetCommitRequestTopic,
    accepted: &mut Vec<NewOffset>,
) -> OffsetCommitResponseTopic {
    let allowed = admitted.and_then(|()| call.check(Operation::Read, Resource::Topic(&topic.name)));
    let (topic_id, size) = call.shard.with_view(|view| {
        let known = view.topic_named(&topic.name);
        known.map(|known| (known.topic.id, known.homes.len() as i32)).unwrap_or_default()
    });
    let partitions = topic.partitions.into_iter().map(|given| {
        let metadata = given.committed_metadata.unwrap_or_default();
        // Kafka counts UTF-16 units, of which there are never more than bytes.
        let limit = call.config.offset_metadata_max_bytes;
        let error_code = if let Err(denial) = allowed {
            denial
        } else if !(0..size).contains(&given.partition_index) {
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
        } else if metadata.len() > limit && metadata.encode_utf16().count() > limit {
            ErrorCode::OFFSET_METADATA_TOO_LARGE
        } else {
            accepted.push(NewOffset {
                topic: topic.name.clone(),
                topic_id,
                partition: given.partition_index,
                offset: given.committed_offset,
                leader_epoch: given.committed_leader_epoch.max(-1),
                metadata,
            });
            ErrorCode::NONE
        };
        OffsetCommitResponsePartition { partition_index: given.partition_index, error_code }
    });
    let partitions = partitions.collect();
    OffsetCommitResponseTopic { name: topic.name, partitions, ..Default::default() }
}
