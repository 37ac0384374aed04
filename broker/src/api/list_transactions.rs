//! ListTransactions: the ids that this node coordinates, filtered.

use std::{collections::BTreeSet, sync::Arc};

use corelane_protocol::{
    ErrorCode, Str,
    messages::list_transactions::{
        ListTransactionsRequest, ListTransactionsResponse, TransactionState,
    },
};
use corelane_storage::Disk;

use super::Call;
use crate::{
    coordinator::ask_all,
    group::Pattern,
    security::{Operation, Resource},
    txn::{Phase, Transactions},
};

/// Kafka knows these names too, although no id is ever seen in them.
const FLEETING_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];
const MATCHES_PER_SLICE: usize = 256;

pub(super) async fn handle(
    call: &Call<'_>,
    request: ListTransactionsRequest,
) -> ListTransactionsResponse {
    let states = BTreeSet::from_iter(request.state_filters.iter().cloned());
    let is_known = |name: &Str| {
        let mut known = Phase::ALL.iter().map(|(_, name)| name).chain(&FLEETING_STATES);
        known.any(|known| name == known)
    };
    let unknown_state_filters = states.iter().filter(|name| !is_known(name)).cloned().collect();
    match list(call, request, states).await {
        Ok(transaction_states) => ListTransactionsResponse {
            unknown_state_filters,
            transaction_states,
            ..Default::default()
        },
        Err(error_code) => ListTransactionsResponse { error_code, ..Default::default() },
    }
}

async fn list(
    call: &Call<'_>,
    request: ListTransactionsRequest,
    states: BTreeSet<Str>,
) -> Result<Vec<TransactionState>, ErrorCode> {
    let pattern = request.transactional_id_pattern.filter(|pattern| !pattern.is_empty());
    let pattern = pattern.map(|pattern| Pattern::new(&pattern)).transpose();
    let pattern = pattern.map_err(|_| ErrorCode::INVALID_REGULAR_EXPRESSION)?;
    let filters = Arc::new((states, BTreeSet::from_iter(request.producer_id_filters)));
    let min_age_ms = request.duration_filter;
    let found = ask_all(call.shard, move |machine: &mut Transactions, step| {
        let (states, producers) = &*filters;
        let wanted = machine.iter().filter(|(_, transaction)| {
            (states.is_empty() || states.contains(transaction.phase.name()))
                && (producers.is_empty() || producers.contains(&transaction.producer.id))
                && (min_age_ms < 0 || step.wall_ms - transaction.started_ms > min_age_ms)
        });
        let listed = wanted.map(|(id, transaction)| TransactionState {
            transactional_id: id.clone(),
            producer_id: transaction.producer.id,
            transaction_state: Str::from_static(transaction.phase.name()),
        });
        listed.collect::<Vec<_>>()
    });
    let mut listed = Vec::new();
    for (place, state) in found.await?.into_iter().flatten().enumerate() {
        let id = &state.transactional_id;
        if call.access().may_quietly(Operation::Describe, Resource::TransactionalId(id))
            && pattern.as_ref().is_none_or(|pattern| pattern.matches(id))
        {
            listed.push(state);
        }
        if (place + 1) % MATCHES_PER_SLICE == 0 {
            call.io.pause().await;
        }
    }
    Ok(listed)
}
