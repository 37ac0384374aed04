//! DescribeTransactions.

use std::collections::BTreeSet;

use corelane_protocol::{
    ErrorCode, Str,
    messages::describe_transactions::{
        DescribeTransactionsRequest, DescribeTransactionsResponse, TopicData, TransactionState,
    },
};

use super::Call;
use crate::{
    coordinator::{ask, find_route},
    security::{Operation, Resource},
    txn::Transactions,
};

pub(super) async fn handle(
    call: &Call<'_>,
    request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    let (mut response, mut seen) = (DescribeTransactionsResponse::default(), BTreeSet::new());
    // Repeats are answered once, or a small request could ask for a reply of any size.
    for id in request.transactional_ids.into_iter().filter(|id| seen.insert(id.clone())) {
        let state = describe(call, id.clone()).await;
        let state = state
            .unwrap_or_else(|error_code| TransactionState { error_code, ..Default::default() });
        response.transaction_states.push(TransactionState { transactional_id: id, ..state });
    }
    response
}

async fn describe(call: &Call<'_>, id: Str) -> Result<TransactionState, ErrorCode> {
    call.check(Operation::Describe, Resource::TransactionalId(&id))?;
    if id.is_empty() {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    let route = find_route::<Transactions>(call.shard, &id)?;
    let found =
        ask(call.shard, route, move |machine: &mut Transactions, _| machine.get(&id).cloned());
    let transaction = found.await?.ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND)?;
    let topics = transaction.partitions.into_iter().filter(|(topic, _)| {
        call.access().may_quietly(Operation::Describe, Resource::Topic(topic))
    });
    let topics =
        topics.map(|(topic, indexes)| TopicData { topic, partitions: Vec::from_iter(indexes) });
    Ok(TransactionState {
        transaction_state: transaction.phase.name().into(),
        transaction_timeout_ms: transaction.timeout_ms,
        transaction_start_time_ms: transaction.started_ms,
        producer_id: transaction.producer.id,
        producer_epoch: transaction.producer.epoch,
        topics: topics.collect(),
        ..Default::default()
    })
}
