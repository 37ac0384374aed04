//! AddPartitionsToTxn: from clients up to version 3, and from partition leaders after that.

use corelane_protocol::{
    ErrorCode,
    messages::add_partitions_to_txn::{
        AddPartitionsToTxnPartitionResult, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
        AddPartitionsToTxnResult, AddPartitionsToTxnTopic, AddPartitionsToTxnTopicResult,
        AddPartitionsToTxnTransaction,
    },
};
use corelane_quorum::topic_name;

use super::Call;
use crate::{
    security::{Operation, Resource},
    txn::{self, Protocol},
};

const FIRST_WITH_FENCED: i16 = 2;
const FIRST_FOR_BROKERS: i16 = 4;

pub(super) async fn handle(
    call: &Call<'_>,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    let mut response = AddPartitionsToTxnResponse::default();
    if call.version < FIRST_FOR_BROKERS {
        response.results_by_topic_v3_and_below = add_for_client(call, request).await;
        return response;
    }
    if let Err(error_code) = call.check(Operation::ClusterAction, Resource::Cluster) {
        return AddPartitionsToTxnResponse { error_code, ..response };
    }
    for transaction in request.transactions {
        response.results_by_transaction.push(AddPartitionsToTxnResult {
            transactional_id: transaction.transactional_id.clone(),
            topic_results: txn::add_partitions(call.shard, transaction, Protocol::Version2).await,
        });
    }
    response
}

async fn add_for_client(
    call: &Call<'_>,
    request: AddPartitionsToTxnRequest,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let topics = request.v3_and_below_topics;
    let id = Resource::TransactionalId(&request.v3_and_below_transactional_id);
    if let Err(code) = call.check(Operation::Write, id) {
        return topics.into_iter().map(|topic| refuse(topic, |_| code)).collect();
    }
    let allowed: Vec<_> = topics.iter().map(|topic| may_write(call, &topic.name)).collect();
    if allowed.contains(&false) {
        let image = call.image();
        let refused = topics.into_iter().zip(allowed).map(|(topic, is_allowed)| {
            let known = image.topic_named(&topic.name);
            refuse(topic, |index| match known.and_then(|known| known.partition(index)) {
                _ if !is_allowed => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
                Some(_) => ErrorCode::OPERATION_NOT_ATTEMPTED,
                None => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            })
        });
        return refused.collect();
    }
    let transaction = AddPartitionsToTxnTransaction {
        transactional_id: request.v3_and_below_transactional_id,
        producer_id: request.v3_and_below_producer_id,
        producer_epoch: request.v3_and_below_producer_epoch,
        verify_only: false,
        topics,
    };
    let mut results = txn::add_partitions(call.shard, transaction, Protocol::Old).await;
    for result in results.iter_mut().flat_map(|topic| &mut topic.results_by_partition) {
        result.partition_error_code =
            txn::fenced_code(result.partition_error_code, call.version >= FIRST_WITH_FENCED);
    }
    results
}

/// Nobody adds an internal topic to a transaction by name.
fn may_write(call: &Call<'_>, topic: &str) -> bool {
    !topic_name::is_internal(topic) && call.may(Operation::Write, Resource::Topic(topic))
}

fn refuse(
    topic: AddPartitionsToTxnTopic,
    code_for: impl Fn(i32) -> ErrorCode,
) -> AddPartitionsToTxnTopicResult {
    let results = topic.partitions.into_iter().map(|partition_index| {
        let partition_error_code = code_for(partition_index);
        AddPartitionsToTxnPartitionResult { partition_index, partition_error_code }
    });
    AddPartitionsToTxnTopicResult { name: topic.name, results_by_partition: results.collect() }
}
