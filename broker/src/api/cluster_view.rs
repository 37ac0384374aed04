//! What the APIs that describe the cluster have in common.

use corelane_protocol::{BrokerId, ErrorCode};
use corelane_quorum::{Image, PartitionState, topic_name};

use super::Call;
use crate::security::{Access, Operation, Resource};

pub(super) const NO_BROKER: i32 = -1;

/// One image, as the clients of one listener see it.
pub(super) struct ClusterView {
    pub image: Image,
    /// The brokers that are unfenced and have the listener, in order of id.
    online: Vec<BrokerId>,
    this_broker: BrokerId,
}

impl ClusterView {
    pub fn of(call: &Call<'_>) -> Self {
        Self::new(call.image(), call.listener, call.config.node_id)
    }

    pub fn new(image: Image, listener: &str, this_broker: BrokerId) -> Self {
        let online = image.brokers().filter(|b| !b.fenced && b.endpoint(listener).is_some());
        let online = online.map(|broker| broker.id).collect();
        Self { image, online, this_broker }
    }

    pub fn is_online(&self, broker: BrokerId) -> bool {
        self.online.binary_search(&broker).is_ok()
    }

    /// Where clients should send admin requests. Any broker takes them.
    pub fn controller_id(&self) -> i32 {
        match self.is_online(self.this_broker) {
            true => self.this_broker.0,
            false => self.online.first().map_or(NO_BROKER, |broker| broker.0),
        }
    }

    pub fn online_leader(&self, partition: &PartitionState) -> Option<BrokerId> {
        partition.leader.filter(|leader| self.is_online(*leader))
    }

    pub fn offline_replicas(&self, partition: &PartitionState) -> Vec<i32> {
        let is_offline = |id: &&BrokerId| !self.is_online(**id) || partition.offline.contains(id);
        partition.replicas.iter().filter(is_offline).map(|id| id.0).collect()
    }
}

pub(super) fn wire_ids(brokers: &[BrokerId]) -> Vec<i32> {
    brokers.iter().map(|broker| broker.0).collect()
}

/// Nothing is told to one who may not describe the cluster.
pub(super) fn cluster_operations(access: Access<'_>) -> i32 {
    match access.may(Operation::Describe, Resource::Cluster) {
        true => access.operations(Resource::Cluster),
        false => 0,
    }
}

/// Why there is no topic of this name.
pub(super) fn missing_topic_error(name: &str) -> ErrorCode {
    topic_name::check(name).map_or_else(|bad| bad.code, |()| ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}
