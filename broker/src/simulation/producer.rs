//! A producer that keeps several requests in flight, and retries as the stock clients do.

use std::{
    collections::{BTreeMap, VecDeque},
    rc::Rc,
    time::Duration,
};

use bytes::Bytes;
use corelane_protocol::{
    ErrorCode,
    batch::BatchBuilder,
    messages::{init_producer_id::InitProducerIdRequest, produce::*},
};

use super::{
    client::{Client, PartitionKey},
    history::{Event, Value},
    stage::Stage,
};
use crate::platform::Instant;

const MAX_IN_FLIGHT: usize = 5;
const TIMEOUT_MS: i32 = 1000;

/// The errors that a healthy client may meet, and retries.
pub(super) const PASSING_ERRORS: [ErrorCode; 12] = [
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::LEADER_NOT_AVAILABLE,
    ErrorCode::FENCED_LEADER_EPOCH,
    ErrorCode::UNKNOWN_LEADER_EPOCH,
    ErrorCode::UNKNOWN_TOPIC_ID,
    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode::KAFKA_STORAGE_ERROR,
    ErrorCode::REQUEST_TIMED_OUT,
    ErrorCode::NOT_ENOUGH_REPLICAS,
    ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ErrorCode::OFFSET_NOT_AVAILABLE,
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// With `acks=all`.
    Idempotent,
    /// `acks=1` and no retries. In a cluster it leaves tails that only a deposed leader has.
    Careless,
}

/// One producer's records for one partition, until it gives up on any of them.
struct Writer {
    number: u32,
    next_serial: u32,
    /// Until it knows the producer, a partition's first leader may let a later batch overtake the first.
    is_known: bool,
    unacknowledged: VecDeque<(std::ops::Range<u32>, Bytes)>,
}

pub(super) struct Producer {
    stage: Rc<Stage>,
    pub(super) client: Client,
    mode: Mode,
    id: Option<i64>,
    writers: BTreeMap<PartitionKey, Writer>,
}

/// Writes until the stage is calm, and then until all that it wrote is acknowledged.
pub(super) async fn produce(stage: Rc<Stage>, mode: Mode) {
    let mut producer = Producer::new(&stage, mode);
    while !stage.is_calm() {
        producer.round(true).await;
        stage.rest(Duration::from_millis(600)).await;
    }
    producer.flush().await;
}

impl Producer {
    pub(super) fn new(stage: &Rc<Stage>, mode: Mode) -> Self {
        let id = (mode == Mode::Careless).then_some(-1);
        Self { stage: stage.clone(), client: stage.client(), mode, id, writers: BTreeMap::new() }
    }

    /// Returns once it has written a batch, and nothing is left unacknowledged.
    pub(super) async fn write(&mut self) {
        while !self.round(true).await {
            self.client.back_off().await;
        }
        self.flush().await;
    }

    pub(super) async fn flush(&mut self) {
        while self.client.partitions.keys().any(|key| is_waiting(&self.writers, key)) {
            if !self.round(false).await {
                self.client.back_off().await;
            }
        }
    }

    /// Sends one leader what waits for it. Returns whether all of that was acknowledged.
    pub(super) async fn round(&mut self, adds_batches: bool) -> bool {
        let worked = self.try_round(adds_batches).await == Some(true);
        if !worked || self.client.rng.u8(..8) == 0 {
            self.client.refresh().await;
        }
        worked
    }

    async fn try_round(&mut self, adds_batches: bool) -> Option<bool> {
        if self.id.is_none() {
            let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
            let given = self.client.call_any(request).await?;
            self.id = (given.error_code == ErrorCode::NONE).then_some(given.producer_id);
        }
        let id = self.id?;
        let (leader, led) = self.client.pick_leader(|key| {
            self.stage.is_planned(key) && (adds_batches || is_waiting(&self.writers, key))
        })?;
        for (key, epoch) in led.iter().filter(|_| adds_batches) {
            self.add_batches(key, *epoch, id);
        }
        let requests: Vec<_> = (0..).map_while(|place| self.request(&led, place)).collect();
        let asked_at = self.client.io.now();
        let responses = self.client.pipeline(leader, &requests).await;
        let mut failed = Vec::new();
        for topic in responses.into_iter().flat_map(|response| response.responses) {
            for answer in topic.partition_responses {
                let is_it = |key: &&PartitionKey| {
                    (key.topic_id, key.index) == (topic.topic_id, answer.index)
                };
                let key = led.iter().map(|(key, _)| key).find(is_it).expect("it was asked for");
                // What follows a failure is sent again, and a duplicate gets its answer then.
                if !failed.contains(&key) && !self.take_answer(key, asked_at, &answer) {
                    failed.push(key);
                }
            }
        }
        let is_done = failed.is_empty() && !led.iter().any(|it| is_waiting(&self.writers, &it.0));
        if !is_done && self.mode == Mode::Careless {
            self.writers.clear();
        }
        Some(is_done)
    }

    fn add_batches(&mut self, key: &PartitionKey, leader_epoch: i32, id: i64) {
        let (stage, rng) = (&self.stage, &mut self.client.rng);
        let writer = self.writers.entry(key.clone()).or_insert_with(|| {
            let number = stage.new_number();
            stage.record(key, stage.io.now(), Event::NewWriter(number));
            Writer { number, next_serial: 0, is_known: false, unacknowledged: VecDeque::new() }
        });
        let keeps_order = writer.is_known || (leader_epoch > 0 && self.mode == Mode::Idempotent);
        let window = if keeps_order && rng.u8(..3) == 0 { rng.usize(2..=MAX_IN_FLIGHT) } else { 1 };
        while writer.unacknowledged.len() < window {
            let serials = writer.next_serial..writer.next_serial + rng.u32(1..=2);
            let mut batch = BatchBuilder::new();
            if self.mode == Mode::Idempotent {
                batch = batch.producer(id, 0, serials.start as i32);
            }
            for serial in serials.clone() {
                let padding =
                    if rng.u8(..12) == 0 { rng.usize(..20_000) } else { rng.usize(..300) };
                let (value, padding) = (Value { writer: writer.number, serial }, vec![1; padding]);
                batch.push_with_headers(
                    stage.io.wall_ms(),
                    Some(&value.first_of_key().to_key()),
                    (!value.is_tombstone()).then_some(&padding[..]),
                    [(&b"name"[..], Some(&value.to_key()[..]))],
                );
            }
            writer.next_serial = serials.end;
            writer.unacknowledged.push_back((serials, batch.build().to_bytes()));
        }
    }

    /// Holds the batch at `place` of each partition that has so many.
    fn request(&self, led: &[(PartitionKey, i32)], place: usize) -> Option<ProduceRequest> {
        let parts = led.iter().filter_map(|(key, _)| {
            let records = Some(self.writers.get(key)?.unacknowledged.get(place)?.1.clone());
            Some((key.topic_id, PartitionProduceData { index: key.index, records }))
        });
        let parts: Vec<_> = parts.collect();
        let topics = parts.chunk_by(|one, other| one.0 == other.0).map(|parts| TopicProduceData {
            topic_id: parts[0].0,
            partition_data: parts.iter().map(|(_, data)| data.clone()).collect(),
            ..Default::default()
        });
        let acks = if self.mode == Mode::Idempotent { -1 } else { 1 };
        let topic_data: Vec<_> = topics.collect();
        let request =
            ProduceRequest { transactional_id: None, acks, timeout_ms: TIMEOUT_MS, topic_data };
        (!parts.is_empty()).then_some(request)
    }

    /// Returns whether the oldest batch was acknowledged.
    fn take_answer(
        &mut self,
        key: &PartitionKey,
        asked_at: Instant,
        answer: &PartitionProduceResponse,
    ) -> bool {
        let Some(writer) = self.writers.get_mut(key) else { return false };
        match answer.error_code {
            ErrorCode::NONE => {
                let (serials, _) = writer.unacknowledged.pop_front().expect("it was sent");
                writer.is_known = true;
                let is_promise = self.mode == Mode::Idempotent || self.stage.brokers.len() == 1;
                for (offset, serial) in (answer.base_offset..).zip(serials).filter(|_| is_promise) {
                    let value = Value { writer: writer.number, serial };
                    self.stage.record(key, asked_at, Event::Acknowledged { offset, value });
                }
                return true;
            }
            ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER => {
                self.stage.record(key, asked_at, Event::OutOfSequence { writer: writer.number });
                self.writers.clear();
                self.id = None;
            }
            code => {
                assert!(PASSING_ERRORS.contains(&code), "{key:?}: {answer:?}");
                let hint = &answer.current_leader;
                self.client.learn_leader(key, hint.leader_id, hint.leader_epoch);
            }
        }
        false
    }
}

fn is_waiting(writers: &BTreeMap<PartitionKey, Writer>, key: &PartitionKey) -> bool {
    writers.get(key).is_some_and(|writer| !writer.unacknowledged.is_empty())
}
