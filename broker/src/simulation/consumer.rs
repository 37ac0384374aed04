//! A consumer that tails every partition, and now and then asks for its end or starts over.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use bytes::Bytes;
use corelane_protocol::{
    ErrorCode, Str,
    batch::Batch,
    messages::{fetch::*, list_offsets::*},
};

use super::{
    client::{Client, PartitionKey},
    history::{Event, FinalLog, Value},
    producer::PASSING_ERRORS,
    stage::Stage,
    topics::pick,
};
use crate::platform::Instant;

pub(super) const LATEST: i64 = -1;
pub(super) const EARLIEST: i64 = -2;

#[derive(Clone, Copy)]
struct Position {
    offset: i64,
    last_epoch: i32,
    since: Instant,
    /// The replica that the leader sent this consumer to.
    nearer: Option<i32>,
}

struct Consumer {
    stage: Rc<Stage>,
    client: Client,
    number: u32,
    rack: Str,
    positions: BTreeMap<PartitionKey, Position>,
}

pub(super) async fn consume(stage: Rc<Stage>) {
    let mut client = stage.client();
    let rack = format!("rack-{}", client.any_broker()).into();
    let (number, positions) = (stage.new_number(), BTreeMap::new());
    let mut consumer = Consumer { stage: stage.clone(), client, number, rack, positions };
    while !stage.is_calm() {
        if consumer.poll().await.is_none() || consumer.client.rng.u8(..8) == 0 {
            consumer.client.refresh().await;
        }
        stage.rest(Duration::from_millis(400)).await;
    }
}

impl Consumer {
    async fn poll(&mut self) -> Option<()> {
        let (leader, mut led) = self.client.pick_leader(|key| self.stage.is_planned(key))?;
        let (key, epoch) = pick(&mut self.client.rng, &led);
        let since = self.client.io.now();
        // The question names the topic, so the answer may be about a namesake.
        let has_namesakes =
            self.stage.topics.iter().any(|it| it.is_recreated && key.topic == it.name);
        if !has_namesakes && let Some(offset) = list_offset(&mut self.client, &key, LATEST).await {
            self.stage.record(&key, since, Event::End { observer: self.number, offset });
        }
        if self.client.rng.u8(..30) == 0 {
            self.positions.remove(&key);
        }
        let mut node = leader;
        if let Some(nearer) = self.positions.get(&key).and_then(|position| position.nearer) {
            (node, led) = (nearer, vec![(key.clone(), epoch)]);
        }
        let max_bytes = pick(&mut self.client.rng, &[1, 1000, 1 << 20, 1 << 20]);
        let wanted = led.iter().map(|(key, epoch)| {
            let front = Position { offset: 0, last_epoch: -1, since, nearer: None };
            let position = self.positions.entry(key.clone()).or_insert(front);
            position.nearer = None;
            let mut topic = fetch_topic(key, position.offset);
            let part = &mut topic.partitions[0];
            (part.current_leader_epoch, part.last_fetched_epoch) = (*epoch, position.last_epoch);
            part.partition_max_bytes = max_bytes;
            topic
        });
        let (topics, rack_id) = (wanted.collect(), self.rack.clone());
        let request =
            FetchRequest { max_wait_ms: 200, min_bytes: 1, topics, rack_id, ..Default::default() };
        let mut outcome = Some(());
        for topic in self.client.call(node, request).await?.responses {
            for answer in topic.partitions {
                let asked = led.iter().map(|(key, _)| key).find(|key| {
                    (key.topic_id, key.index) == (topic.topic_id, answer.partition_index)
                });
                let key = asked.expect("it was asked for");
                outcome = outcome.and(self.take_answer(key, node, since, answer).await);
            }
        }
        outcome
    }

    async fn take_answer(
        &mut self,
        key: &PartitionKey,
        node: i32,
        since: Instant,
        answer: PartitionData,
    ) -> Option<()> {
        let mut position = self.positions[key];
        let offset = position.offset;
        if answer.error_code == ErrorCode::OFFSET_OUT_OF_RANGE {
            let start = list_offset(&mut self.client, key, EARLIEST).await?;
            if !self.stage.topics.iter().any(|plan| plan.is_recreated && key.topic == plan.name) {
                self.stage.record(key, position.since, Event::OutOfRange { offset, start });
            }
            position = Position { offset: start, last_epoch: -1, since, nearer: None };
        } else if answer.error_code != ErrorCode::NONE {
            assert!(PASSING_ERRORS.contains(&answer.error_code), "{key:?}: {answer:?}");
            return None;
        } else if answer.diverging_epoch.end_offset >= 0 {
            self.stage.record(key, position.since, Event::Diverged { offset });
            position = Position { offset: 0, last_epoch: -1, since, nearer: None };
        } else {
            let is_follower = self.client.partitions.get(key).is_some_and(|it| it.leader != node);
            let sent_to = Some(answer.preferred_read_replica).filter(|id| *id >= 0);
            position.nearer = sent_to.or(is_follower.then_some(node));
            for batch in batches_in(&answer) {
                assert!(batch.header.next_offset().0 <= answer.high_watermark, "{key:?}");
                let follows = batch.header.base_offset.0 <= position.offset;
                assert!(follows || self.stage.is_compacted(key), "a gap in {key:?}");
                for (offset, value) in values_in(&batch) {
                    self.stage.record(
                        key,
                        since,
                        Event::Read { observer: self.number, offset, value },
                    );
                }
                position.offset = batch.header.next_offset().0;
                (position.last_epoch, position.since) = (batch.header.leader_epoch.0, since);
            }
        }
        self.positions.insert(key.clone(), position);
        Some(())
    }
}

pub(super) fn fetch_topic(key: &PartitionKey, fetch_offset: i64) -> FetchTopic {
    let partition = FetchPartition {
        partition: key.index,
        fetch_offset,
        partition_max_bytes: 1 << 20,
        ..Default::default()
    };
    FetchTopic { topic_id: key.topic_id, partitions: vec![partition], ..Default::default() }
}

/// One fetch that does not wait.
pub(super) async fn fetch(
    client: &mut Client,
    node: i32,
    key: &PartitionKey,
    offset: i64,
    rack: &str,
) -> Option<PartitionData> {
    let topics = vec![fetch_topic(key, offset)];
    let request = FetchRequest { topics, rack_id: rack.into(), ..Default::default() };
    client.call(node, request).await?.responses.pop()?.partitions.pop()
}

/// Asks the leader that the client knows of, in that leader's epoch.
pub(super) async fn list_offset(client: &mut Client, key: &PartitionKey, at: i64) -> Option<i64> {
    let info = client.partitions.get(key)?;
    let partitions = vec![ListOffsetsPartition {
        partition_index: key.index,
        current_leader_epoch: info.epoch,
        timestamp: at,
    }];
    let topics = vec![ListOffsetsTopic { name: key.topic.clone(), partitions }];
    let request = ListOffsetsRequest { replica_id: -1, topics, ..Default::default() };
    let answer = client.call(info.leader, request).await?.topics.pop()?.partitions.pop()?;
    if answer.error_code == ErrorCode::NONE {
        return Some(answer.offset);
    }
    assert!(PASSING_ERRORS.contains(&answer.error_code), "{key:?}: {answer:?}");
    None
}

/// Reads a whole partition from its leader, trying until that works.
pub(super) async fn read_log(client: &mut Client, key: &PartitionKey) -> FinalLog {
    loop {
        if let Some(log) = try_read_log(client, key).await {
            return log;
        }
        client.back_off().await;
        client.refresh().await;
    }
}

async fn try_read_log(client: &mut Client, key: &PartitionKey) -> Option<FinalLog> {
    let start = list_offset(client, key, EARLIEST).await?;
    let (end, mut next) = (list_offset(client, key, LATEST).await?, start);
    let mut values = BTreeMap::new();
    while next < end {
        let batches =
            batches_in(&fetch(client, client.partitions[key].leader, key, next, "").await?);
        next = batches.last()?.header.next_offset().0;
        values.extend(batches.iter().flat_map(values_in));
    }
    // The log may start inside a batch.
    Some(FinalLog { start, end: next, values: values.split_off(&start) })
}

pub(super) fn batches_in(answer: &PartitionData) -> Vec<Batch> {
    let Records::Inline(bytes) = &answer.records else { unreachable!("only a sender has gaps") };
    whole_batches(bytes.clone())
}

/// Leaves out a last batch that is cut short.
pub(super) fn whole_batches(mut bytes: Bytes) -> Vec<Batch> {
    let mut batches = Vec::new();
    while let Some(batch) = Batch::parse(bytes.clone()) {
        let whole = bytes.split_to(batch.header.size());
        assert!(batch.header.crc_matches(&whole), "damaged: {:?}", batch.header);
        batches.push(batch);
    }
    batches
}

pub(super) fn values_in(batch: &Batch) -> Vec<(i64, Value)> {
    let records = batch.records(usize::MAX).expect("a batch that was accepted");
    let values = records.iter().map(|record| {
        let mut record = record.expect("a record that was accepted");
        let name = record.headers.next().map_or(record.key, |(_, name)| name);
        (record.offset.0, Value::from_key(name.expect("the producer names each record")))
    });
    values.collect()
}
