//! OffsetCommit. The reply waits until the offsets are replicated.

use corelane_protocol::{ErrorCode, messages::offset_commit::*};

use super::{Call, groups::ask};
use crate::group::{Commit, Identity, NewOffset};

const FIRST_WITH_MEMBER_EPOCHS: i16 = 9;

pub(super) async fn handle(call: &Call<'_>, request: OffsetCommitRequest) -> OffsetCommitResponse {
    let mut offsets = Vec::new();
    let topics = request.topics.into_iter().map(|topic| check_topic(call, topic, &mut offsets));
    let mut response = OffsetCommitResponse { topics: topics.collect(), ..Default::default() };
    let route = call.route_to_group(&request.group_id);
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
            .filter(|partition| partition.error_code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
            .for_each(|partition| partition.error_code = code);
    }
    response
}

/// Adds the offsets that are in order to `accepted`.
pub(super) fn check_topic(
    call: &Call<'_>,
    topic: OffsetCommitRequestTopic,
    accepted: &mut Vec<NewOffset>,
) -> OffsetCommitResponseTopic {
    let (topic_id, size) = call.shard.with_view(|view| {
        let known = view.topic_named(&topic.name);
        known.map(|known| (known.topic.id, known.homes.len() as i32)).unwrap_or_default()
    });
    let partitions = topic.partitions.into_iter().map(|given| {
        let metadata = given.committed_metadata.unwrap_or_default();
        // Kafka counts UTF-16 units, of which there are never more than bytes.
        let limit = call.config.offset_metadata_max_bytes;
        let error_code = if !(0..size).contains(&given.partition_index) {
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
