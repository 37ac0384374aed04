//! The records of the metadata log.
//!
//! These types are stored, so their fields are frozen. To store more, add a variant at the end of
//! [`Record`], and write it only once the cluster's format level says that every node can read it.

use std::collections::BTreeMap;

use corelane_protocol::{BrokerId, LeaderEpoch, TopicId, Uuid};
use rkyv::{
    Archive, Deserialize, Serialize,
    with::{AsBox, AsVec, Map},
};

use crate::{
    Member,
    acl::Acl,
    archived::{AsBrokerId, AsLeaderEpoch, AsUuid},
    scram::{ScramChange, ScramReset},
    settings::Owner,
};

/// Each variant is archived behind a pointer, so a new one leaves the others' bytes as they are.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Record {
    Cluster(#[rkyv(with = AsBox)] Cluster),
    /// Adds a registration, or replaces the one with the same id.
    Broker(#[rkyv(with = AsBox)] Broker),
    BrokerRemoved(#[rkyv(with = AsBox)] BrokerRemoved),
    TopicCreated(#[rkyv(with = AsBox)] TopicCreated),
    TopicConfigs(#[rkyv(with = AsBox)] TopicConfigs),
    TopicDeleted(#[rkyv(with = AsBox)] TopicDeleted),
    Partition(#[rkyv(with = AsBox)] Partition),
    ProducerIds(#[rkyv(with = AsBox)] ProducerIds),
    Quorum(#[rkyv(with = AsBox)] Quorum),
    Settings(#[rkyv(with = AsBox)] Settings),
    AclAdded(#[rkyv(with = AsBox)] Acl),
    AclRemoved(#[rkyv(with = AsBox)] Acl),
    ClientQuota(#[rkyv(with = AsBox)] crate::client_quota::QuotaChange),
    ScramChange(#[rkyv(with = AsBox)] ScramChange),
    ScramReset(#[rkyv(with = AsBox)] ScramReset),
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Cluster {
    #[rkyv(with = AsUuid)]
    pub id: Uuid,
    pub format_level: u16,
}

/// Where one listener of a node is reached.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Endpoint {
    pub name: String,
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Broker {
    #[rkyv(with = AsBrokerId)]
    pub id: BrokerId,
    /// Rises with each registration, so that messages from an earlier one can be told apart.
    pub epoch: i64,
    /// Drawn anew each time the process starts.
    #[rkyv(with = AsUuid)]
    pub incarnation: Uuid,
    pub endpoints: Vec<Endpoint>,
    pub rack: Option<String>,
    #[rkyv(with = Map<AsUuid>)]
    pub directories: Vec<Uuid>,
    pub fenced: bool,
    pub shutting_down: bool,
}

impl Broker {
    pub fn endpoint(&self, listener: &str) -> Option<&Endpoint> {
        self.endpoints.iter().find(|endpoint| endpoint.name == listener)
    }

    /// Whether it may become a leader or join an ISR.
    pub fn is_active(&self) -> bool {
        !self.fenced && !self.shutting_down
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct BrokerRemoved {
    #[rkyv(with = AsBrokerId)]
    pub id: BrokerId,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct TopicCreated {
    #[rkyv(with = AsUuid)]
    pub id: TopicId,
    pub name: String,
}

/// Replaces all the settings of a topic.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct TopicConfigs {
    #[rkyv(with = AsUuid)]
    pub id: TopicId,
    #[rkyv(with = AsVec)]
    pub configs: BTreeMap<String, String>,
}

/// Replaces all the settings of a group, of a broker, or that brokers have by default.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Settings {
    pub owner: Owner,
    #[rkyv(with = AsVec)]
    pub configs: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct TopicDeleted {
    #[rkyv(with = AsUuid)]
    pub id: TopicId,
}

/// Replaces the state of a partition, or adds the topic's next partition.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Partition {
    #[rkyv(with = AsUuid)]
    pub topic: TopicId,
    pub index: u32,
    pub state: PartitionState,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct PartitionState {
    /// The preferred leader comes first.
    #[rkyv(with = Map<AsBrokerId>)]
    pub replicas: Vec<BrokerId>,
    #[rkyv(with = Map<AsBrokerId>)]
    pub isr: Vec<BrokerId>,
    /// Replicas outside the ISR that still hold every committed record.
    #[rkyv(with = Map<AsBrokerId>)]
    pub elr: Vec<BrokerId>,
    /// Replicas that left the ELR because they may have lost data.
    #[rkyv(with = Map<AsBrokerId>)]
    pub last_known_elr: Vec<BrokerId>,
    #[rkyv(with = Map<AsBrokerId>)]
    pub adding_replicas: Vec<BrokerId>,
    #[rkyv(with = Map<AsBrokerId>)]
    pub removing_replicas: Vec<BrokerId>,
    /// Replicas that their running broker cannot serve. They neither lead nor join the ISR.
    #[rkyv(with = Map<AsBrokerId>)]
    pub offline: Vec<BrokerId>,
    #[rkyv(with = Map<AsBrokerId>)]
    pub leader: Option<BrokerId>,
    #[rkyv(with = AsLeaderEpoch)]
    pub leader_epoch: LeaderEpoch,
    /// Rises with every change of this state.
    pub partition_epoch: i32,
}

impl PartitionState {
    /// A new partition, led by the first replica of `isr`.
    pub fn new(replicas: Vec<BrokerId>, isr: Vec<BrokerId>) -> Self {
        Self {
            leader: isr.first().copied(),
            replicas,
            isr,
            elr: Vec::new(),
            last_known_elr: Vec::new(),
            adding_replicas: Vec::new(),
            removing_replicas: Vec::new(),
            offline: Vec::new(),
            leader_epoch: LeaderEpoch(0),
            partition_epoch: 0,
        }
    }

    pub fn is_reassigning(&self) -> bool {
        !self.adding_replicas.is_empty() || !self.removing_replicas.is_empty()
    }
}

/// Every producer id below `next` has been handed to some broker.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct ProducerIds {
    pub next: i64,
}

/// Replaces the members of the quorum, from the moment that it is committed.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Quorum {
    pub members: Vec<Member>,
}
