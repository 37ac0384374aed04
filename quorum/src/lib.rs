//! The controller quorum: the raft node, metadata records and the controller's decisions.
//!
//! A [`Request`] is decided against the newest [`Image`], which yields [`Record`]s and a [`Reply`].
//! The [`Node`] replicates the records, and every node replays them into its next image. Nothing
//! here does I/O or reads a clock.

pub mod acl;
mod archived;
pub mod client_quota;
mod consensus;
mod decide;
mod image;
mod levels;
pub mod log_file;
pub mod peer;
pub mod record;
mod request;
pub mod scram;
mod sealed;
pub mod settings;
pub mod topic_name;

pub use consensus::{
    Append, Entry, Fate, HardState, Member, MemberId, Message, Node, Output, Receipt,
    SESSION_TICKS, Snapshot, Stored, Write, WriteId,
};
pub use decide::{Context, MAX_CHANGES_PER_REQUEST, TopicRules, last_resorts};
pub use image::{Image, Topic};
pub use levels::{Levels, NoCommonLevel};
pub use record::{Broker, Endpoint, Partition, PartitionState, Record, TopicCreated, TopicDeleted};
pub use request::{
    Assignment, CreatedTopic, DeletedTopic, Election, IsrChange, LogPosition, LogReport,
    MorePartitions, NewTopic, NodeProgress, PartitionName, QuorumState, Reassignment, Refusal,
    Registration, ReplicaCondition, ReplicaReport, Reply, Request, TopicRef, Transition,
};
pub use sealed::{FormatError, seal, unseal};
