//! A member that lacks entries which it has acknowledged, as after a start from a backup.
//! raft-rs rules that out: the member would panic, and its leader never send the entries again.

use raft::eraftpb::{Message, MessageType};

use super::Node;

impl Node {
    /// A heartbeat commits entries without comparing them. If this log is not known to be a prefix
    /// of the leader's that reaches so far, returns an empty append whose refusal tells the leader.
    pub(super) fn withhold_commit(&self, heartbeat: &mut Message) -> Option<Message> {
        let log = &self.raw.raft.raft_log;
        let is_sure = log.last_term() == heartbeat.term && heartbeat.commit <= log.last_index();
        if is_sure || heartbeat.commit <= log.committed {
            return None;
        }
        let Message { from, to, term, .. } = *heartbeat;
        let (msg_type, index) = (MessageType::MsgAppend, std::mem::take(&mut heartbeat.commit));
        Some(Message { msg_type, from, to, term, index, log_term: term, ..Message::default() })
    }

    /// Makes a leader look anew for the end of a member's log, if `refusal` denies an entry that it
    /// had. For a refusal that is merely late, that costs a round trip.
    pub(super) fn doubt_progress(&mut self, refusal: &Message) {
        let last_index = self.raw.raft.raft_log.last_index();
        if self.leads()
            && refusal.term == self.term()
            && refusal.from != self.raw.raft.id
            && let Some(progress) = self.raw.raft.mut_prs().get_mut(refusal.from)
            && (refusal.index <= progress.matched || refusal.reject_hint < progress.matched)
        {
            progress.matched = 0;
            progress.become_probe();
            progress.next_idx = refusal.index.min(last_index) + 1;
        }
    }
}
