//! Raft's messages as rkyv types, so that no protobuf parser ever reads from the network.

use corelane_protocol::BrokerId;
use raft::eraftpb::{self, MessageType};
use rkyv::{Archive, Deserialize, Serialize};

use super::{Entry, MemberId, Snapshot};
use crate::{FormatError, unseal};

/// The types that members exchange. A message names its type by the position in this list.
const TYPES: [MessageType; 10] = [
    MessageType::MsgAppend,
    MessageType::MsgAppendResponse,
    MessageType::MsgHeartbeat,
    MessageType::MsgHeartbeatResponse,
    MessageType::MsgRequestPreVote,
    MessageType::MsgRequestPreVoteResponse,
    MessageType::MsgRequestVote,
    MessageType::MsgRequestVoteResponse,
    MessageType::MsgSnapshot,
    MessageType::MsgTimeoutNow,
];

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Message {
    kind: u8,
    from: u64,
    pub(super) to: u64,
    pub(super) term: u64,
    index: u64,
    log_term: u64,
    commit: u64,
    commit_term: u64,
    reject: bool,
    reject_hint: u64,
    context: Vec<u8>,
    entries: Vec<Entry>,
    /// A sealed [`Snapshot`], or nothing.
    snapshot: Vec<u8>,
}

impl Message {
    pub fn recipient(&self) -> BrokerId {
        MemberId::node_of(self.to)
    }

    pub fn is_for(&self, member: MemberId) -> bool {
        self.to == member.raft_id()
    }

    pub(super) fn kind(&self) -> Option<MessageType> {
        TYPES.get(usize::from(self.kind)).copied()
    }

    pub(super) fn from_raft(message: eraftpb::Message) -> Self {
        let kind = TYPES.iter().position(|kind| *kind == message.msg_type);
        Self {
            kind: kind.expect("a member forwards neither proposals nor reads") as u8,
            from: message.from,
            to: message.to,
            term: message.term,
            index: message.index,
            log_term: message.log_term,
            commit: message.commit,
            commit_term: message.commit_term,
            reject: message.reject,
            reject_hint: message.reject_hint,
            context: message.context.to_vec(),
            entries: message.entries.iter().map(Entry::from).collect(),
            snapshot: message.get_snapshot().data.to_vec(),
        }
    }

    pub(super) fn into_raft(self) -> Result<eraftpb::Message, FormatError> {
        let unknown = || FormatError::Invalid(format!("message type {} is unknown", self.kind));
        let mut message = eraftpb::Message {
            msg_type: self.kind().ok_or_else(unknown)?,
            from: self.from,
            to: self.to,
            term: self.term,
            index: self.index,
            log_term: self.log_term,
            commit: self.commit,
            commit_term: self.commit_term,
            reject: self.reject,
            reject_hint: self.reject_hint,
            context: self.context.into(),
            entries: self.entries.into_iter().map(eraftpb::Entry::from).collect(),
            ..Default::default()
        };
        if message.msg_type == MessageType::MsgSnapshot {
            let snapshot: Snapshot = unseal(&self.snapshot)?;
            snapshot.check()?;
            message.set_snapshot(snapshot.to_raft());
        }
        Ok(message)
    }
}
