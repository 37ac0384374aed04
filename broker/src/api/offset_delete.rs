//! OffsetDelete: removes the offsets of topics that the group no longer reads.

use corelane_protocol::{ErrorCode, messages::offset_delete::*};

use super::{Call, groups::ask};
use crate::security::{Operation, Resource};

pub(super) async fn handle(call: &Call<'_>, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    let route = match call.route_to_named_group(Operation::Delete, &request.group_id) {
        Ok(route) => route,
        Err(error_code) => return OffsetDeleteResponse { error_code, ..Default::default() },
    };
    let image = call.image();
    let topics = request.topics.into_iter().map(|topic| {
        let is_allowed = call.may(Operation::Read, Resource::Topic(&topic.name));
        let known = image.topic_named(&topic.name);
        let partitions = topic.partitions.iter().map(|wanted| OffsetDeleteResponsePartition {
            partition_index: wanted.partition_index,
            error_code: match known.and_then(|known| known.partition(wanted.partition_index)) {
                _ if !is_allowed => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
                Some(_) => ErrorCode::NONE,
                None => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            },
        });
        OffsetDeleteResponseTopic { partitions: partitions.collect(), name: topic.name }
    });
    let (mut topics, id) = (topics.collect::<Vec<_>>(), request.group_id);
    let deleted = ask(call, Ok(route), move |groups, step| {
        groups.delete_offsets(&id, &mut topics, step).map(|()| topics)
    });
    match deleted.await {
        Ok(topics) => OffsetDeleteResponse { topics, ..Default::default() },
        Err(error_code) => OffsetDeleteResponse { error_code, ..Default::default() },
    }
}
