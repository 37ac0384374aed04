//! ListOffsets: a partition's ends, and the offset for a point in time.

use corelane_protocol::{
    ErrorCode,
    messages::list_offsets::{
        ListOffsetsPartitionResponse, ListOffsetsRequest, ListOffsetsResponse,
        ListOffsetsTopicResponse,
    },
};
use corelane_storage::TimedOffset;
use rustc_hash::FxHashMap;

use super::{
    Call,
    routing::{is_read_committed, optional_epoch},
};
use crate::{
    partition::{OffsetQuery, QueryTarget},
    security::{Operation, Resource},
};

const FIRST_WITH_OFFSET_NOT_AVAILABLE: i16 = 5;

pub(super) async fn handle(call: &Call<'_>, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let asked = || {
        request.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(move |partition| (&topic.name, partition))
        })
    };
    let mut mentions = FxHashMap::<_, usize>::default();
    asked().for_each(|(topic, partition)| {
        *mentions.entry((topic, partition.partition_index)).or_default() += 1
    });
    let queries: Vec<_> = call.shard.with_view(|view| {
        let checked = request.topics.iter().flat_map(|topic| {
            let allowed = call.check(Operation::Describe, Resource::Topic(&topic.name));
            topic.partitions.iter().map(move |partition| (allowed, &topic.name, partition))
        });
        let queries = checked.map(|(allowed, topic, partition)| {
            allowed?;
            if mentions[&(topic, partition.partition_index)] > 1 {
                return Err(ErrorCode::INVALID_REQUEST);
            }
            let target =
                target(partition.timestamp, call.version).ok_or(ErrorCode::UNSUPPORTED_VERSION)?;
            let route = view.topic_named(topic)?.route(partition.partition_index)?;
            Ok((
                route,
                OffsetQuery {
                    target,
                    leader_epoch: optional_epoch(partition.current_leader_epoch),
                    is_read_committed: is_read_committed(request.isolation_level)?,
                },
            ))
        });
        queries.collect()
    });
    let answers = call.shard.scatter(queries, |shard, queries| async move {
        let mut answers = Vec::new();
        for (id, query) in queries {
            answers.push(async { shard.partition(id)?.find_offset(query).await }.await);
        }
        answers
    });
    let mut answers = answers.await.into_iter();
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut answers);
        let partitions = partitions
            .map(|(partition, answer)| describe(partition.partition_index, answer, call.version));
        ListOffsetsTopicResponse { name: topic.name.clone(), partitions: partitions.collect() }
    });
    ListOffsetsResponse { topics: topics.collect(), ..Default::default() }
}

/// Negative timestamps are codes, each known from some version on.
fn target(timestamp: i64, version: i16) -> Option<QueryTarget> {
    match (timestamp, version) {
        (0.., _) => Some(QueryTarget::AtOrAfter(timestamp)),
        (-1, _) => Some(QueryTarget::Latest),
        (-2, _) | (-4, 8..) => Some(QueryTarget::Earliest),
        (-3, 7..) => Some(QueryTarget::MaxTimestamp),
        (-5, 9..) => Some(QueryTarget::LatestTiered),
        _ => None,
    }
}

fn describe(
    partition_index: i32,
    answer: Result<Option<TimedOffset>, ErrorCode>,
    version: i16,
) -> ListOffsetsPartitionResponse {
    let blank = ListOffsetsPartitionResponse { partition_index, ..Default::default() };
    match answer {
        Ok(Some(found)) => ListOffsetsPartitionResponse {
            timestamp: found.timestamp,
            offset: found.offset.0,
            leader_epoch: found.leader_epoch.0,
            ..blank
        },
        Ok(None) => blank,
        Err(ErrorCode::OFFSET_NOT_AVAILABLE) if version < FIRST_WITH_OFFSET_NOT_AVAILABLE => {
            ListOffsetsPartitionResponse { error_code: ErrorCode::LEADER_NOT_AVAILABLE, ..blank }
        }
        Err(error_code) => ListOffsetsPartitionResponse { error_code, ..blank },
    }
}
