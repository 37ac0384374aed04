//! The replicas that a topic lists as throttled.

use std::collections::BTreeSet;

use corelane_protocol::BrokerId;
use corelane_quorum::settings::Configs;

use super::{setting::items, values::Field};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ReplicaSet {
    All,
    /// Partitions and brokers.
    Only(BTreeSet<(i32, BrokerId)>),
}

impl ReplicaSet {
    pub(crate) fn followers_in(topic: &Configs) -> Option<Self> {
        Self::parse(topic.get("follower.replication.throttled.replicas")?)
    }

    pub(crate) fn contains(&self, partition: i32, broker: BrokerId) -> bool {
        match self {
            Self::All => true,
            Self::Only(listed) => listed.contains(&(partition, broker)),
        }
    }
}

/// Numbers too large to name a partition or a broker are left out.
impl Field for ReplicaSet {
    fn parse(value: &str) -> Option<Self> {
        let pairs = items(value).filter_map(|item| {
            let (partition, broker) = item.split_once(':')?;
            Some((partition.parse().ok()?, BrokerId(broker.parse().ok()?)))
        });
        Some(if value.trim() == "*" { Self::All } else { Self::Only(pairs.collect()) })
    }
}
