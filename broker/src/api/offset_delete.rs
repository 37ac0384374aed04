//! OffsetDelete: removes the offsets of topics that the group no longer reads.

use corelane_protocol::{ErrorCode, messages::offset_delete::*};

use super::{Call, groups::ask};

pub(super) async fn handle(call: &Call<'_>, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    let image = call.image();
    let topics = request.topics.into_iter().map(|topic| {
        let known = image.topic_named(&topic.name);
        let partitions = topic.partitions.iter().map(|wanted| OffsetDeleteResponsePartition {
            partition_index: wanted.partition_index,
            error_code: match known.and_then(|known| known.partition(wanted.partition_index)) {
                Some(_) => ErrorCode::NONE,
                None => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            },
        });
        OffsetDeleteResponseTopic { partitions: partitions.collect(), name: topic.name }
    });
    let (mut topics, id) = (topics.collect::<Vec<_>>(), request.group_id);
    let deleted = ask(call, call.route_to_named_group(&id), move |groups, step| {
        groups.delete_offsets(&id, &mut topics, step).map(|()| topics)
    });
    match deleted.await {
        Ok(topics) => OffsetDeleteResponse { topics, ..Default::default() },
        Err(error_code) => OffsetDeleteResponse { error_code, ..Default::default() },
    }
}
