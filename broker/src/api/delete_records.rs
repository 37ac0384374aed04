//! DeleteRecords: raises the log start offset of partitions.

use std::{collections::BTreeMap, time::Duration};

use corelane_protocol::{
    ErrorCode, Offset, Str,
    messages::delete_records::{
        DeleteRecordsPartitionResult, DeleteRecordsRequest, DeleteRecordsResponse,
        DeleteRecordsTopicResult,
    },
};
use corelane_quorum::topic_name;
use futures_util::future::join_all;

use super::Call;
use crate::security::{Operation, Resource};

/// Stands for the high watermark.
const ALL_COMMITTED: i64 = -1;
/// The wait goes on after its client has left.
const MAX_WAIT_MS: i32 = 600_000;

pub(super) async fn handle(
    call: &Call<'_>,
    request: DeleteRecordsRequest,
) -> DeleteRecordsResponse {
    let deadline =
        call.io.now() + Duration::from_millis(request.timeout_ms.clamp(0, MAX_WAIT_MS) as u64);
    // As in Kafka, the last mention of a partition counts.
    let mut wanted = BTreeMap::<Str, BTreeMap<i32, i64>>::new();
    for topic in request.topics {
        let offsets = topic.partitions.iter().map(|it| (it.partition_index, it.offset));
        wanted.entry(topic.name).or_default().extend(offsets);
    }
    let queries: Vec<_> = call.shard.with_view(|view| {
        let topics = wanted.iter().flat_map(|(name, offsets)| {
            let allowed = call.check(Operation::Delete, Resource::Topic(name));
            let topic = allowed.and_then(|()| view.topic_named(name)).and_then(|topic| {
                match topic_name::is_internal(name) {
                    true => Err(ErrorCode::INVALID_TOPIC_EXCEPTION),
                    false => Ok(topic),
                }
            });
            offsets.iter().map(move |(&index, &offset)| {
                Ok((topic?.route(index)?, (offset != ALL_COMMITTED).then_some(Offset(offset))))
            })
        });
        topics.collect()
    });
    let answers = call.shard.scatter(queries, move |shard, queries| async move {
        let deletions = queries.into_iter().map(|(id, offset)| {
            let partition = shard.partition(id);
            async move { partition?.delete_records(offset, deadline).await }
        });
        join_all(deletions).await
    });
    let mut answers = answers.await.into_iter();
    let topics = wanted.into_iter().map(|(name, offsets)| {
        let partitions = offsets.into_keys().zip(&mut answers).map(|(partition_index, answer)| {
            DeleteRecordsPartitionResult {
                partition_index,
                low_watermark: answer.map_or(-1, |offset| offset.0),
                error_code: answer.err().unwrap_or(ErrorCode::NONE),
            }
        });
        DeleteRecordsTopicResult { name, partitions: partitions.collect() }
    });
    DeleteRecordsResponse { topics: topics.collect(), ..Default::default() }
}
