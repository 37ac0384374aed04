//! A produce's transactional batches, which wait until the coordinator knows their partitions.

use std::rc::Rc;

use corelane_protocol::{
    ErrorCode, Str,
    batch::{Batch, BatchHeader, Rejection},
    messages::produce::TopicProduceData,
};
use corelane_storage::PartitionId;

use super::{Rules, settle_later};
use crate::{
    partition::{Acks, Outcome, Outcomes, Pass, Receipts},
    security::{Access, Operation, Resource},
    shard::{ByCore, Route, Shard},
    txn::{self, Producer, Protocol, Writer},
};

const FIRST_WITH_ABORTABLE: i16 = 11;
const FIRST_WITH_IMPLICIT_ADDING: i16 = 12;

/// One transactional batch makes the whole request depend on the right to its id.
pub(super) fn authorize(
    access: Access<'_>,
    id: &str,
    topics: &[TopicProduceData],
) -> Result<(), ErrorCode> {
    let partitions = topics.iter().flat_map(|topic| &topic.partition_data);
    let mut records = partitions.filter_map(|partition| partition.records.as_deref());
    match records.any(|records| BatchHeader::parse(records).is_some_and(|it| it.is_transactional()))
    {
        true => access.check(Operation::Write, Resource::TransactionalId(id)),
        false => Ok(()),
    }
}

pub(crate) struct Held {
    writer: Writer,
    acks: Acks,
    receipts: Rc<Receipts>,
    /// Each with its place among the receipts.
    batches: Vec<(usize, Route, Batch)>,
}

impl Held {
    pub(super) fn new(
        transactional_id: Str,
        first: &BatchHeader,
        rules: &Rules,
        receipts: &Rc<Receipts>,
    ) -> Box<Self> {
        let writer = Writer {
            transactional_id,
            producer: Producer::of(first),
            protocol: Protocol::of(rules.version, FIRST_WITH_IMPLICIT_ADDING),
            knows_abortable: rules.version >= FIRST_WITH_ABORTABLE,
        };
        Box::new(Self {
            writer,
            acks: rules.acks(),
            receipts: receipts.clone(),
            batches: Vec::new(),
        })
    }

    pub(super) fn push(&mut self, route: Route, batch: Batch) {
        if Producer::of(&batch.header) == self.writer.producer {
            self.batches.push((self.receipts.push_pending(Outcome::unknown()), route, batch));
        } else {
            let why = "all transactional batches of a request must have one producer id and epoch";
            let rejection = Rejection::new(ErrorCode::INVALID_PRODUCER_ID_MAPPING, why);
            self.receipts.push(Outcome::refused(rejection));
        }
    }

    /// Ends once each batch is refused, or has its turn for stage one.
    pub(crate) async fn release(self: Box<Self>, shard: &Rc<Shard>) {
        let writes =
            self.batches.iter().map(|(_, route, batch)| (*route, batch.header.base_sequence));
        let passes = txn::admit(shard, &self.writer, &writes.collect::<Vec<_>>()).await;
        // A partition may have changed cores meanwhile, or be about to.
        shard.await_moves(self.batches.iter().map(|(_, route, _)| route.partition)).await;
        let mut by_core = ByCore::new();
        for ((place, route, batch), pass) in self.batches.into_iter().zip(passes) {
            let route = shard.route_to(route.partition);
            match pass {
                Ok(pass) => by_core.push(route.core, (place, (route.partition, batch, pass))),
                Err(code) => {
                    self.receipts
                        .settle(place, Outcome::refused(explain(code, self.writer.protocol)));
                }
            }
        }
        for (core, group) in by_core.into_groups() {
            let (places, batches) = group.into_iter().unzip();
            let (acks, receipts) = (self.acks, self.receipts.clone());
            if core == shard.core {
                let outcomes = append_all(shard, batches, acks);
                settle_later(shard, places, async { Some(outcomes.await) }, receipts);
            } else {
                let there = move |owner: Rc<Shard>| append_all(&owner, batches, acks);
                settle_later(shard, places, shard.node.cores.ask(&shard.io, core, there), receipts);
            }
        }
    }
}

fn append_all(
    owner: &Shard,
    batches: Vec<(PartitionId, Batch, Option<Pass>)>,
    acks: Acks,
) -> impl Future<Output = Outcomes> + use<> {
    let (receipts, now_ms) = (Receipts::new(batches.len(), None), owner.io.wall_ms());
    for (id, batch, pass) in batches {
        match owner.partition(id) {
            Ok(partition) => partition.append_transactional(batch, pass, acks, &receipts, now_ms),
            Err(code) => receipts.push(Outcome::refused(code)),
        }
    }
    receipts.close();
    async move {
        receipts.done().await;
        receipts.take()
    }
}

/// As in Kafka, producers hear NOT_ENOUGH_REPLICAS where they should retry, since all of them do.
fn explain(code: ErrorCode, protocol: Protocol) -> Rejection {
    match code {
        ErrorCode::CONCURRENT_TRANSACTIONS if protocol == Protocol::Version2 => code.into(),
        ErrorCode::CONCURRENT_TRANSACTIONS | ErrorCode::COORDINATOR_NOT_AVAILABLE => {
            let why =
                format!("the transaction's coordinator cannot confirm this write now: {code}");
            Rejection::new(ErrorCode::NOT_ENOUGH_REPLICAS, why)
        }
        ErrorCode::INVALID_TXN_STATE | ErrorCode::TRANSACTION_ABORTABLE => Rejection::new(
            code,
            "this partition is not part of an open transaction of this producer",
        ),
        code => code.into(),
    }
}
