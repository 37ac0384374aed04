//! Whole nodes on the simulator, seen through their listeners.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc, time::Duration};

use bytes::{Buf, BytesMut};
use corelane_protocol::{
    Encoder, ErrorCode, Request, Uuid,
    batch::BatchBuilder,
    frame,
    messages::{create_topics::*, describe_quorum as quorum, metadata::*, produce::*},
};

use crate::{
    config::Config,
    node::{self, layout::Layout},
    platform::{
        HostCpus,
        sim::{Exit, Host, Sim},
    },
};

pub const CLIENTS: u16 = 9092;
pub const CONTROLLERS: u16 = 9093;
pub const SESSION: Duration = Duration::from_secs(9);
pub const COMBINED: &str = "listeners=PLAINTEXT://:9092,CONTROLLER://:9093";
pub const BROKER: &str = "process.roles=broker\nlisteners=PLAINTEXT://:9092";
pub const CONTROLLER: &str = "process.roles=controller\nlisteners=CONTROLLER://:9093";
pub const THREE_VOTERS: &str = "controller.quorum.voters=1@n1:9093,2@n2:9093,3@n3:9093";

pub type Ending = Exit<Result<(), String>>;

pub struct Cluster {
    pub sim: Sim,
    shared_settings: String,
    own_settings: RefCell<BTreeMap<i32, String>>,
}

impl Cluster {
    pub fn new(seed: u64, shared_settings: &str) -> Self {
        let sim = Sim::new(seed);
        sim.set_time_limit(Duration::from_secs(300));
        Self { sim, shared_settings: shared_settings.to_owned(), own_settings: RefCell::default() }
    }

    /// Three combined nodes that serve the topic `t`, whose partition `n - 1` prefers node `n`.
    pub fn of_three(seed: u64, settings: &str) -> Self {
        let cluster = Self::new(seed, &format!("{THREE_VOTERS}\n{settings}"));
        (1..=3).for_each(|node| drop(cluster.start(node, COMBINED)));
        cluster.sim.run(async {
            cluster.until_brokers(1, &[1, 2, 3]).await;
            assert_eq!(cluster.create(1, "t", 3, 3).await, Some(ErrorCode::NONE));
            cluster.until_in_sync(1, 3).await;
        });
        cluster
    }

    pub fn host(&self, node: i32) -> Host {
        self.sim.host(&format!("n{node}"))
    }

    pub fn start(&self, node: i32, settings: &str) -> Ending {
        self.own_settings.borrow_mut().insert(node, settings.to_owned());
        self.restart(node)
    }

    pub fn config(&self, node: i32, own: &str) -> Arc<Config> {
        let text = format!(
            "node.id={node}\nlog.dirs=/data\ncontroller.listener.names=CONTROLLER\n{}\n{own}",
            self.shared_settings
        );
        Arc::new(Config::from_text(&text).unwrap())
    }

    pub fn restart(&self, node: i32) -> Ending {
        let config = self.config(node, &self.own_settings.borrow()[&node]);
        let layout =
            Layout::plan(&config, &HostCpus { allowed: vec![0], ..HostCpus::default() }).unwrap();
        self.host(node).start(async |io| {
            node::run(io, config, layout).await.map_err(|error| error.to_string())
        })
    }

    /// In the newest version. `None` if the node does not answer within a second.
    pub async fn ask<R: Request>(&self, node: i32, port: u16, request: &R) -> Option<R::Response> {
        let (io, version) = (self.sim.io(), *R::VERSIONS.end());
        let exchange = async {
            let socket = io.connect(&format!("n{node}"), port).await.ok()?;
            let (mut out, mut buffer) = (Encoder::new(), BytesMut::new());
            frame::encode_request(&mut out, 1, "test", version, request);
            io.send(&socket, &mut vec![out.take().0], false).await.ok()?;
            while buffer.len() < 4 || buffer.len() < 4 + (&buffer[..]).get_u32() as usize {
                let (count, filled) = io.recv(&socket, buffer).await;
                buffer = count.ok().filter(|count| *count > 0).map(|_| filled)?;
            }
            Some(frame::decode_response::<R>(buffer.freeze().slice(4..), version).unwrap().1)
        };
        io.timeout_at(io.now() + Duration::from_secs(1), exchange).await.flatten()
    }

    pub async fn until<T>(&self, check: impl AsyncFn() -> Option<T>) -> T {
        loop {
            if let Some(found) = check().await {
                return found;
            }
            self.sim.sleep(Duration::from_millis(20)).await;
        }
    }

    pub async fn metadata(&self, node: i32) -> Option<MetadataResponse> {
        self.ask(node, CLIENTS, &MetadataRequest { topics: None, ..Default::default() }).await
    }

    /// The partitions of `t`.
    pub async fn partitions(&self, node: i32) -> Option<Vec<MetadataResponsePartition>> {
        let topics = self.metadata(node).await?.topics;
        Some(topics.into_iter().find(|topic| topic.name.as_deref() == Some("t"))?.partitions)
    }

    pub async fn leaders(&self, node: i32) -> Option<Vec<i32>> {
        Some(self.partitions(node).await?.iter().map(|partition| partition.leader_id).collect())
    }

    pub async fn until_brokers(&self, node: i32, ids: &[i32]) {
        self.until(async || {
            let listed = self.metadata(node).await?.brokers;
            listed.iter().map(|broker| &broker.node_id).eq(ids).then_some(())
        })
        .await;
    }

    pub async fn until_in_sync(&self, node: i32, count: usize) {
        self.until(async || {
            let partitions = self.partitions(node).await?;
            partitions
                .iter()
                .all(|it| it.isr_nodes.len() == count && it.leader_id > 0)
                .then_some(())
        })
        .await;
    }

    pub async fn create(
        &self,
        node: i32,
        name: &str,
        partitions: i32,
        replicas: i16,
    ) -> Option<ErrorCode> {
        let topic = CreatableTopic {
            name: name.into(),
            num_partitions: partitions,
            replication_factor: replicas,
            ..Default::default()
        };
        let request = CreateTopicsRequest { topics: vec![topic], ..Default::default() };
        Some(self.ask(node, CLIENTS, &request).await?.topics[0].error_code)
    }

    /// Writes one record to a partition of `t` with `acks=all`, at the leader that `node` names.
    pub async fn produce(&self, node: i32, index: i32) -> Option<i64> {
        let topic = self
            .metadata(node)
            .await?
            .topics
            .into_iter()
            .find(|it| it.name.as_deref() == Some("t"))?;
        let leader = Some(topic.partitions[index as usize].leader_id).filter(|id| *id > 0)?;
        let mut batch = BatchBuilder::new();
        batch.push(self.sim.io().wall_ms(), None, Some(b"value"));
        let batch = batch.build();
        let records = Some([&batch.header.to_bytes()[..], &batch.body].concat().into());
        let partition_data = vec![PartitionProduceData { index, records }];
        let data =
            TopicProduceData { topic_id: topic.topic_id, partition_data, ..Default::default() };
        let request = ProduceRequest {
            acks: -1,
            timeout_ms: 5000,
            topic_data: vec![data],
            ..Default::default()
        };
        let result =
            &self.ask(leader, CLIENTS, &request).await?.responses[0].partition_responses[0];
        (result.error_code == ErrorCode::NONE).then_some(result.base_offset)
    }

    pub async fn quorum(&self, node: i32, port: u16) -> quorum::PartitionData {
        let partitions = vec![quorum::request::PartitionData { partition_index: 0 }];
        let topic =
            quorum::request::TopicData { topic_name: "__cluster_metadata".into(), partitions };
        let request = quorum::DescribeQuorumRequest { topics: vec![topic] };
        self.until(async || self.ask(node, port, &request).await?.topics.pop()?.partitions.pop())
            .await
    }

    pub async fn voters(&self, node: i32) -> Vec<(i32, Uuid)> {
        let voters = self.quorum(node, CONTROLLERS).await.current_voters;
        voters.iter().map(|voter| (voter.replica_id, voter.replica_directory_id)).collect()
    }
}

/// The other two of three nodes.
pub fn others(node: i32) -> [i32; 2] {
    [node % 3 + 1, (node + 1) % 3 + 1]
}
