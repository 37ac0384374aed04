//! Lets a write open a transaction on a partition only if the coordinator will send its marker.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use corelane_protocol::{
    ErrorCode, LeaderEpoch, Str,
    messages::add_partitions_to_txn::{
        AddPartitionsToTxnRequest, AddPartitionsToTxnTopic, AddPartitionsToTxnTopicResult,
        AddPartitionsToTxnTransaction,
    },
};

use super::{Producer, Protocol, TOPIC, add_partitions};
use crate::{
    coordinator::partition_for,
    partition::Pass,
    shard::{Route, Shard},
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Who sends a request with transactional batches.
pub(crate) struct Writer {
    pub(crate) transactional_id: Str,
    pub(crate) producer: Producer,
    pub(crate) protocol: Protocol,
    /// Whether its version has TRANSACTION_ABORTABLE.
    pub(crate) knows_abortable: bool,
}

/// Takes each write's partition and first sequence. Gives what its partition will want to see:
/// a pass, or nothing where the transaction is open already.
///
/// COORDINATOR_NOT_AVAILABLE and CONCURRENT_TRANSACTIONS mean that a retry may succeed.
pub(crate) async fn admit(
    shard: &Rc<Shard>,
    writer: &Writer,
    writes: &[(Route, i32)],
) -> Vec<Result<Option<Pass>, ErrorCode>> {
    let (producer, protocol) = (writer.producer, writer.protocol);
    let queries = writes.iter().map(|(route, sequence)| Ok((*route, *sequence)));
    let passes = shard.scatter(queries, move |shard, writes| async move {
        let issue = |(id, sequence)| shard.partition(id)?.issue_pass(producer, sequence, protocol);
        writes.into_iter().map(issue).collect()
    });
    let mut passes = passes.await;
    let is_checked = protocol == Protocol::Version2
        || shard.with_view(|view| view.config.transaction_partition_verification_enable);
    if !is_checked || !passes.iter().any(|pass| matches!(pass, Ok(Some(_)))) {
        return passes;
    }

    let image = shard.with_view(|view| view.image.clone());
    let name = |route: &Route| image.topic(route.partition.topic).map(|topic| &topic.name);
    let mut asked = BTreeMap::<&Str, Vec<i32>>::new();
    for ((route, _), pass) in writes.iter().zip(&passes) {
        if let (Some(name), Ok(Some(_))) = (name(route), pass) {
            asked.entry(name).or_default().push(route.partition.index);
        }
    }
    let topics = asked.into_iter();
    let topics =
        topics.map(|(name, partitions)| AddPartitionsToTxnTopic { name: name.clone(), partitions });
    let (coordinator_epoch, results) = ask_coordinator(shard, writer, topics.collect())
        .await
        .unwrap_or((LeaderEpoch(-1), Vec::new()));
    let mut codes = BTreeMap::new();
    for topic in &results {
        let results = topic.results_by_partition.iter();
        codes.extend(results.map(|r| ((&topic.name, r.partition_index), r.partition_error_code)));
    }
    for ((route, _), slot) in writes.iter().zip(&mut passes) {
        let Ok(Some(pass)) = slot else { continue };
        // A coordinator from before the producer's last marker does not know that it was deposed.
        let code = name(route)
            .and_then(|name| codes.get(&(name, route.partition.index)))
            .filter(|code| **code != ErrorCode::NONE || pass.trusts(coordinator_epoch));
        if code != Some(&ErrorCode::NONE) {
            *slot = Err(writer.refusal(code.copied()));
        }
    }
    passes
}

async fn ask_coordinator(
    shard: &Rc<Shard>,
    writer: &Writer,
    topics: Vec<AddPartitionsToTxnTopic>,
) -> Option<(LeaderEpoch, Vec<AddPartitionsToTxnTopicResult>)> {
    let (leader, epoch) = shard.with_view(|view| {
        let topic = view.image.topic_named(TOPIC)?;
        let state =
            topic.partition(partition_for(&writer.transactional_id, topic.partitions.len()))?;
        Some((state.leader?, state.leader_epoch))
    })?;
    let transaction = AddPartitionsToTxnTransaction {
        transactional_id: writer.transactional_id.clone(),
        producer_id: writer.producer.id,
        producer_epoch: writer.producer.epoch,
        verify_only: writer.protocol == Protocol::Old,
        topics,
    };
    if leader == shard.node.config.node_id {
        return Some((epoch, add_partitions(shard, transaction, Protocol::Version2).await));
    }
    let request =
        AddPartitionsToTxnRequest { transactions: vec![transaction], ..Default::default() };
    let mut response = shard.call_broker(leader, &request, REQUEST_TIMEOUT).await?;
    Some((epoch, response.results_by_transaction.pop()?.topic_results))
}

impl Writer {
    fn refusal(&self, from_coordinator: Option<ErrorCode>) -> ErrorCode {
        match from_coordinator {
            Some(ErrorCode::PRODUCER_FENCED) => ErrorCode::INVALID_PRODUCER_EPOCH,
            Some(ErrorCode::TRANSACTION_ABORTABLE) if !self.knows_abortable => {
                ErrorCode::INVALID_TXN_STATE
            }
            None
            | Some(
                ErrorCode::NOT_COORDINATOR
                | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
                | ErrorCode::OPERATION_NOT_ATTEMPTED,
            ) => ErrorCode::COORDINATOR_NOT_AVAILABLE,
            Some(code) => code,
        }
    }
}
