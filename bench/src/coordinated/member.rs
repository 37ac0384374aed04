//! A member of a consumer group that reads one topic, in either protocol.

use std::hash::{BuildHasher, RandomState};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use corelane_protocol::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, TopicPartitions,
};
use corelane_protocol::messages::heartbeat::HeartbeatRequest;
use corelane_protocol::messages::join_group::{
    JoinGroupRequest, JoinGroupRequestProtocol, JoinGroupResponseMember,
};
use corelane_protocol::messages::leave_group::LeaveGroupRequest;
use corelane_protocol::messages::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use corelane_protocol::messages::offset_fetch::{OffsetFetchRequest, OffsetFetchRequestTopic};
use corelane_protocol::messages::sync_group::{SyncGroupRequest, SyncGroupRequestAssignment};
use corelane_protocol::records::Prefixed;
use corelane_protocol::records::consumer_protocol::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, TopicPartition,
};
use corelane_protocol::{Encoder, ErrorCode, Str};

use super::{RETRY_PAUSE, is_starting};
use crate::cluster::{Cluster, Connection, CoordinatorOf};
use crate::interrupt::wait_for;
use crate::workload::GroupProtocol;

// The Java consumer's defaults.
const SESSION_TIMEOUT_MS: i32 = 45_000;
const REBALANCE_TIMEOUT_MS: i32 = 300_000;

const LEAVING_EPOCH: i32 = -1;

#[derive(Clone)]
pub struct Group {
    id: Str,
    protocol: GroupProtocol,
    topic: Str,
    partitions: usize,
    coordinator: String,
}

impl Group {
    /// Returns once the group's coordinator serves.
    pub fn find(
        cluster: &mut Cluster,
        id: &str,
        protocol: GroupProtocol,
        (topic, partitions): (&str, usize),
    ) -> Result<Self> {
        wait_for("the group's coordinator", RETRY_PAUSE, || {
            let coordinator = cluster.coordinator(CoordinatorOf::Group, id)?;
            let probe = OffsetFetchRequest { group_id: id.into(), ..Default::default() };
            let code = cluster.ask(&coordinator, 2..=7, &probe)?.error_code;
            let group =
                Self { id: id.into(), protocol, topic: topic.into(), partitions, coordinator };
            Ok((!is_starting(code)).then_some(group))
        })
    }

    /// What a classic leader hands out: a run of partitions for each member.
    fn ranges(&self, members: &[JoinGroupResponseMember]) -> Vec<SyncGroupRequestAssignment> {
        let bound = |nth: usize| (nth * self.partitions / members.len()) as i32;
        let range = |(nth, member): (usize, &JoinGroupResponseMember)| {
            let partitions = (bound(nth)..bound(nth + 1)).collect();
            let assigned_partitions =
                vec![TopicPartition { topic: self.topic.clone(), partitions }];
            let assignment = ConsumerProtocolAssignment { assigned_partitions, user_data: None };
            let member_id = member.member_id.clone();
            SyncGroupRequestAssignment { member_id, assignment: to_bytes(&assignment) }
        };
        members.iter().enumerate().map(range).collect()
    }
}

/// When a member should take its next step.
#[derive(PartialEq, Eq)]
pub enum Next {
    AtOnce,
    AfterTheHeartbeatInterval,
}

pub struct Member {
    group: Group,
    connection: Connection,
    id: Str,
    /// The generation or member epoch; 0 while it has to join.
    epoch: i32,
    owned: Vec<i32>,
    /// An assignment of the consumer protocol that the next heartbeat confirms.
    unconfirmed: Option<Vec<TopicPartitions>>,
}

impl Member {
    pub fn connect(group: &Group) -> Result<Self> {
        let id = match group.protocol {
            GroupProtocol::Classic => Str::new(),
            GroupProtocol::Consumer => format!("{:022x}", RandomState::new().hash_one(())).into(),
        };
        let connection = Connection::open(&group.coordinator)?;
        let group = group.clone();
        Ok(Self { group, connection, id, epoch: 0, owned: Vec::new(), unconfirmed: None })
    }

    /// Joins a group that has no other member, and waits until it owns the whole topic.
    pub fn join_alone(&mut self) -> Result<()> {
        wait_for("a group's only member to get all partitions", RETRY_PAUSE, || {
            while self.step()? == Next::AtOnce {}
            Ok(self.owns_everything().then_some(()))
        })
    }

    /// A heartbeat of a member that [`Self::join_alone`] set up.
    pub fn stay_alone(&mut self) -> Result<()> {
        self.step()?;
        ensure!(self.owns_everything(), "the only member of {} lost partitions", self.group.id);
        Ok(())
    }

    pub fn owned(&self) -> &[i32] {
        &self.owned
    }

    /// Joins or sends a heartbeat. What it gives up, the coordinator learns only in the next step.
    pub fn step(&mut self) -> Result<Next> {
        match self.group.protocol {
            GroupProtocol::Classic if self.epoch == 0 => self.join_and_sync(),
            GroupProtocol::Classic => self.classic_heartbeat(),
            GroupProtocol::Consumer => self.consumer_heartbeat(),
        }
    }

    pub fn leave(&mut self) -> Result<()> {
        let (group_id, member_id) = (self.group.id.clone(), self.id.clone());
        let code = match self.group.protocol {
            GroupProtocol::Classic => {
                let request = LeaveGroupRequest { group_id, member_id, ..Default::default() };
                self.connection.ask(0..=2, &request)?.error_code
            }
            GroupProtocol::Consumer => {
                let request = ConsumerGroupHeartbeatRequest {
                    group_id,
                    member_id,
                    member_epoch: LEAVING_EPOCH,
                    ..Default::default()
                };
                self.connection.ask(1..=1, &request)?.error_code
            }
        };
        ensure!(code == ErrorCode::NONE, "leaving a group failed with {code}");
        Ok(())
    }

    /// Sends a commit of one offset for each partition; [`Self::finish_commit`] takes the reply.
    pub fn start_commit(&mut self, offsets: impl Iterator<Item = i64>) -> Result<()> {
        let partition = |(partition_index, committed_offset)| OffsetCommitRequestPartition {
            partition_index,
            committed_offset,
            ..Default::default()
        };
        let topic = OffsetCommitRequestTopic {
            name: self.group.topic.clone(),
            partitions: (0..).zip(offsets).map(partition).collect(),
            ..Default::default()
        };
        let request = OffsetCommitRequest {
            group_id: self.group.id.clone(),
            generation_id_or_member_epoch: self.epoch,
            member_id: self.id.clone(),
            topics: vec![topic],
            ..Default::default()
        };
        self.connection.send(self.commit_version()?, &request)
    }

    pub fn finish_commit(&mut self) -> Result<()> {
        let reply = self.connection.receive::<OffsetCommitRequest>(self.commit_version()?)?;
        let mut codes = reply.topics.iter().flat_map(|t| &t.partitions).map(|p| p.error_code);
        match codes.find(|&code| code != ErrorCode::NONE) {
            Some(code) => bail!("OffsetCommit failed with {code}"),
            None => Ok(()),
        }
    }

    /// The group's offset in each partition, or -1.
    pub fn committed_offsets(&mut self) -> Result<Vec<i64>> {
        let topic = OffsetFetchRequestTopic {
            name: self.group.topic.clone(),
            partition_indexes: (0..self.group.partitions as i32).collect(),
        };
        let request = OffsetFetchRequest {
            group_id: self.group.id.clone(),
            topics: Some(vec![topic]),
            ..Default::default()
        };
        let reply = self.connection.ask(2..=7, &request)?;
        ensure!(
            reply.error_code == ErrorCode::NONE,
            "OffsetFetch failed with {}",
            reply.error_code
        );
        let mut offsets = vec![-1; self.group.partitions];
        for found in reply.topics.iter().flat_map(|topic| &topic.partitions) {
            let offset = offsets.get_mut(found.partition_index as usize);
            *offset.context("OffsetFetch named an unknown partition")? = found.committed_offset;
        }
        Ok(offsets)
    }

    fn owns_everything(&self) -> bool {
        self.owned.len() == self.group.partitions
    }

    fn commit_version(&self) -> Result<i16> {
        self.connection.version::<OffsetCommitRequest>(2..=9)
    }

    fn join_and_sync(&mut self) -> Result<Next> {
        let topics = vec![self.group.topic.clone()];
        let metadata = to_bytes(&ConsumerProtocolSubscription { topics, ..Default::default() });
        let request = JoinGroupRequest {
            group_id: self.group.id.clone(),
            session_timeout_ms: SESSION_TIMEOUT_MS,
            rebalance_timeout_ms: REBALANCE_TIMEOUT_MS,
            member_id: self.id.clone(),
            protocol_type: "consumer".into(),
            protocols: vec![JoinGroupRequestProtocol { name: "range".into(), metadata }],
            ..Default::default()
        };
        let joined = self.connection.ask(2..=9, &request)?;
        self.id = joined.member_id;
        match joined.error_code {
            ErrorCode::NONE => {}
            ErrorCode::MEMBER_ID_REQUIRED => return Ok(Next::AtOnce),
            code => bail!("JoinGroup failed with {code}"),
        }
        let request = SyncGroupRequest {
            group_id: self.group.id.clone(),
            generation_id: joined.generation_id,
            member_id: self.id.clone(),
            assignments: self.group.ranges(&joined.members),
            ..Default::default()
        };
        let synced = self.connection.ask(1..=4, &request)?;
        match synced.error_code {
            ErrorCode::NONE => {}
            ErrorCode::REBALANCE_IN_PROGRESS => return Ok(Next::AtOnce),
            code => bail!("SyncGroup failed with {code}"),
        }
        let topics = ConsumerProtocolAssignment::decode(&synced.assignment)?.assigned_partitions;
        self.owned = topics.into_iter().flat_map(|topic| topic.partitions).collect();
        self.epoch = joined.generation_id;
        Ok(Next::AfterTheHeartbeatInterval)
    }

    fn classic_heartbeat(&mut self) -> Result<Next> {
        let request = HeartbeatRequest {
            group_id: self.group.id.clone(),
            generation_id: self.epoch,
            member_id: self.id.clone(),
            group_instance_id: None,
        };
        match self.connection.ask(1..=4, &request)?.error_code {
            ErrorCode::NONE => Ok(Next::AfterTheHeartbeatInterval),
            ErrorCode::REBALANCE_IN_PROGRESS => {
                self.owned.clear();
                self.epoch = 0;
                Ok(Next::AtOnce)
            }
            code => bail!("Heartbeat failed with {code}"),
        }
    }

    fn consumer_heartbeat(&mut self) -> Result<Next> {
        let mut request = ConsumerGroupHeartbeatRequest {
            group_id: self.group.id.clone(),
            member_id: self.id.clone(),
            member_epoch: self.epoch,
            topic_partitions: self.unconfirmed.take(),
            ..Default::default()
        };
        if self.epoch == 0 {
            request.rebalance_timeout_ms = REBALANCE_TIMEOUT_MS;
            request.subscribed_topic_names = Some(vec![self.group.topic.clone()]);
            request.topic_partitions = Some(Vec::new());
        }
        let reply = self.connection.ask(1..=1, &request)?;
        let code = reply.error_code;
        ensure!(code == ErrorCode::NONE, "ConsumerGroupHeartbeat failed with {code}");
        self.epoch = reply.member_epoch;
        let Some(assignment) = reply.assignment else { return Ok(Next::AfterTheHeartbeatInterval) };
        let topics = assignment.topic_partitions;
        let mut owned: Vec<_> = topics.iter().flat_map(|t| &t.partitions).copied().collect();
        owned.sort_unstable();
        if owned == self.owned {
            return Ok(Next::AfterTheHeartbeatInterval);
        }
        (self.owned, self.unconfirmed) = (owned, Some(topics));
        Ok(Next::AtOnce)
    }
}

fn to_bytes(value: &impl Prefixed) -> Bytes {
    let mut out = Encoder::new();
    value.encode(&mut out);
    out.take().0
}
