//! What nodes say to each other on the controller listener.
//!
//! Each side of a connection sends one [`Hello`], and then [`Frame`]s in the newest format level that
//! both know.

use corelane_protocol::Uuid;
use rkyv::{Archive, Deserialize, Serialize, with::Map};

use crate::{
    Endpoint, Levels, LogPosition, MemberId, Message, Reply, Request, Snapshot, archived::AsUuid,
};

/// Every release reads this, so its fields are frozen.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Hello {
    pub levels: Levels,
    pub id: MemberId,
    /// Drawn anew each time the process starts.
    #[rkyv(with = AsUuid)]
    pub incarnation: Uuid,
    /// Its controller listener. A node that is only a broker has none.
    pub endpoint: Option<Endpoint>,
    /// The longest that it leaves a connection silent.
    pub heartbeat_ms: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Frame {
    /// Sent on every change and as the heartbeat. The highest `sequence` counts.
    Status {
        sequence: u64,
        status: Status,
    },
    /// Gives a node without a log its start.
    Seed(Snapshot),
    Raft(Message),
    /// Committed entries for an observer.
    Feed(Message),
    Ask {
        id: u64,
        request: Request,
    },
    Answer {
        id: u64,
        answer: Answer,
    },
    /// The recipient uses the id of a node that is alive, and has to stop.
    IdInUse,
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Answer {
    /// The reply holds from this image version on.
    Decided { version: u64, reply: Reply },
    /// This node cannot decide now. An earlier attempt may still take effect.
    Retry,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Status {
    #[rkyv(with = Map<AsUuid>)]
    pub cluster_id: Option<Uuid>,
    /// The version of its image, or zero while it has no log.
    pub position: u64,
    /// Its term, while it is the active controller.
    pub leading_term: Option<u64>,
    pub phase: Phase,
    /// `None` unless it is a registered broker.
    pub broker_epoch: Option<i64>,
    /// Its logs of the partitions whose election compares them.
    pub logs: Vec<LogPosition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Starting,
    Serving,
    /// It cannot store metadata, so what it serves goes stale.
    Failing,
    Leaving,
}
