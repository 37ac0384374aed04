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
use crate::txn::{self, Protocol};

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
    if topics.iter().any(is_internal) {
        return topics.into_iter().map(refuse_beside_internal).collect();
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

fn is_internal(topic: &AddPartitionsToTxnTopic) -> bool {
    topic_name::is_internal(&topic.name)
}

fn refuse_beside_internal(topic: AddPartitionsToTxnTopic) -> AddPartitionsToTxnTopicResult {
    let partition_error_code = match is_internal(&topic) {
        true => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
        false => ErrorCode::OPERATION_NOT_ATTEMPTED,
    };
    let results = topic.partitions.into_iter().map(|partition_index| {
        AddPartitionsToTxnPartitionResult { partition_index, partition_error_code }
    });
    AddPartitionsToTxnTopicResult { name: topic.name, results_by_partition: results.collect() }
}
