//! The messages between a leader's core and a follower's.
//!
//! They travel on the inter-broker listener. A request has Kafka's size and header under a private
//! API key, then the length of a sealed rkyv value, that value, and any batches. An answer has its
//! size and a sealed value. Answers come in the order of the requests.

use bytes::{Buf, BufMut, Bytes};
use corelane_protocol::ApiKey;
use corelane_quorum::{FormatError, Levels};
use rkyv::{Archive, Deserialize, Serialize};

pub(crate) const HELLO: ApiKey = ApiKey(0x7C01);
pub(crate) const PUSHES: ApiKey = ApiKey(0x7C02);
/// Of the greeting, which is frozen, and of the other messages at format level 1.
pub(crate) const VERSION: i16 = 1;

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) cluster_id: [u8; 16],
    pub(crate) from: i32,
    pub(crate) to: i32,
    /// Where the connection should be served.
    pub(crate) core: u32,
    pub(crate) levels: Levels,
}

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub(crate) struct Welcome {
    /// Every answer on the connection comes from this registration of the follower.
    pub(crate) broker_epoch: i64,
    /// The connection goes on in the newest that both know, or ends if there is none.
    pub(crate) levels: Levels,
}

/// Where a log ends. The epoch is its last record's, or -1 if it has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) end: i64,
    pub(crate) last_epoch: i32,
}

/// How far the leader means to compact, and how far all replicas have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub(crate) struct Compaction {
    pub(crate) wanted_end: i64,
    pub(crate) agreed_end: i64,
}

#[derive(Clone, Copy, Debug, Archive, Serialize, Deserialize)]
pub(crate) struct Push {
    pub(crate) topic: [u8; 16],
    pub(crate) index: i32,
    pub(crate) leader_epoch: i32,
    /// The leader's log start offset. It holds whether or not the order does.
    pub(crate) log_start: i64,
    pub(crate) order: Order,
    pub(crate) record_bytes: u32,
}

/// An order holds only for a log that is at `expected`, so one that arrives late does no harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub(crate) enum Order {
    Report(Compaction),
    /// Asks how far the follower has compacted.
    Compare(Compaction),
    /// Without records it only tells the high watermark.
    Append {
        expected: Position,
        high_watermark: i64,
    },
    /// The leader's `epoch` ends at `end`, and it knows none between that and the follower's last.
    Cut {
        expected: Position,
        epoch: i32,
        end: i64,
    },
    Restart {
        expected: Position,
        start: i64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub(crate) enum Status {
    /// The order was carried out, and all below `end` is stored. No crash brings back a record
    /// before `start`. `has_room` says whether the follower could take records as the leader.
    Stored { end: i64, start: i64, has_room: bool },
    /// The answer to a report, or to an order that expected another position. All of it is stored.
    At(Position),
    /// Below this offset, the follower has no displaced or aborted record.
    Compacted(i64),
    /// The follower has other metadata, or is cutting its log. Ask again.
    NotReady,
    /// The follower's disk takes no records.
    Broken,
    /// The partition lives on this core.
    Moved(u32),
}

/// All of a request that comes before its `record_bytes` of batches.
pub(crate) fn request_head(key: ApiKey, sealed: &[u8], record_bytes: usize) -> Bytes {
    let mut head = vec![0; 4];
    head.put_i16(key.0);
    head.put_i16(VERSION);
    let (correlation_id, no_client_id) = (0, -1);
    head.put_i32(correlation_id);
    head.put_i16(no_client_id);
    head.put_u32(sealed.len() as u32);
    head.put_slice(sealed);
    let size = (head.len() - 4 + record_bytes) as u32;
    head[..4].copy_from_slice(&size.to_be_bytes());
    head.into()
}

/// Takes the sealed value off a request's body, leaving its batches.
pub(crate) fn take_sealed(body: &mut Bytes) -> Result<Bytes, FormatError> {
    let len = body.try_get_u32().ok().map(|len| len as usize).filter(|len| *len <= body.len());
    len.map(|len| body.split_to(len)).ok_or(FormatError::Checksum)
}

pub(crate) fn answer(sealed: &[u8]) -> Bytes {
    [&(sealed.len() as u32).to_be_bytes()[..], sealed].concat().into()
}
