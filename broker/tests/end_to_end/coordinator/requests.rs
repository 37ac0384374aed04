//! Groups and members, with everyday values.

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::offset_commit_request::*;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};

use super::*;

pub struct Group {
    pub id: GroupId,
    pub client: Client,
}

/// Topic, partition, offset, leader epoch and metadata.
pub type Stored = (String, i32, i64, i32, String);

impl Group {
    pub fn new(node: &Node) -> Self {
        Self::find(node, GroupId(text(&format!("group-{}", Topic::unknown().name))))
    }

    /// Waits until the group's coordinator serves.
    pub fn find(node: &Node, id: GroupId) -> Self {
        let mut group = Self { id, client: node.client() };
        let find = FindCoordinatorRequest::default().with_key(group.id.0.clone());
        wait_until("the coordinator serves", || {
            let waits = [COORDINATOR_LOAD_IN_PROGRESS, NOT_COORDINATOR];
            group.client.call(3, &find).error_code == NONE
                && !waits.contains(&group.describe().error_code)
        });
        group
    }

    pub fn describe(&mut self) -> describe_groups_response::DescribedGroup {
        let request = DescribeGroupsRequest::default().with_groups(vec![self.id.clone()]);
        only(self.client.call(6, &request).groups)
    }

    pub fn describe_consumer(&mut self) -> consumer_group_describe_response::DescribedGroup {
        let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![self.id.clone()]);
        only(self.client.call(1, &request).groups)
    }

    #[track_caller]
    pub fn await_state(&mut self, state: &str, members: usize) {
        wait_until(&format!("the group is {state} with {members} members"), || {
            let group = self.describe();
            (&*group.group_state, group.members.len()) == (state, members)
        });
    }

    pub fn commit_request(
        &self,
        topic: &Topic,
        partition: i32,
        offset: i64,
    ) -> OffsetCommitRequest {
        let partition = OffsetCommitRequestPartition::default()
            .with_partition_index(partition)
            .with_committed_offset(offset);
        let topic = OffsetCommitRequestTopic::default().with_name(topic.wire_name());
        let topics = vec![topic.with_partitions(vec![partition])];
        OffsetCommitRequest::default().with_group_id(self.id.clone()).with_topics(topics)
    }

    pub fn send_commit(&mut self, version: i16, request: &OffsetCommitRequest) -> i16 {
        only(only(self.client.call(version, request).topics).partitions).error_code
    }

    /// As a tool does.
    pub fn commit(&mut self, topic: &Topic, partition: i32, offset: i64) -> i16 {
        self.commit_as(&text(""), -1, topic, partition, offset)
    }

    pub fn commit_as(
        &mut self,
        id: &StrBytes,
        epoch: i32,
        topic: &Topic,
        index: i32,
        at: i64,
    ) -> i16 {
        let request = self.commit_request(topic, index, at).with_member_id(id.clone());
        self.send_commit(9, &request.with_generation_id_or_member_epoch(epoch))
    }

    pub fn offsets(&mut self) -> Vec<Stored> {
        let all =
            OffsetFetchRequestGroup::default().with_group_id(self.id.clone()).with_topics(None);
        let request = OffsetFetchRequest::default().with_groups(vec![all]);
        let group = only(self.client.call(9, &request).groups);
        assert_eq!(group.error_code, NONE);
        let mut stored = Vec::new();
        for topic in group.topics {
            stored.extend(topic.partitions.into_iter().map(|p| {
                let (name, metadata) = (topic.name.to_string(), p.metadata.unwrap().to_string());
                (name, p.partition_index, p.committed_offset, p.committed_leader_epoch, metadata)
            }));
        }
        stored.sort();
        stored
    }

    pub fn delete(&mut self) -> i16 {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![self.id.clone()]);
        only(self.client.call(2, &request).results).error_code
    }
}

/// A member of the classic protocol, on a connection of its own.
pub struct Classic {
    pub client: Client,
    pub join: JoinGroupRequest,
    pub generation: i32,
}

impl Classic {
    pub fn new(node: &Node, group: &Group, topic: &Topic) -> Self {
        let join = JoinGroupRequest::default()
            .with_group_id(group.id.clone())
            .with_session_timeout_ms(TIMEOUT_MS)
            .with_rebalance_timeout_ms(TIMEOUT_MS)
            .with_protocol_type(text("consumer"))
            .with_protocols(vec![protocol("range", topic)]);
        Self { client: node.client(), join, generation: -1 }
    }

    pub fn id(&self) -> StrBytes {
        self.join.member_id.clone()
    }

    #[track_caller]
    pub fn take_id(&mut self) {
        let reply = self.client.call(9, &self.join);
        assert_eq!(reply.error_code, MEMBER_ID_REQUIRED);
        self.join.member_id = reply.member_id;
    }

    #[track_caller]
    pub fn begin_join(&mut self) -> Pending<JoinGroupRequest> {
        if self.join.member_id.is_empty() && self.join.group_instance_id.is_none() {
            self.take_id();
        }
        self.client.send(9, &self.join)
    }

    #[track_caller]
    pub fn end_join(&mut self, pending: Pending<JoinGroupRequest>) -> JoinGroupResponse {
        let reply = self.client.receive(pending);
        assert_eq!(reply.error_code, NONE);
        (self.join.member_id, self.generation) = (reply.member_id.clone(), reply.generation_id);
        reply
    }

    #[track_caller]
    pub fn join(&mut self) -> JoinGroupResponse {
        let pending = self.begin_join();
        self.end_join(pending)
    }

    pub fn sync_request(&self, assignments: &[(StrBytes, Bytes)]) -> SyncGroupRequest {
        let assignments = assignments.iter().cloned().map(|(id, bytes)| {
            SyncGroupRequestAssignment::default().with_member_id(id).with_assignment(bytes)
        });
        SyncGroupRequest::default()
            .with_group_id(self.join.group_id.clone())
            .with_member_id(self.id())
            .with_group_instance_id(self.join.group_instance_id.clone())
            .with_generation_id(self.generation)
            .with_protocol_type(Some(self.join.protocol_type.clone()))
            .with_protocol_name(Some(self.join.protocols[0].name.clone()))
            .with_assignments(assignments.collect())
    }

    #[track_caller]
    pub fn sync(&mut self, assignments: &[(StrBytes, Bytes)]) -> Bytes {
        let reply = self.client.call(5, &self.sync_request(assignments));
        assert_eq!(reply.error_code, NONE);
        reply.assignment
    }

    /// Makes an empty group stable.
    #[track_caller]
    pub fn lead_alone(&mut self, assignment: Bytes) {
        self.join();
        self.sync(&[(self.id(), assignment)]);
    }

    pub fn heartbeat(&mut self) -> i16 {
        let request = HeartbeatRequest::default()
            .with_group_id(self.join.group_id.clone())
            .with_member_id(self.id())
            .with_group_instance_id(self.join.group_instance_id.clone())
            .with_generation_id(self.generation);
        self.client.call(4, &request).error_code
    }

    /// On another connection, since its own may be waiting.
    pub fn leave(&self, group: &mut Group) -> i16 {
        let request = LeaveGroupRequest::default()
            .with_group_id(group.id.clone())
            .with_members(vec![MemberIdentity::default().with_member_id(self.id())]);
        only(group.client.call(5, &request).members).error_code
    }
}

pub fn protocol(name: &str, topic: &Topic) -> JoinGroupRequestProtocol {
    let subscription = ConsumerProtocolSubscription::default().with_topics(vec![text(&topic.name)]);
    JoinGroupRequestProtocol::default()
        .with_name(text(name))
        .with_metadata(versioned(&subscription))
}

pub fn assignment(topic: &Topic, partitions: &[i32]) -> Bytes {
    let assigned = consumer_protocol_assignment::TopicPartition::default()
        .with_topic(topic.wire_name())
        .with_partitions(partitions.to_vec());
    versioned(&ConsumerProtocolAssignment::default().with_assigned_partitions(vec![assigned]))
}

pub fn partitions_in(assignment: Bytes) -> Vec<i32> {
    let decoded = ConsumerProtocolAssignment::decode(&mut assignment.slice(2..), 3).unwrap();
    decoded.assigned_partitions.into_iter().flat_map(|topic| topic.partitions).collect()
}

fn versioned(message: &impl Encodable) -> Bytes {
    let mut bytes = Vec::new();
    bytes.put_i16(3);
    message.encode(&mut bytes, 3).unwrap();
    bytes.into()
}

/// A member of the consumer protocol. Each heartbeat says everything.
pub struct Consumer {
    pub client: Client,
    pub request: ConsumerGroupHeartbeatRequest,
}

impl Consumer {
    pub fn new(node: &Node, group: &Group, id: &str, topic: &Topic) -> Self {
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(group.id.clone())
            .with_member_id(text(id))
            .with_rebalance_timeout_ms(TIMEOUT_MS)
            .with_subscribed_topic_names(Some(vec![topic.wire_name()]))
            .with_topic_partitions(Some(Vec::new()));
        Self { client: node.client(), request }
    }

    /// Takes on what the reply says, and acknowledges it with the next heartbeat.
    #[track_caller]
    pub fn heartbeat(&mut self) -> Vec<i32> {
        let reply = self.client.call(1, &self.request);
        assert_eq!(reply.error_code, NONE, "{:?}", reply.error_message);
        let owned = reply.assignment.unwrap().topic_partitions.into_iter().map(|topic| {
            TopicPartitions::default()
                .with_topic_id(topic.topic_id)
                .with_partitions(topic.partitions)
        });
        self.request.member_epoch = reply.member_epoch;
        let owned = self.request.topic_partitions.insert(owned.collect());
        let mut indexes: Vec<_> = owned.iter().flat_map(|topic| topic.partitions.clone()).collect();
        indexes.sort();
        indexes
    }

    /// The error code of a changed heartbeat, whose reply is dropped.
    pub fn try_with(&mut self, change: impl FnOnce(&mut ConsumerGroupHeartbeatRequest)) -> i16 {
        let mut request = self.request.clone();
        change(&mut request);
        self.client.call(1, &request).error_code
    }
}
