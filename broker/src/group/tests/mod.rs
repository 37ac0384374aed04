//! Drives the state machine by hand, with a clock and a log of its own.

mod clients;
mod deadlines;
mod offsets;
mod random;

use std::{collections::BTreeMap, time::Duration};

use corelane_protocol::{
    BrokerId, Uuid,
    batch::Batch,
    messages::{
        consumer_group_heartbeat::*, join_group::*, offset_fetch::*, sync_group::SyncGroupRequest,
    },
    records::{Prefixed, consumer_protocol::*},
};
use corelane_quorum::{self as quorum, PartitionState};

use super::*;
use crate::{
    coordinator::{Effects, Ticket},
    platform::Instant,
};

const GROUP: Str = Str::from_static("group");
const TOPIC: Str = Str::from_static("topic");
const SESSION_MS: i32 = 10_000;
const REBALANCE_MS: i32 = 30_000;

struct Rig {
    config: Config,
    groups: Groups,
    effects: Effects<Groups>,
    image: Image,
    log: Vec<Batch>,
    answers: BTreeMap<Ticket, Answer>,
    tickets: u64,
    elapsed_ms: u64,
}

impl Rig {
    /// With `TOPIC`, of four partitions.
    fn new(settings: &str) -> Self {
        let config = Config::from_text(settings).unwrap();
        let mut rig = Self {
            groups: Groups::new(&config, LeaderEpoch(0), 0),
            config,
            effects: Effects::new(),
            image: Image::empty(Uuid::ZERO),
            log: Vec::new(),
            answers: BTreeMap::new(),
            tickets: 0,
            elapsed_ms: 0,
        };
        rig.step(Groups::on_loaded);
        rig.grow_topic(&TOPIC, 4);
        rig
    }

    fn step<R>(&mut self, decide: impl FnOnce(&mut Groups, &mut Step<'_>) -> R) -> R {
        let now = Instant::ZERO + Duration::from_millis(self.elapsed_ms);
        let (groups, wall_ms) = (&mut self.groups, self.elapsed_ms as i64);
        let result = self.effects.step(now, wall_ms, &self.image, |step| decide(groups, step));
        self.log.extend(self.effects.batches.drain(..));
        for (ticket, answer) in self.effects.answers.drain(..) {
            assert!(self.answers.insert(ticket, answer).is_none(), "{ticket:?} is answered twice");
        }
        result
    }

    /// Meets each deadline on the way at its own time.
    fn wait(&mut self, ms: i32) {
        let until_ms = self.elapsed_ms + ms as u64;
        let in_ms = |at: Instant| (at - Instant::ZERO).as_millis() as u64;
        while let Some(due_ms) =
            self.effects.next_deadline().map(in_ms).filter(|ms| *ms <= until_ms)
        {
            self.elapsed_ms = self.elapsed_ms.max(due_ms);
            self.step(|groups, step| step.run_due_timer(groups));
        }
        self.elapsed_ms = until_ms;
    }

    /// As a new leader would. Compaction keeps each key's last record, unless that is a tombstone.
    fn reload(&mut self, compacted: bool) {
        self.groups =
            Groups::new(&self.config, LeaderEpoch(1), self.log.len() as u64 + self.tickets);
        self.effects = Effects::new();
        let mut records = Vec::new();
        for batch in &self.log {
            for record in &batch.records(usize::MAX).unwrap() {
                let record = record.unwrap();
                let [key, value] =
                    [record.key, record.value].map(|it| it.map(Bytes::copy_from_slice));
                records.push((key.unwrap(), value));
            }
        }
        let last: BTreeMap<_, _> =
            records.iter().zip(0..).map(|(record, i)| (&record.0, i)).collect();
        for ((key, value), place) in records.iter().zip(0..) {
            if !compacted || (last[key] == place && value.is_some()) {
                let record = Groups::decode(key.clone(), value.clone()).unwrap();
                self.groups.replay(record, None);
            }
        }
        self.step(Groups::on_loaded);
    }

    fn next_image(&self, records: Vec<quorum::Record>) -> Image {
        self.image.after(self.image.version() + 1, records).unwrap()
    }

    fn change_topics(&mut self, records: Vec<quorum::Record>) {
        let newer = self.next_image(records);
        let older = std::mem::replace(&mut self.image, newer);
        self.step(|groups, step| groups.on_new_image(&older, step));
    }

    /// The records that create the topic if need be, and add partitions to it.
    fn growth(&self, name: &str, known: Option<(Uuid, usize)>, by: usize) -> Vec<quorum::Record> {
        let (id, size) = known.unwrap_or((Uuid([self.image.version() as u8 + 1; 16]), 0));
        let created = quorum::Record::TopicCreated(quorum::TopicCreated { id, name: name.into() });
        let partitions = (size..size + by).map(|index| {
            let state = PartitionState::new(vec![BrokerId(1)], vec![BrokerId(1)]);
            quorum::Record::Partition(quorum::Partition { topic: id, index: index as u32, state })
        });
        known.is_none().then_some(created).into_iter().chain(partitions).collect()
    }

    fn grow_topic(&mut self, name: &str, by: usize) {
        let known = self.image.topic_named(name).map(|topic| (topic.id, topic.partitions.len()));
        self.change_topics(self.growth(name, known, by));
    }

    fn topic_id(&self, name: &str) -> Uuid {
        self.image.topic_named(name).unwrap().id
    }

    fn ticket(&mut self) -> Ticket {
        self.tickets += 1;
        Ticket(self.tickets)
    }

    fn join(&mut self, request: JoinGroupRequest, version: i16) -> Ticket {
        let (join, ticket) =
            (Join::new(request, version, Client::default()).unwrap(), self.ticket());
        self.step(|groups, step| groups.join(join, ticket, step));
        ticket
    }

    fn joined(&mut self, ticket: Ticket) -> Option<JoinGroupResponse> {
        match self.answers.remove(&ticket)? {
            Answer::Join(response) => Some(response),
            other => panic!("a join is answered with {other:?}"),
        }
    }

    fn sync(&mut self, request: SyncGroupRequest) -> Ticket {
        let ticket = self.ticket();
        self.step(|groups, step| {
            groups.sync(SyncGroupRequest { group_id: GROUP, ..request }, ticket, step)
        });
        ticket
    }

    fn heartbeat(&mut self, member: &Identity) -> Result<(), ErrorCode> {
        self.step(|groups, step| groups.heartbeat(&GROUP, member, step))
    }

    fn consumer_heartbeat(
        &mut self,
        request: &ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, ErrorCode> {
        self.step(|groups, step| {
            groups.consumer_heartbeat(request, 1, Client::default(), None, step)
        })
        .map_err(|refusal| refusal.code)
    }

    fn commit(&mut self, member: Identity, topic: &str, offset: i64) -> Result<(), ErrorCode> {
        let new = NewOffset {
            topic: topic.into(),
            topic_id: self.topic_id(topic),
            partition: 0,
            offset,
            leader_epoch: 7,
            metadata: "note".into(),
        };
        let commit = Commit {
            group: GROUP,
            member,
            knows_member_epochs: true,
            retention_ms: None,
            offsets: vec![new],
        };
        self.step(|groups, step| groups.commit(commit, step))
    }

    /// The topics that have an offset.
    fn committed_topics(&self) -> Vec<Str> {
        let all = OffsetFetchRequestGroup { group_id: GROUP, topics: None, ..Default::default() };
        self.groups
            .fetch_offsets(&all, false)
            .unwrap()
            .into_iter()
            .map(|topic| topic.name)
            .collect()
    }

    fn state(&self) -> Option<String> {
        let listed = self.groups.list().pop()?;
        Some(format!("{} {}", listed.group_type, listed.group_state))
    }
}

fn identity(member_id: &str, generation: i32) -> Identity {
    Identity { member_id: member_id.into(), instance_id: None, generation }
}

fn encoded(message: &impl Prefixed) -> Bytes {
    let mut out = Encoder::new();
    message.encode(&mut out);
    out.take().0
}

fn of_topic(partitions: impl IntoIterator<Item = i32>) -> Vec<TopicPartition> {
    vec![TopicPartition { topic: TOPIC, partitions: partitions.into_iter().collect() }]
}

fn join_request(member_id: &str, owned: impl IntoIterator<Item = i32>) -> JoinGroupRequest {
    let subscription = ConsumerProtocolSubscription {
        topics: vec![TOPIC],
        owned_partitions: of_topic(owned),
        ..Default::default()
    };
    JoinGroupRequest {
        group_id: GROUP,
        member_id: member_id.into(),
        session_timeout_ms: SESSION_MS,
        rebalance_timeout_ms: REBALANCE_MS,
        protocol_type: "consumer".into(),
        protocols: vec![JoinGroupRequestProtocol {
            name: "range".into(),
            metadata: encoded(&subscription),
        }],
        ..Default::default()
    }
}

fn first_heartbeat(member_id: &str) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest {
        group_id: GROUP,
        member_id: member_id.into(),
        rebalance_timeout_ms: REBALANCE_MS,
        subscribed_topic_names: Some(vec![TOPIC]),
        topic_partitions: Some(Vec::new()),
        ..Default::default()
    }
}
