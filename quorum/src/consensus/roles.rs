//! Changing who leads and who belongs, and feeding those that only observe.

use raft::{
    GetEntriesContext, SnapshotStatus, StateRole, Storage,
    eraftpb::{self, ConfChangeSingle, ConfChangeType, ConfChangeV2, MessageType},
};

use super::{
    MemberId, Message, Node,
    node::{MAX_MESSAGE_BYTES, invalid},
};
use crate::FormatError;

impl Node {
    pub fn leads(&self) -> bool {
        self.raw.raft.state == StateRole::Leader
    }

    pub fn term(&self) -> u64 {
        self.raw.raft.term
    }

    pub fn votes(&self) -> bool {
        self.raw.raft.promotable()
    }

    /// Asks for votes, unless this node is in no state to. Voters that hear a leader ignore it.
    pub fn campaign(&mut self) {
        if self.can_campaign() {
            self.raw.campaign().expect("raft-rs accepts its own local message");
        }
    }

    /// Unapplied entries may change who votes, and raft-rs needs a leader's log to be on disk.
    pub(super) fn can_campaign(&self) -> bool {
        let log = &self.raw.raft.raft_log;
        self.votes()
            && self.image().version() == log.committed
            && log.persisted == log.last_index()
            && log.applied >= self.stored().snapshot.index
    }

    /// Ends the lease of a leader that is known to be dead, during which votes would be refused.
    /// Says whether `dead` was the leader.
    pub fn forget_leader(&mut self, dead: MemberId) -> bool {
        let was_leader = !self.leads() && self.raw.raft.leader_id == dead.raft_id();
        if was_leader {
            self.raw.raft.become_follower(self.term(), raft::INVALID_ID);
        }
        was_leader
    }

    /// Refuses proposals until `successor` has taken over, or an election timeout has passed.
    pub fn hand_over(&mut self, successor: MemberId) {
        if self.leads() {
            self.raw.transfer_leader(successor.raft_id());
        }
    }

    /// Lets the members hear from their leader now.
    pub fn ping(&mut self) {
        self.raw.ping();
    }

    /// On the leader: how much of the log a member has on its disk.
    pub fn matched(&self, member: MemberId) -> Option<u64> {
        self.raw.raft.prs().get(member.raft_id()).map(|progress| progress.matched)
    }

    /// Every message of an [`Output`](super::Output) is reported here once it is on its way, or not.
    pub fn report_sending(&mut self, message: &Message, has_route: bool) {
        if message.kind() == Some(MessageType::MsgSnapshot) {
            // If it is lost after all, the next append is rejected and it is sent again.
            let status = if has_route { SnapshotStatus::Finish } else { SnapshotStatus::Failure };
            self.raw.report_snapshot(message.to, status);
        } else if !has_route && self.leads() {
            self.raw.report_unreachable(message.to);
        }
    }

    /// What an observer at `position` lacks, or some of it, and the position that this leads to.
    pub fn feed(&self, observer: MemberId, position: u64) -> Option<(Message, u64)> {
        let (store, committed) = (self.raw.store(), self.image().version());
        if position >= committed {
            return None;
        }
        let (from, to, term) = (self.raw.raft.id, observer.raft_id(), self.term());
        let mut message = eraftpb::Message { from, to, term, ..Default::default() };
        if position < store.0.snapshot.index {
            message.msg_type = MessageType::MsgSnapshot;
            message.commit = store.0.snapshot.index;
            message.set_snapshot(store.0.snapshot.to_raft());
        } else {
            let context = GetEntriesContext::empty(false);
            let entries = store.entries(position + 1, committed + 1, MAX_MESSAGE_BYTES, context);
            message.msg_type = MessageType::MsgAppend;
            (message.index, message.log_term) = (position, store.term(position).ok()?);
            message.entries = entries.ok()?.into();
            message.commit = position + message.entries.len() as u64;
        }
        let reached = message.commit;
        Some((Message::from_raft(message), reached))
    }

    /// Takes in a [`Node::feed`]. What is committed holds in any term, even one that a former
    /// voter raised in vain.
    pub fn follow(&mut self, mut message: Message) -> Result<(), FormatError> {
        message.term = message.term.max(self.term());
        if self.leads() { Ok(()) } else { self.step(message) }
    }

    /// Tells raft-rs of the members in the committed image.
    pub(super) fn adopt_members(&mut self) -> Result<(), FormatError> {
        let known = self.raw.raft.prs().conf().to_conf_state();
        let members = self.image().members();
        let added = members.iter().map(|member| match member.votes {
            true => (member.id.raft_id(), ConfChangeType::AddNode, &known.voters),
            false => (member.id.raft_id(), ConfChangeType::AddLearnerNode, &known.learners),
        });
        let added = added.filter(|(id, _, list)| !list.contains(id)).map(|(id, how, _)| (id, how));
        let removed = (known.voters.iter().chain(&known.learners))
            .filter(|id| members.iter().all(|member| member.id.raft_id() != **id))
            .map(|id| (*id, ConfChangeType::RemoveNode));
        for (node_id, change_type) in added.chain(removed).collect::<Vec<_>>() {
            let change = ConfChangeSingle { node_id, change_type, ..Default::default() };
            let change = ConfChangeV2 { changes: vec![change].into(), ..Default::default() };
            self.raw.apply_conf_change(&change).map_err(invalid)?;
        }
        Ok(())
    }
}
