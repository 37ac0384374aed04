//! Takes requests to the coordinator of their id, and waits there for what they need.

use std::{rc::Rc, time::Duration};

use corelane_protocol::{
    ErrorCode, Str,
    messages::add_partitions_to_txn::{
        AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
        AddPartitionsToTxnTransaction,
    },
};

use super::{
    Producer, Protocol, Transactions,
    transaction::{Denial, Partitions, each_partition},
};
use crate::{
    coordinator::{Coordinator, Step, find_route, visit},
    shard::Shard,
};

/// Versions from before PRODUCER_FENCED get the code that they know.
pub(crate) fn fenced_code(code: ErrorCode, knows_fenced: bool) -> ErrorCode {
    match code {
        ErrorCode::PRODUCER_FENCED if !knows_fenced => ErrorCode::INVALID_PRODUCER_EPOCH,
        code => code,
    }
}

pub(crate) async fn init_producer(
    shard: &Rc<Shard>,
    id: Str,
    claimed: Option<Producer>,
    timeout_ms: i32,
) -> Result<Producer, ErrorCode> {
    if !id.is_empty() && !(1..=shard.node.config.transaction_max_timeout_ms).contains(&timeout_ms) {
        return Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT);
    }
    let asked = ask(shard, id, move |machine, id, unused_id, step| {
        machine.init(id, claimed, timeout_ms, unused_id, step)
    });
    asked.await.inspect_err(|code| {
        if *code == ErrorCode::POLICY_VIOLATION {
            tracing::warn!(
                "refusing a new transactional id; raise transaction.state.max.bytes, \
                 or lower transactional.id.expiration.ms"
            );
        }
    })
}

/// Returns once the outcome is committed. The markers follow.
pub(crate) async fn end_transaction(
    shard: &Rc<Shard>,
    id: Str,
    producer: Producer,
    commits: bool,
    protocol: Protocol,
) -> Result<Producer, ErrorCode> {
    ask(shard, id, move |machine, id, unused_id, step| {
        machine.end(id, producer, commits, protocol, unused_id, step)
    })
    .await
}

/// Adds all of the partitions or none, or only verifies that each was added.
pub(crate) async fn add_partitions(
    shard: &Rc<Shard>,
    request: AddPartitionsToTxnTransaction,
    protocol: Protocol,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let mut wanted = Partitions::new();
    for topic in request.topics {
        wanted.entry(topic.name).or_default().extend(topic.partitions);
    }
    wanted.retain(|_, indexes| !indexes.is_empty());
    let image = shard.with_view(|view| view.image.clone());
    let exists = |topic: &str, index| {
        image.topic_named(topic).is_some_and(|topic| topic.partition(index).is_some())
    };
    if !each_partition(&wanted).all(|(topic, index)| exists(topic, index)) {
        return results(&wanted, |topic, index| match exists(topic, index) {
            true => ErrorCode::OPERATION_NOT_ATTEMPTED,
            false => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        });
    }
    let producer = Producer { id: request.producer_id, epoch: request.producer_epoch };
    let (added, verify_only) = (wanted.clone(), request.verify_only);
    let asked = ask(shard, request.transactional_id, move |machine, id, _, step| {
        if !verify_only {
            machine.add(id, producer, &added, protocol, step)?;
        }
        let transaction = machine.verify(id, producer)?;
        Ok(results(&added, |topic, index| match transaction.contains(topic, index) {
            true => ErrorCode::NONE,
            false => ErrorCode::TRANSACTION_ABORTABLE,
        }))
    });
    asked.await.unwrap_or_else(|code| results(&wanted, |_, _| code))
}

fn results(
    partitions: &Partitions,
    code: impl Fn(&str, i32) -> ErrorCode,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let topics = partitions.iter().map(|(name, indexes)| {
        let results = indexes.iter().map(|&partition_index| AddPartitionsToTxnPartitionResult {
            partition_index,
            partition_error_code: code(name, partition_index),
        });
        AddPartitionsToTxnTopicResult {
            name: name.clone(),
            results_by_partition: results.collect(),
        }
    });
    topics.collect()
}

/// A request that follows hard on the last transaction waits here for its markers. That takes far
/// less time than a client's backoff after CONCURRENT_TRANSACTIONS.
async fn ask<R, Decide>(shard: &Rc<Shard>, id: Str, decide: Decide) -> Result<R, ErrorCode>
where
    R: Send + 'static,
    Decide: Fn(&mut Transactions, &str, Option<i64>, &mut Step<'_, Transactions>) -> Result<R, Denial>
        + Send
        + 'static,
{
    if id.is_empty() {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    let route = find_route::<Transactions>(shard, &id)?;
    visit(shard, route, |coordinator: Rc<Coordinator<Transactions>>| async move {
        let (shard, mut unused_id) = (coordinator.shard(), None);
        let patience = Duration::from_millis(shard.node.config.transaction_ending_wait_ms as u64);
        let deadline = shard.io.now() + patience;
        let result = loop {
            match coordinator.decide(|machine, step| decide(machine, &id, unused_id, step))? {
                Ok(granted) => break Ok(granted),
                Err(Denial::Refused(code)) => break Err(code),
                Err(Denial::NeedsProducerId) => {
                    let taken = shard.next_producer_id().await;
                    unused_id = Some(taken.map_err(|_| ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)?);
                }
                Err(Denial::StillEnding) => {
                    if !shard.txn.waiting_for_endings.wait(&shard.io, &id, deadline).await {
                        return Err(ErrorCode::CONCURRENT_TRANSACTIONS);
                    }
                }
            }
        };
        coordinator.committed().await.and(result)
    })
    .await
}
