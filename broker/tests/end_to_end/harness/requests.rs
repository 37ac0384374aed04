//! The requests that most tests need, with everyday values.

use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::list_offsets_response::ListOffsetsPartitionResponse;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::*;
use uuid::Uuid;

use super::{Batch, Client, NONE, against_kafka, text, wait_until};

pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;
pub const MAX_TIMESTAMP: i64 = -3;

pub const TIMEOUT_MS: i32 = 30_000;

#[derive(Clone, Debug)]
pub struct Topic {
    pub name: String,
    pub id: Uuid,
}

impl Topic {
    /// A name and an id that no node has seen.
    pub fn unknown() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        Self { name: format!("topic{number:05}"), id: Uuid::from_u64_pair(77, number as u64) }
    }

    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::unknown() }
    }

    pub fn wire_name(&self) -> TopicName {
        TopicName(text(&self.name))
    }

    pub fn creatable(&self, partitions: i32, configs: &[(&str, &str)]) -> CreatableTopic {
        let configs = configs.iter().map(|(key, value)| {
            CreatableTopicConfig::default().with_name(text(key)).with_value(Some(text(value)))
        });
        CreatableTopic::default()
            .with_name(self.wire_name())
            .with_num_partitions(partitions)
            .with_replication_factor(1)
            .with_configs(configs.collect())
    }

    /// With `acks=all`.
    pub fn produce(&self, records: impl IntoIterator<Item = (i32, Bytes)>) -> ProduceRequest {
        let partitions = records.into_iter().map(|(index, records)| {
            PartitionProduceData::default().with_index(index).with_records(Some(records))
        });
        let topic = TopicProduceData::default()
            .with_name(self.wire_name())
            .with_topic_id(self.id)
            .with_partition_data(partitions.collect());
        ProduceRequest::default()
            .with_transactional_id(None)
            .with_acks(-1)
            .with_timeout_ms(TIMEOUT_MS)
            .with_topic_data(vec![topic])
    }

    /// Of (partition, offset) pairs, without waiting and without a session.
    pub fn fetch(&self, positions: impl IntoIterator<Item = (i32, i64)>) -> FetchRequest {
        self.fetch_at_most(1 << 20, positions)
    }

    pub fn fetch_at_most(
        &self,
        partition_max_bytes: i32,
        positions: impl IntoIterator<Item = (i32, i64)>,
    ) -> FetchRequest {
        let partitions = positions.into_iter().map(|(partition, offset)| {
            FetchPartition::default()
                .with_partition(partition)
                .with_fetch_offset(offset)
                .with_partition_max_bytes(partition_max_bytes)
        });
        let topic = FetchTopic::default()
            .with_topic(self.wire_name())
            .with_topic_id(self.id)
            .with_partitions(partitions.collect());
        let topics = if topic.partitions.is_empty() { Vec::new() } else { vec![topic] };
        FetchRequest::default().with_min_bytes(1).with_max_bytes(50 << 20).with_topics(topics)
    }

    pub fn list_offsets(&self, partition: i32, timestamp: i64) -> ListOffsetsRequest {
        let partition = ListOffsetsPartition::default()
            .with_partition_index(partition)
            .with_timestamp(timestamp);
        let topic = ListOffsetsTopic::default()
            .with_name(self.wire_name())
            .with_partitions(vec![partition]);
        ListOffsetsRequest::default().with_replica_id(BrokerId(-1)).with_topics(vec![topic])
    }

    /// By name, allowing the topic to be created.
    pub fn metadata(&self) -> MetadataRequest {
        let topic = MetadataRequestTopic::default().with_name(Some(self.wire_name()));
        MetadataRequest::default().with_topics(Some(vec![topic]))
    }
}

pub fn create_topics(topics: Vec<CreatableTopic>) -> CreateTopicsRequest {
    CreateTopicsRequest::default().with_topics(topics).with_timeout_ms(TIMEOUT_MS)
}

pub fn init_producer_id() -> InitProducerIdRequest {
    InitProducerIdRequest::default().with_transactional_id(None).with_transaction_timeout_ms(60_000)
}

#[track_caller]
pub fn only<T>(items: impl IntoIterator<Item = T>) -> T {
    let mut items: Vec<_> = items.into_iter().collect();
    assert_eq!(items.len(), 1, "expected exactly one");
    items.remove(0)
}

/// The results for all partitions, by index.
pub fn produced(reply: ProduceResponse) -> Vec<PartitionProduceResponse> {
    let mut all: Vec<_> =
        reply.responses.into_iter().flat_map(|it| it.partition_responses).collect();
    all.sort_by_key(|partition| partition.index);
    all
}

/// The results for all partitions, in the reply's order.
#[track_caller]
pub fn fetched(reply: FetchResponse) -> Vec<PartitionData> {
    assert_eq!(reply.error_code, NONE);
    reply.responses.into_iter().flat_map(|topic| topic.partitions).collect()
}

#[track_caller]
pub fn batches(partition: &PartitionData) -> Vec<Batch> {
    assert_eq!(partition.error_code, NONE);
    Batch::decode_all(partition.records.clone().expect("null records"))
}

/// Waits for what Corelane promises at once and Kafka only soon after.
#[track_caller]
pub fn settles(what: &str, mut holds: impl FnMut() -> bool) {
    match against_kafka() {
        true => wait_until(what, holds),
        false => assert!(holds(), "expected that {what}"),
    }
}

impl Client {
    #[track_caller]
    pub fn new_topic(&mut self, partitions: i32, configs: &[(&str, &str)]) -> Topic {
        self.create(&Topic::unknown(), partitions, configs)
    }

    #[track_caller]
    pub fn create(&mut self, topic: &Topic, partitions: i32, configs: &[(&str, &str)]) -> Topic {
        let request = create_topics(vec![topic.creatable(partitions, configs)]);
        let created = only(self.call(7, &request).topics);
        assert_eq!(created.error_code, NONE, "{:?}", created.error_message);
        let topic = Topic { name: topic.name.clone(), id: created.topic_id };
        self.await_leader(&topic, partitions - 1);
        topic
    }

    #[track_caller]
    pub fn await_leader(&mut self, topic: &Topic, last_partition: i32) {
        settles("the partitions have a leader", || {
            (0..=last_partition).all(|index| self.lookup(topic, index, LATEST).error_code == NONE)
        });
    }

    #[track_caller]
    pub fn delete(&mut self, topic: &Topic) {
        let request = DeleteTopicsRequest::default()
            .with_topic_names(vec![topic.wire_name()])
            .with_timeout_ms(TIMEOUT_MS);
        assert_eq!(only(self.call(5, &request).responses).error_code, NONE);
        settles("the topic is gone", || self.describe(topic).error_code != NONE);
    }

    /// The topic's metadata, without creating it.
    pub fn describe(&mut self, topic: &Topic) -> MetadataResponseTopic {
        only(self.call(12, &topic.metadata().with_allow_auto_topic_creation(false)).topics)
    }

    #[track_caller]
    pub fn offer(&mut self, topic: &Topic, index: i32, records: Bytes) -> PartitionProduceResponse {
        only(produced(self.call(12, &topic.produce([(index, records)]))))
    }

    /// Produces a batch that must be accepted, and returns its base offset.
    #[track_caller]
    pub fn append(&mut self, topic: &Topic, partition: i32, batch: &Batch) -> i64 {
        let result = self.offer(topic, partition, batch.encode());
        assert_eq!(result.error_code, NONE, "{result:?}");
        result.base_offset
    }

    #[track_caller]
    pub fn fetch(&mut self, topic: &Topic, partition: i32, offset: i64) -> PartitionData {
        only(fetched(self.call(12, &topic.fetch([(partition, offset)]))))
    }

    /// The whole log, which must have no gap.
    #[track_caller]
    pub fn read_all(&mut self, topic: &Topic, partition: i32) -> Vec<Batch> {
        let mut all = Vec::new();
        let mut next = self.offset(topic, partition, EARLIEST);
        loop {
            let data = self.fetch(topic, partition, next);
            let batches = batches(&data);
            if batches.is_empty() {
                assert_eq!(next, data.high_watermark, "no records below the high watermark");
                return all;
            }
            for batch in batches {
                assert_eq!(batch.base_offset, next, "in partition {partition}");
                next = batch.next_offset();
                all.push(batch);
            }
        }
    }

    #[track_caller]
    pub fn lookup(&mut self, topic: &Topic, index: i32, time: i64) -> ListOffsetsPartitionResponse {
        only(only(self.call(9, &topic.list_offsets(index, time)).topics).partitions)
    }

    #[track_caller]
    pub fn offset(&mut self, topic: &Topic, partition: i32, timestamp: i64) -> i64 {
        let found = self.lookup(topic, partition, timestamp);
        assert_eq!(found.error_code, NONE);
        found.offset
    }

    pub fn new_producer_id(&mut self) -> i64 {
        let mut id = -1;
        settles("producer ids are handed out", || {
            id = self.call(5, &init_producer_id()).producer_id.0;
            id >= 0
        });
        id
    }

    #[track_caller]
    pub fn assert_is_served(&mut self) {
        assert_eq!(self.call(0, &ApiVersionsRequest::default()).error_code, NONE);
    }
}
