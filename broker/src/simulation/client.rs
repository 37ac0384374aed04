//! What every simulated client needs: connections, and an idea of who leads each partition.

use std::{collections::BTreeMap, time::Duration};

use corelane_protocol::{ErrorCode, Request, Str, TopicId, messages::metadata::MetadataRequest};

use super::connection::Connection;
use crate::platform::Io;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PartitionKey {
    pub(super) topic: Str,
    pub(super) topic_id: TopicId,
    pub(super) index: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct PartitionInfo {
    /// -1 if there is none.
    pub(super) leader: i32,
    pub(super) epoch: i32,
    pub(super) replicas: Vec<i32>,
    pub(super) isr: Vec<i32>,
}

pub(super) type Partitions = BTreeMap<PartitionKey, PartitionInfo>;

pub(super) struct Client {
    pub(super) io: Io,
    pub(super) rng: fastrand::Rng,
    /// As in the Java client, a leader epoch never goes back, whatever a stale broker says.
    pub(super) partitions: Partitions,
    brokers: Vec<i32>,
    connections: BTreeMap<i32, Connection>,
    forgotten: Partitions,
}

impl Client {
    pub(super) fn new(io: Io, brokers: Vec<i32>) -> Self {
        let rng = fastrand::Rng::with_seed(io.random());
        let (partitions, connections, forgotten) = Default::default();
        Self { io, rng, partitions, brokers, connections, forgotten }
    }

    pub(super) fn any_broker(&mut self) -> i32 {
        self.brokers[self.rng.usize(..self.brokers.len())]
    }

    pub(super) async fn back_off(&mut self) {
        self.io.sleep(Duration::from_millis(self.rng.u64(20..300))).await;
    }

    /// Sends all requests before it reads any response. Returns those that came.
    pub(super) async fn pipeline<R: Request>(
        &mut self,
        node: i32,
        requests: &[R],
    ) -> Vec<R::Response> {
        let mut responses = Vec::new();
        let exchange = async {
            let mut connection = match self.connections.remove(&node) {
                Some(connection) => connection,
                None if node < 0 => return None,
                None => Connection::open(&self.io, node).await?,
            };
            for request in requests {
                connection.send(request).await?;
            }
            for _ in requests {
                responses.push(connection.receive::<R>().await?);
            }
            self.connections.insert(node, connection)
        };
        exchange.await;
        responses
    }

    pub(super) async fn call<R: Request>(&mut self, node: i32, request: R) -> Option<R::Response> {
        self.pipeline(node, &[request]).await.pop()
    }

    pub(super) async fn call_any<R: Request>(&mut self, request: R) -> Option<R::Response> {
        let node = self.any_broker();
        self.call(node, request).await
    }

    /// Every partition as this one broker sees it.
    pub(super) async fn view_of(&mut self, node: i32) -> Option<Partitions> {
        let topics =
            self.call(node, MetadataRequest { topics: None, ..Default::default() }).await?;
        let mut partitions = Partitions::new();
        for topic in topics.topics.into_iter().filter(|topic| topic.error_code == ErrorCode::NONE) {
            let (name, topic_id) = (topic.name.expect("a listed topic has a name"), topic.topic_id);
            partitions.extend(topic.partitions.into_iter().map(|it| {
                let (replicas, isr) = (it.replica_nodes, it.isr_nodes);
                (
                    PartitionKey { topic: name.clone(), topic_id, index: it.partition_index },
                    PartitionInfo { leader: it.leader_id, epoch: it.leader_epoch, replicas, isr },
                )
            }));
        }
        Some(partitions)
    }

    /// Asks any one broker, and keeps what it had if that does not answer.
    pub(super) async fn refresh(&mut self) {
        let node = self.any_broker();
        let Some(view) = self.view_of(node).await else { return };
        self.forgotten.append(&mut self.partitions);
        for (key, told) in view {
            let known = self.forgotten.remove(&key).filter(|known| known.epoch > told.epoch);
            self.partitions.insert(key, known.unwrap_or(told));
        }
    }

    /// Follows the hint in an error.
    pub(super) fn learn_leader(&mut self, key: &PartitionKey, leader: i32, epoch: i32) {
        if let Some(info) = self.partitions.get_mut(key).filter(|info| info.epoch < epoch) {
            (info.leader, info.epoch) = (leader, epoch);
        }
    }

    /// The leader of one of the wanted partitions, and all of them that it leads, with their epochs.
    pub(super) fn pick_leader(
        &mut self,
        is_wanted: impl Fn(&PartitionKey) -> bool,
    ) -> Option<(i32, Vec<(PartitionKey, i32)>)> {
        let led = self.partitions.iter().filter(|(key, info)| info.leader >= 0 && is_wanted(key));
        let led: Vec<_> = led.collect();
        let leader = self.rng.choice(&led)?.1.leader;
        let its_own = led.into_iter().filter(|(_, info)| info.leader == leader);
        Some((leader, its_own.map(|(key, info)| (key.clone(), info.epoch)).collect()))
    }
}
