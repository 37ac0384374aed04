//! Several nodes that share a quorum.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use kafka_protocol::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::metadata_response::MetadataResponsePartition;
use kafka_protocol::messages::*;

use super::*;

pub type Quorum = describe_quorum_response::PartitionData;

/// Nodes by id.
pub struct Cluster(BTreeMap<i32, Node>);

impl Cluster {
    /// Combined nodes 1, 2 and 3, not yet started.
    pub fn of_three() -> Self {
        Self::of(&[Roles::Combined; 3])
    }

    /// Nodes 1, 2, ..., not yet started, whose controllers are the `controller.quorum.voters`.
    pub fn of(roles: &[Roles]) -> Self {
        let cluster = Self::without_quorum(roles);
        let voters: Vec<_> = cluster.controllers().map(Node::as_voter).collect();
        cluster.write_setting("controller.quorum.voters", &voters.join(","));
        cluster
    }

    /// As [`Cluster::of`], but they find each other by `controller.quorum.bootstrap.servers`.
    pub fn with_bootstrap_servers(roles: &[Roles]) -> Self {
        let cluster = Self::without_quorum(roles);
        let servers = cluster.controllers().map(|node| node.controller_address().to_string());
        let servers = servers.collect::<Vec<_>>().join(",");
        cluster.write_setting("controller.quorum.bootstrap.servers", &servers);
        cluster
    }

    /// Neighbours differ in core count and engine, as they may in any cluster.
    fn without_quorum(roles: &[Roles]) -> Self {
        let shapes = [(2, "auto"), (1, "epoll"), (3, "auto")];
        let shapes = shapes.map(|(cores, engine)| Shape { cores, engine }).into_iter().cycle();
        let nodes = (1..).zip(roles).zip(shapes);
        Self(
            nodes
                .map(|((id, &roles), shape)| (id, Node::without_quorum(id, roles, shape)))
                .collect(),
        )
    }

    fn write_setting(&self, key: &str, value: &str) {
        self.0.values().for_each(|node| node.write_setting(key, value));
    }

    pub fn set(&mut self, key: &str, value: impl ToString) -> &mut Self {
        for node in self.0.values_mut() {
            node.set(key, value.to_string());
        }
        self
    }

    /// Starts the nodes that are down, and waits until every broker lists all of them.
    pub fn start(&mut self) -> &mut Self {
        self.0.values_mut().filter(|node| !node.is_up()).for_each(Node::launch);
        for node in self.0.values_mut() {
            node.await_serving();
        }
        let all: Vec<_> = self.brokers().map(|node| node.id).collect();
        for node in self.brokers() {
            wait_until("each broker lists the others", || node.client().broker_ids() == all);
        }
        self
    }

    pub fn assert_running(&mut self) {
        self.0.values_mut().filter(|node| node.is_up()).for_each(Node::assert_running);
    }

    pub fn brokers(&self) -> impl Iterator<Item = &Node> {
        self.0.values().filter(|node| node.roles != Roles::Controller)
    }

    pub fn controllers(&self) -> impl Iterator<Item = &Node> {
        self.0.values().filter(|node| node.roles != Roles::Broker)
    }

    /// The addresses of the brokers that are up, for `bootstrap.servers`.
    pub fn servers(&self) -> String {
        let up = self.brokers().filter(|node| node.is_up());
        up.map(|node| node.address().to_string()).collect::<Vec<_>>().join(",")
    }

    /// A connection to a broker that is up.
    pub fn client(&self) -> Client {
        self.brokers().find(|node| node.is_up()).expect("no broker is up").client()
    }

    /// A topic with a replica of each partition on every broker, of which two must be in sync.
    pub fn replicated_topic(&self, partitions: i32) -> Topic {
        let topic = Topic::unknown().creatable(partitions, &[("min.insync.replicas", "2")]);
        self.create(topic.with_replication_factor(self.brokers().count() as i16))
    }

    /// A topic with one partition on these brokers.
    pub fn topic_on(&self, replicas: &[i32], configs: &[(&str, &str)]) -> Topic {
        let replicas = replicas.iter().copied().map(BrokerId).collect();
        let assignment = CreatableReplicaAssignment::default().with_broker_ids(replicas);
        let topic = Topic::unknown().creatable(-1, configs).with_replication_factor(-1);
        self.create(topic.with_assignments(vec![assignment]))
    }

    fn create(&self, topic: CreatableTopic) -> Topic {
        let created = only(self.client().call(7, &create_topics(vec![topic])).topics);
        assert_eq!(created.error_code, NONE, "{:?}", created.error_message);
        let topic = Topic { name: created.name.to_string(), id: created.topic_id };
        self.await_in_sync(&topic);
        topic
    }

    /// Waits until every broker that is up says so of every partition.
    #[track_caller]
    pub fn await_partitions(
        &self,
        what: &str,
        topic: &Topic,
        holds: impl Fn(&MetadataResponsePartition) -> bool,
    ) {
        for node in self.brokers().filter(|node| node.is_up()) {
            let mut client = node.client();
            wait_until(what, || {
                let partitions = client.describe(topic).partitions;
                !partitions.is_empty() && partitions.iter().all(&holds)
            });
        }
    }

    /// Waits until the replicas in sync are exactly those that are up.
    #[track_caller]
    pub fn await_in_sync(&self, topic: &Topic) {
        self.await_partitions("just the live replicas are in sync", topic, |partition| {
            let is_right = |id: &BrokerId| self[id.0].is_up() == partition.isr_nodes.contains(id);
            partition.leader_id.0 >= 0 && partition.replica_nodes.iter().all(is_right)
        });
    }

    /// Waits for a leader that is up and serves.
    #[track_caller]
    pub fn leader(&self, topic: &Topic, index: i32) -> i32 {
        let mut leader = -1;
        wait_until("the partition has a leader", || {
            let partitions = self.client().describe(topic).partitions;
            let partition = partitions.iter().find(|it| it.partition_index == index);
            leader = partition.map_or(-1, |it| it.leader_id.0);
            let node = self.0.get(&leader).filter(|node| node.is_up());
            node.is_some_and(|node| node.client().lookup(topic, index, LATEST).error_code == NONE)
        });
        leader
    }

    #[track_caller]
    pub fn append(&self, topic: &Topic, index: i32, batch: &Batch) -> i64 {
        self[self.leader(topic, index)].client().append(topic, index, batch)
    }

    #[track_caller]
    pub fn values(&self, topic: &Topic, index: i32) -> Vec<String> {
        values(&self[self.leader(topic, index)].client().read_all(topic, index))
    }

    /// Waits for a quorum that has a live leader and meets the condition.
    #[track_caller]
    pub fn await_quorum(&self, what: &str, holds: impl Fn(&Quorum) -> bool) -> Quorum {
        let topic = TopicData::default()
            .with_topic_name(TopicName(text("__cluster_metadata")))
            .with_partitions(vec![PartitionData::default()]);
        let request = DescribeQuorumRequest::default().with_topics(vec![topic]);
        let mut found = None;
        wait_until(what, || {
            let reply = self.client().call(2, &request);
            found = reply.topics.into_iter().flat_map(|topic| topic.partitions).next();
            found.as_ref().is_some_and(|it| {
                it.error_code == NONE && self[it.leader_id.0].is_up() && holds(it)
            })
        });
        found.unwrap()
    }

    #[track_caller]
    pub fn active_controller(&self) -> i32 {
        self.await_quorum("a controller is active", |_| true).leader_id.0
    }
}

impl Index<i32> for Cluster {
    type Output = Node;

    fn index(&self, id: i32) -> &Node {
        &self.0[&id]
    }
}

impl IndexMut<i32> for Cluster {
    fn index_mut(&mut self, id: i32) -> &mut Node {
        self.0.get_mut(&id).unwrap()
    }
}

impl Client {
    /// The brokers that Metadata lists, in order.
    pub fn broker_ids(&mut self) -> Vec<i32> {
        let reply = self.call(12, &MetadataRequest::default().with_topics(Some(Vec::new())));
        let mut ids: Vec<_> = reply.brokers.iter().map(|broker| broker.node_id.0).collect();
        ids.sort_unstable();
        ids
    }

    pub fn cluster_id(&mut self) -> String {
        self.call(0, &DescribeClusterRequest::default()).cluster_id.to_string()
    }
}
