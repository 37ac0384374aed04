//! A whole node on the simulator, for the targets that talk to one over its listener.

use std::{cell::Cell, mem::ManuallyDrop, sync::Arc, thread::LocalKey, time::Duration};

use bytes::{Buf, Bytes, BytesMut};
use corelane_protocol::{
    ErrorCode, Request, Uuid,
    batch::BatchBuilder,
    frame,
    messages::{create_topics::*, metadata::MetadataRequest, produce::*},
};

use super::{load_settings, messages::request_frame};
use crate::{
    node::{self, layout::Layout},
    platform::{HostCpus, Io, Socket, sim::Sim},
};

pub(super) const PORT: u16 = 9092;
/// A start costs as much as dozens of inputs. So a finding may need those before it.
const INPUTS_PER_START: u32 = 100;
const PATIENCE: Duration = Duration::from_millis(300);
const SETTINGS: &str = "
    controller.quorum.voters=1@n1:9093
    controller.listener.names=CONTROLLER
    log.dirs=/data,/more
    admin.listener=
    broker.session.timeout.ms=1000000000
    replica.lag.time.max.ms=1000000000
    offsets.topic.num.partitions=1
    transaction.state.log.num.partitions=1
    group.initial.rebalance.delay.ms=0";

/// Node 1, which is the controller too, with the topic `t` of one partition.
pub(super) struct Rig {
    pub(super) sim: Sim,
    pub(super) cluster_id: Uuid,
    pub(super) topic_id: Uuid,
    inputs: u32,
}

/// Never dropped with its thread, whose other locals may be gone by then.
pub(super) type Kept = Cell<Option<ManuallyDrop<Rig>>>;

impl Rig {
    /// Runs `input` on the rig that was kept, or on a new one, and sees that the node still runs.
    pub(super) fn reuse(
        kept: &'static LocalKey<Kept>,
        new: fn() -> Self,
        input: impl AsyncFnOnce(&Self),
    ) {
        let rig = kept.take().map(ManuallyDrop::into_inner);
        let mut rig = rig.filter(|rig| rig.inputs < INPUTS_PER_START).unwrap_or_else(new);
        rig.sim.run(input(&rig));
        assert!(rig.sim.host("n1").is_running(), "the node has stopped");
        rig.inputs += 1;
        kept.set(Some(ManuallyDrop::new(rig)));
    }

    /// `replicas` has 1, and perhaps 2. That node goes silent, but stays registered.
    pub(super) fn start(replicas: &[i32], settings: &str) -> Self {
        let sim = Sim::new(1);
        replicas.iter().for_each(|node| start_node(&sim, *node, settings));
        let io = sim.io();
        let (cluster_id, topic_id) = sim.run(async {
            let everything = MetadataRequest { topics: None, ..Default::default() };
            let cluster =
                insist(&io, 1, &everything, |it| it.brokers.len() == replicas.len()).await;
            let assignment =
                CreatableReplicaAssignment { partition_index: 0, broker_ids: replicas.to_vec() };
            let topic = CreatableTopic {
                name: "t".into(),
                num_partitions: -1,
                replication_factor: -1,
                assignments: vec![assignment],
                configs: Vec::new(),
            };
            let creation = CreateTopicsRequest { topics: vec![topic], ..Default::default() };
            let topic_id = insist(&io, 1, &creation, |_| true).await.topics[0].topic_id;
            let is_stored = |it: &ProduceResponse| {
                it.responses[0].partition_responses[0].error_code == ErrorCode::NONE
            };
            for _ in 0..2 {
                insist(&io, replicas[0], &produce(topic_id, -1, BatchBuilder::new()), is_stored)
                    .await;
            }
            (cluster.cluster_id.and_then(|id| id.parse().ok()).expect("a cluster's id"), topic_id)
        });
        sim.host("n2").pause();
        Self { sim, cluster_id, topic_id, inputs: 0 }
    }
}

fn start_node(sim: &Sim, id: i32, more: &str) {
    let roles = match id {
        1 => "listeners=PLAINTEXT://:9092,CONTROLLER://:9093",
        _ => "process.roles=broker\nlisteners=PLAINTEXT://:9092",
    };
    let settings = format!("node.id={id}\ncore.count=1\n{roles}{SETTINGS}\n{more}");
    let config = load_settings(settings.as_bytes()).expect("valid settings");
    let cpus = HostCpus { allowed: vec![0], ..HostCpus::default() };
    let layout = Layout::plan(&config, &cpus).expect("the cores may share a CPU");
    sim.host(&format!("n{id}")).start(async |io| node::run(io, Arc::new(config), layout).await);
}

/// One record for `t`.
pub(super) fn produce(topic_id: Uuid, acks: i16, mut batch: BatchBuilder) -> ProduceRequest {
    batch.push(0, Some(b"k"), Some(b"v"));
    let partition_data =
        vec![PartitionProduceData { index: 0, records: Some(batch.build().to_bytes()) }];
    let topic_data = vec![TopicProduceData { name: "t".into(), topic_id, partition_data }];
    ProduceRequest { transactional_id: None, acks, timeout_ms: 100, topic_data }
}

/// Repeats a request, in its newest version, until the answer is `wanted`.
pub(super) async fn insist<R: Request>(
    io: &Io,
    node: i32,
    request: &R,
    wanted: impl Fn(&R::Response) -> bool,
) -> R::Response {
    let version = *R::VERSIONS.end();
    loop {
        if let Some(mut wire) = Wire::dial(io, node).await
            && let Some(reply) = wire.exchange(&request_frame(request, version)).await
            && let Ok((_, response)) = frame::decode_response::<R>(reply, version)
            && wanted(&response)
        {
            return response;
        }
        io.sleep(Duration::from_millis(10)).await;
    }
}

/// Frames without their sizes. `None` if the connection has ended, or is silent.
pub(super) struct Wire {
    io: Io,
    socket: Socket,
    unread: BytesMut,
}

impl Wire {
    pub(super) fn new(io: &Io, socket: Socket) -> Self {
        Self { io: io.clone(), socket, unread: BytesMut::new() }
    }

    pub(super) async fn dial(io: &Io, node: i32) -> Option<Self> {
        Some(Self::new(io, io.connect(&format!("n{node}"), PORT).await.ok()?))
    }

    pub(super) async fn send(&self, frame: &[u8]) -> Option<()> {
        let sized = [&(frame.len() as u32).to_be_bytes(), frame].concat();
        self.io.send(&self.socket, &mut vec![sized.into()], false).await.ok()
    }

    pub(super) async fn receive(&mut self) -> Option<Bytes> {
        let deadline = self.io.now() + PATIENCE;
        while self.unread.len() < 4 || self.unread.len() < 4 + (&self.unread[..]).get_u32() as usize
        {
            self.unread.reserve(4096);
            let more = self.io.recv(&self.socket, std::mem::take(&mut self.unread));
            let (count, filled) = self.io.timeout_at(deadline, more).await?;
            self.unread = count.is_ok_and(|count| count > 0).then_some(filled)?;
        }
        let size = self.unread.get_u32() as usize;
        Some(self.unread.split_to(size).freeze())
    }

    pub(super) async fn exchange(&mut self, frame: &[u8]) -> Option<Bytes> {
        self.send(frame).await?;
        self.receive().await
    }
}
