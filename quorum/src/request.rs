//! What can be asked of the controller, and its answers, as plain data that can cross the network.

use std::ops::Range;

use corelane_protocol::{BrokerId, ErrorCode, LeaderEpoch, TopicId, Uuid};
use rkyv::{Archive, Deserialize, Serialize, with::Map};

use crate::{
    Endpoint, Member, MemberId, PartitionState,
    acl::{Acl, AclFilter},
    archived::{AsBrokerAndEpoch, AsBrokerId, AsErrorCode, AsLeaderEpoch, AsUuid},
    scram::ScramChange,
    settings::SettingsChange,
};

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Request {
    CreateTopics {
        topics: Vec<NewTopic>,
        validate_only: bool,
    },
    DeleteTopics(Vec<TopicRef>),
    CreatePartitions {
        topics: Vec<MorePartitions>,
        validate_only: bool,
    },
    RegisterBroker(Registration),
    AllocateProducerIds {
        #[rkyv(with = AsBrokerId)]
        broker: BrokerId,
        broker_epoch: i64,
    },
    AlterIsr {
        #[rkyv(with = AsBrokerId)]
        broker: BrokerId,
        broker_epoch: i64,
        changes: Vec<IsrChange>,
    },
    ChangeBroker {
        #[rkyv(with = AsBrokerId)]
        broker: BrokerId,
        broker_epoch: i64,
        transition: Transition,
    },
    UnregisterBroker(#[rkyv(with = AsBrokerId)] BrokerId),
    ElectLeaders {
        election: Election,
        /// `None` stands for all.
        partitions: Option<Vec<PartitionName>>,
    },
    ElectLongestLogs(Vec<LogReport>),
    Reassign {
        moves: Vec<Reassignment>,
        may_change_width: bool,
    },
    ListReassignments,
    AddVoter(Member),
    RemoveVoter(MemberId),
    /// Brings the quorum up to date with a controller that has a new disk or a new address.
    RenewMember {
        member: Member,
        is_caught_up: bool,
    },
    /// Changes nothing. Its receipt covers all that was decided before.
    Sync,
    /// Only the caller of [`Node`](crate::Node) knows the observers, so it fills in this reply.
    DescribeQuorum,
    ChangeSettings {
        changes: Vec<SettingsChange>,
        validate_only: bool,
    },
    CreateAcls(Vec<Acl>),
    DeleteAcls(Vec<AclFilter>),
    AlterClientQuotas(Vec<crate::client_quota::QuotaChange>),
    AlterScram(Vec<ScramChange>),
    /// Ends the time in which each voter has the credentials that it was formatted with.
    SettleScram,
    /// A broker says which of its replicas it can serve.
    ReportReplicas {
        #[rkyv(with = AsBrokerId)]
        broker: BrokerId,
        broker_epoch: i64,
        replicas: Vec<ReplicaReport>,
    },
    /// Only the active controller asks for it, by [`Image::higher_level`](crate::Image::higher_level).
    RaiseFormatLevel(u16),
}

/// Lists hold one result for each item of the request, in the same order.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Reply {
    /// The request failed as a whole.
    Refused(Refusal),
    TopicsCreated(Vec<Result<CreatedTopic, Refusal>>),
    TopicsDeleted(Vec<Result<DeletedTopic, Refusal>>),
    Each(Vec<Result<(), Refusal>>),
    BrokerRegistered {
        epoch: i64,
    },
    ProducerIds(Range<i64>),
    Done,
    Elected(Vec<(PartitionName, Result<(), Refusal>)>),
    Reassigning(Vec<(PartitionName, PartitionState)>),
    Quorum(QuorumState),
    AclsDeleted(Vec<Vec<Acl>>),
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize, thiserror::Error)]
#[error("{message} ({code})")]
pub struct Refusal {
    #[rkyv(with = AsErrorCode)]
    pub code: ErrorCode,
    pub message: String,
}

impl Refusal {
    /// Messages quote the client's input, yet have to fit a string of the wire format.
    const MAX_MESSAGE_BYTES: usize = 2048;

    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(Self::MAX_MESSAGE_BYTES));
        Self { code, message }
    }
}

/// A topic as the client asked for it. The controller checks every field.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct NewTopic {
    pub name: String,
    /// -1 stands for the default, or for the length of `assignments`.
    pub partitions: i32,
    /// -1 stands for the default, or for the width of `assignments`.
    pub replication_factor: i16,
    /// Empty to let the controller place the replicas.
    pub assignments: Vec<Assignment>,
    pub configs: Vec<(String, Option<String>)>,
}

impl NewTopic {
    pub fn with_defaults(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            partitions: -1,
            replication_factor: -1,
            assignments: Vec::new(),
            configs: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Assignment {
    pub partition: i32,
    pub brokers: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct CreatedTopic {
    #[rkyv(with = AsUuid)]
    pub id: TopicId,
    pub partitions: i32,
    pub replication_factor: i16,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub enum TopicRef {
    Name(String),
    Id(#[rkyv(with = AsUuid)] TopicId),
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct DeletedTopic {
    #[rkyv(with = AsUuid)]
    pub id: TopicId,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct MorePartitions {
    pub name: String,
    /// How many partitions the topic has afterwards.
    pub total: i32,
    /// The brokers of each new partition, or `None` to let the controller place them.
    pub assignments: Option<Vec<Vec<i32>>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Registration {
    #[rkyv(with = AsUuid)]
    pub cluster_id: Uuid,
    #[rkyv(with = AsBrokerId)]
    pub id: BrokerId,
    #[rkyv(with = AsUuid)]
    pub incarnation: Uuid,
    pub endpoints: Vec<Endpoint>,
    pub rack: Option<String>,
    #[rkyv(with = Map<AsUuid>)]
    pub directories: Vec<Uuid>,
    /// Its machine went down under it, or a folder is new.
    pub may_have_lost_data: bool,
    /// After a clean stop, the last index in its metadata log. That shows a copy from before its last run.
    pub stopped_at: Option<u64>,
    /// The replicas whose folders have gone missing since its last run.
    pub missing: Vec<PartitionName>,
    /// A node that is the whole cluster has nobody to hide from while it recovers.
    pub skips_fence: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct ReplicaReport {
    #[rkyv(with = AsUuid)]
    pub topic: TopicId,
    pub index: i32,
    pub condition: ReplicaCondition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum ReplicaCondition {
    Online,
    /// It cannot be served for now, but has all that it had.
    Offline,
    /// It is offline, and may have lost records.
    Failed,
}

/// A leader's proposal. One whose disk takes no records leaves itself out, and is replaced.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct IsrChange {
    #[rkyv(with = AsUuid)]
    pub topic: TopicId,
    pub index: i32,
    #[rkyv(with = AsLeaderEpoch)]
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: i32,
    /// Each member with its broker epoch, which counts only for those that join.
    #[rkyv(with = Map<AsBrokerAndEpoch>)]
    pub isr: Vec<(BrokerId, i64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Transition {
    Unfence,
    ShutDown,
    Fence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Election {
    Preferred,
    Unclean,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct PartitionName {
    pub topic: String,
    pub index: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Reassignment {
    pub partition: PartitionName,
    /// `None` cancels the reassignment that is under way.
    pub replicas: Option<Vec<i32>>,
}

/// Where a replica's log ends, while the partition has no leader.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct LogPosition {
    #[rkyv(with = AsUuid)]
    pub topic: TopicId,
    pub index: i32,
    /// The partition's, which dates the report.
    #[rkyv(with = AsLeaderEpoch)]
    pub leader_epoch: LeaderEpoch,
    /// That of the last record.
    #[rkyv(with = Map<AsLeaderEpoch>)]
    pub last_epoch: Option<LeaderEpoch>,
    pub end_offset: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct LogReport {
    #[rkyv(with = AsBrokerId)]
    pub broker: BrokerId,
    pub broker_epoch: i64,
    pub logs: Vec<LogPosition>,
}

/// The quorum as its leader sees it.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct QuorumState {
    #[rkyv(with = AsUuid)]
    pub cluster_id: Uuid,
    #[rkyv(with = AsBrokerId)]
    pub leader: BrokerId,
    pub term: u64,
    pub committed: u64,
    /// Observers are among them, as members without a vote.
    pub nodes: Vec<NodeProgress>,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct NodeProgress {
    pub member: Member,
    pub position: Option<u64>,
    /// By the leader's wall clock.
    pub last_heard_ms: Option<i64>,
}
