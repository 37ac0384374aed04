//! A transactional producer whose every request a test can see, change and repeat.

use std::collections::BTreeMap;

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::*;

use crate::harness::*;

pub const INVALID_TXN_STATE: i16 = 48;
pub const INVALID_PRODUCER_ID_MAPPING: i16 = 49;
pub const INVALID_TRANSACTION_TIMEOUT: i16 = 50;
pub const TRANSACTION_COORDINATOR_FENCED: i16 = 52;
pub const OPERATION_NOT_ATTEMPTED: i16 = 55;
pub const UNSTABLE_OFFSET_COMMIT: i16 = 88;
pub const PRODUCER_FENCED: i16 = 90;
pub const TRANSACTIONAL_ID_NOT_FOUND: i16 = 105;
pub const TRANSACTION_ABORTABLE: i16 = 120;
/// The coordinator is loading, away or elsewhere, or the last transaction has yet to end.
const RETRIABLE: [i16; 5] = [14, 15, 16, 19, 51];

pub const GROUP: &str = "readers";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Old,
    Version2,
}

pub const PROTOCOLS: [Protocol; 2] = [Protocol::Old, Protocol::Version2];

/// Runs `test` on started nodes whose internal topics are small and whose timeouts are prompt.
pub fn with_transactions(test: impl Fn(&mut Node) + Sync) {
    on_own_nodes(|node| test(prepare(node).start()));
}

pub fn prepare(node: &mut Node) -> &mut Node {
    node.set("transaction.state.log.num.partitions", 3)
        .set("transaction.state.log.replication.factor", 1)
        .set("transaction.state.log.min.isr", 1)
        .set("transaction.abort.timed.out.transaction.cleanup.interval.ms", 50)
        .set("offsets.topic.num.partitions", 3)
        .set("offsets.topic.replication.factor", 1)
}

/// Repeats a request for as long as a client would.
#[track_caller]
pub fn patiently<T>(mut request: impl FnMut() -> (i16, T)) -> (i16, T) {
    let mut last = None;
    wait_until("the coordinator decides", || !RETRIABLE.contains(&last.insert(request()).0));
    last.unwrap()
}

pub struct Producer {
    pub client: Client,
    pub name: TransactionalId,
    pub id: i64,
    pub epoch: i16,
    pub protocol: Protocol,
    pub sequences: BTreeMap<(String, i32), i32>,
}

impl Producer {
    pub fn new(node: &Node, protocol: Protocol) -> Self {
        Self::named(node, &Topic::unknown().name, protocol, 60_000)
    }

    pub fn named(node: &Node, name: &str, protocol: Protocol, timeout_ms: i32) -> Self {
        let (mut client, name) = (node.client(), TransactionalId(text(name)));
        for (key_type, key) in [(0, text(GROUP)), (1, name.0.clone())] {
            let find = FindCoordinatorRequest::default().with_key_type(key_type).with_key(key);
            assert_eq!(patiently(|| (client.call(3, &find).error_code, ())).0, NONE);
        }
        let sequences = BTreeMap::new();
        let mut producer = Self { client, name, id: -1, epoch: -1, protocol, sequences };
        let request = producer.init_request().with_transaction_timeout_ms(timeout_ms);
        let (code, identity) = producer.init(5, &request);
        assert_eq!(code, NONE);
        (producer.id, producer.epoch) = identity;
        producer
    }

    /// The same producer as it is now, on a connection of its own.
    pub fn twin(&self, node: &Node) -> Self {
        let (name, sequences) = (self.name.clone(), self.sequences.clone());
        Self { client: node.client(), name, sequences, ..*self }
    }

    fn version(&self, old: i16, version_2: i16) -> i16 {
        if self.protocol == Protocol::Old { old } else { version_2 }
    }

    pub fn init_request(&self) -> InitProducerIdRequest {
        init_producer_id()
            .with_transactional_id(Some(self.name.clone()))
            .with_producer_id(ProducerId(self.id))
            .with_producer_epoch(self.epoch)
    }

    pub fn init(&mut self, version: i16, request: &InitProducerIdRequest) -> (i16, (i64, i16)) {
        patiently(|| {
            let reply = self.client.call(version, request);
            (reply.error_code, (reply.producer_id.0, reply.producer_epoch))
        })
    }

    /// The codes of the partitions, by index.
    pub fn add_as(&mut self, version: i16, topic: &Topic, partitions: &[i32]) -> Vec<i16> {
        let topic = AddPartitionsToTxnTopic::default()
            .with_name(topic.wire_name())
            .with_partitions(partitions.to_vec());
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.name.clone())
            .with_v3_and_below_producer_id(ProducerId(self.id))
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(vec![topic]);
        let (_, codes) = patiently(|| {
            let reply = self.client.call(version, &request);
            let mut results = only(reply.results_by_topic_v3_and_below).results_by_partition;
            results.sort_by_key(|result| result.partition_index);
            let codes: Vec<_> = results.iter().map(|result| result.partition_error_code).collect();
            (codes[0], codes)
        });
        codes
    }

    /// Counts its sequence as used.
    pub fn produce_request(&mut self, topic: &Topic, index: i32, value: &str) -> ProduceRequest {
        let sequence = self.sequences.entry((topic.name.clone(), index)).or_default();
        let batch = Batch::of([value]).sent_by(self.id, self.epoch, *sequence);
        *sequence += 1;
        let records = Batch { attributes: TRANSACTIONAL_BIT, ..batch }.encode();
        topic.produce([(index, records)]).with_transactional_id(Some(self.name.clone()))
    }

    pub fn produce_as(&mut self, version: i16, request: &ProduceRequest) -> (i16, i64) {
        patiently(|| {
            let result = only(produced(self.client.call(version, request)));
            (result.error_code, result.base_offset)
        })
    }

    #[track_caller]
    pub fn write(&mut self, topic: &Topic, index: i32, value: &str) -> i64 {
        if self.protocol == Protocol::Old {
            assert_eq!(self.add_as(3, topic, &[index]), [NONE]);
        }
        let request = self.produce_request(topic, index, value);
        let (code, offset) = self.produce_as(self.version(11, 12), &request);
        assert_eq!(code, NONE);
        offset
    }

    pub fn add_offsets_as(&mut self, version: i16) -> i16 {
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(self.name.clone())
            .with_producer_id(ProducerId(self.id))
            .with_producer_epoch(self.epoch)
            .with_group_id(GroupId(text(GROUP)));
        patiently(|| (self.client.call(version, &request).error_code, ())).0
    }

    pub fn offset_request(&self, topic: &Topic, offset: i64) -> TxnOffsetCommitRequest {
        let partition = TxnOffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_name(topic.wire_name())
            .with_partitions(vec![partition]);
        TxnOffsetCommitRequest::default()
            .with_transactional_id(self.name.clone())
            .with_producer_id(ProducerId(self.id))
            .with_producer_epoch(self.epoch)
            .with_group_id(GroupId(text(GROUP)))
            .with_topics(vec![topic])
    }

    pub fn commit_offset_as(&mut self, version: i16, request: &TxnOffsetCommitRequest) -> i16 {
        let mut code =
            || only(only(self.client.call(version, request).topics).partitions).error_code;
        patiently(|| (code(), ())).0
    }

    /// Stores the group's offset for partition 0.
    #[track_caller]
    pub fn commit_offset(&mut self, topic: &Topic, offset: i64) {
        if self.protocol == Protocol::Old {
            assert_eq!(self.add_offsets_as(4), NONE);
        }
        let request = self.offset_request(topic, offset);
        assert_eq!(self.commit_offset_as(self.version(4, 5), &request), NONE);
    }

    /// Gives the id and epoch to go on with, but does not take them.
    pub fn end_as(&mut self, version: i16, commits: bool) -> (i16, (i64, i16)) {
        let request = EndTxnRequest::default()
            .with_transactional_id(self.name.clone())
            .with_producer_id(ProducerId(self.id))
            .with_producer_epoch(self.epoch)
            .with_committed(commits);
        patiently(|| {
            let reply = self.client.call(version, &request);
            (reply.error_code, (reply.producer_id.0, reply.producer_epoch))
        })
    }

    #[track_caller]
    pub fn end(&mut self, commits: bool) {
        let (code, next) = self.end_as(self.version(4, 5), commits);
        assert_eq!(code, NONE);
        if self.protocol == Protocol::Version2 {
            (self.id, self.epoch) = next;
            self.sequences.clear();
        }
    }

    pub fn describe(&mut self) -> TransactionState {
        let request =
            DescribeTransactionsRequest::default().with_transactional_ids(vec![self.name.clone()]);
        let described = patiently(|| {
            let state = only(self.client.call(0, &request).transaction_states);
            (state.error_code, state)
        });
        described.1
    }

    #[track_caller]
    pub fn await_state(&mut self, state: &str) {
        wait_until(state, || self.describe().transaction_state.as_str() == state);
    }
}

impl Client {
    pub fn fetch_committed(&mut self, topic: &Topic, index: i32, offset: i64) -> PartitionData {
        only(fetched(self.call(12, &topic.fetch([(index, offset)]).with_isolation_level(1))))
    }

    pub fn stable_offset(&mut self, topic: &Topic, index: i32) -> i64 {
        let reply = self.call(9, &topic.list_offsets(index, LATEST).with_isolation_level(1));
        only(only(reply.topics).partitions).offset
    }

    /// The values that a `read_committed` consumer shows from `offset` on.
    pub fn read_committed(&mut self, topic: &Topic, index: i32, mut offset: i64) -> Vec<String> {
        let mut shown = Vec::new();
        loop {
            let data = self.fetch_committed(topic, index, offset);
            let (batches, mut aborted) = (batches(&data), data.aborted_transactions.unwrap());
            if batches.is_empty() {
                assert!(offset >= data.last_stable_offset);
                return values(&shown);
            }
            for batch in batches {
                offset = batch.next_offset();
                assert!(offset <= data.last_stable_offset);
                let covers = |abort: &fetch_response::AbortedTransaction| {
                    abort.producer_id.0 == batch.producer_id && abort.first_offset < offset
                };
                if batch.attributes & CONTROL_BIT != 0 {
                    aborted.retain(|abort| !covers(abort));
                } else if !aborted.iter().any(covers) {
                    shown.push(batch);
                }
            }
        }
    }

    /// The code and offset that the group has for partition 0.
    pub fn group_offset(&mut self, topic: &Topic, require_stable: bool) -> (i16, i64) {
        let topic = OffsetFetchRequestTopic::default()
            .with_name(topic.wire_name())
            .with_partition_indexes(vec![0]);
        let request = OffsetFetchRequest::default()
            .with_group_id(GroupId(text(GROUP)))
            .with_topics(Some(vec![topic]))
            .with_require_stable(require_stable);
        let (_, reply) = patiently(|| {
            let reply = self.call(7, &request);
            (reply.error_code, reply)
        });
        let partition = only(only(reply.topics).partitions);
        (partition.error_code, partition.committed_offset)
    }
}
