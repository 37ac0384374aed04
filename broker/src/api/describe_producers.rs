//! DescribeProducers.

use std::collections::{BTreeMap, BTreeSet};

use corelane_protocol::{
    ErrorCode, Str,
    messages::describe_producers::{
        DescribeProducersRequest, DescribeProducersResponse, PartitionResponse, ProducerState,
        TopicResponse,
    },
};
use corelane_quorum::topic_name;
use corelane_storage::ProducerSummary;

use super::Call;
use crate::security::{Operation, Resource};

pub(super) async fn handle(
    call: &Call<'_>,
    request: DescribeProducersRequest,
) -> DescribeProducersResponse {
    // Repeats are answered once, or a small request could ask for a reply of any size.
    let mut wanted = BTreeMap::<Str, BTreeSet<i32>>::new();
    for topic in request.topics {
        wanted.entry(topic.name).or_default().extend(topic.partition_indexes);
    }
    let queries: Vec<_> = call.shard.with_view(|view| {
        let topics = wanted.iter().flat_map(|(name, indexes)| {
            let known = topic_name::check(name)
                .map_err(|_| ErrorCode::INVALID_TOPIC_EXCEPTION)
                .and_then(|()| call.check(Operation::Read, Resource::Topic(name)))
                .and_then(|()| view.topic_named(name));
            indexes.iter().map(move |index| Ok((known?.route(*index)?, ())))
        });
        topics.collect()
    });
    let found = call.shard.scatter(queries, |shard, queries| async move {
        queries.into_iter().map(|(id, ())| shard.partition(id)?.producers()).collect()
    });
    let mut found = found.await.into_iter();
    let topics = wanted.into_iter().map(|(name, indexes)| {
        let partitions =
            indexes.into_iter().zip(&mut found).map(|(partition_index, found)| PartitionResponse {
                partition_index,
                error_code: found.as_ref().err().copied().unwrap_or(ErrorCode::NONE),
                error_message: None,
                active_producers: found.into_iter().flatten().map(describe).collect(),
            });
        TopicResponse { name, partitions: partitions.collect() }
    });
    DescribeProducersResponse { topics: topics.collect(), ..Default::default() }
}

fn describe(producer: ProducerSummary) -> ProducerState {
    ProducerState {
        producer_id: producer.id,
        producer_epoch: producer.epoch.into(),
        last_sequence: producer.last_sequence.unwrap_or(-1),
        last_timestamp: producer.last_timestamp,
        coordinator_epoch: producer.coordinator_epoch,
        current_txn_start_offset: producer.open_since.map_or(-1, |offset| offset.0),
    }
}
