//! What no sound member stores or says. raft-rs trusts its input, and panics on such things.

use raft::eraftpb::{self, MessageType};

use super::{Member, Node, Snapshot, Stored};
use crate::FormatError;

/// No index or term is ever counted up to it, so adding to one cannot overflow.
const MAX_COUNT: u64 = 1 << 62;

fn require(holds: bool, otherwise: &str) -> Result<(), FormatError> {
    if holds { Ok(()) } else { Err(FormatError::Invalid(otherwise.to_owned())) }
}

/// Places are an index and a term. `entries` must go on from `after`, up to `term` at most.
fn check_run(
    after: (u64, u64),
    mut entries: impl Iterator<Item = (u64, u64)>,
    term: u64,
) -> Result<(), FormatError> {
    require(after.0.max(term) < MAX_COUNT, "an index or a term is out of range")?;
    let last = entries.try_fold(after, |before, (index, term)| {
        (index == before.0 + 1 && term >= before.1.max(1)).then_some((index, term))
    });
    require(last.is_some_and(|last| last.1 <= term), "its entries or their terms are out of order")
}

pub(crate) fn check_members(members: &[Member]) -> Result<(), FormatError> {
    require(members.iter().all(|it| it.id.node.0 >= 0), "a member's node id is negative")?;
    let mut ids: Vec<_> = members.iter().map(|member| member.id.raft_id()).collect();
    ids.sort_unstable();
    require(ids.is_sorted_by(|one, next| one < next), "a member is listed twice")?;
    require(members.is_empty() || members.iter().any(|member| member.votes), "no member votes")
}

impl Snapshot {
    pub(super) fn check(&self) -> Result<(), FormatError> {
        if (self.index, self.term) == (0, 0) && self.members.is_empty() {
            // Its node has yet to join.
            return Ok(());
        }
        let is_in_range = [self.index, self.term].iter().all(|it| (1..MAX_COUNT).contains(it));
        require(is_in_range, "a snapshot's index or term is out of range")?;
        require(!self.members.is_empty(), "a snapshot lists no member")?;
        check_members(&self.members)
    }
}

impl Stored {
    pub(crate) fn check(&self) -> Result<(), FormatError> {
        let Self { snapshot, hard_state, entries } = self;
        snapshot.check()?;
        let places = entries.iter().map(|entry| (entry.index, entry.term));
        check_run((snapshot.index, snapshot.term), places, hard_state.term)?;
        let committable = snapshot.index..=self.last_index();
        require(committable.contains(&hard_state.commit), "its commit index is out of place")
    }
}

impl Node {
    pub(super) fn check_message(&self, message: &eraftpb::Message) -> Result<(), FormatError> {
        let &eraftpb::Message { from, to, term, index, log_term, .. } = message;
        require(from != raft::INVALID_ID && from != to, "it has no valid sender")?;
        let is_in_range = term > 0 && term.max(index).max(message.reject_hint) < MAX_COUNT;
        require(is_in_range, "an index or a term is out of range")?;
        let last_index = self.raw.raft.raft_log.last_index();
        match message.msg_type {
            MessageType::MsgAppend => {
                require(index > 0 && log_term > 0, "its entries follow nothing")?;
                let places = message.entries.iter().map(|entry| (entry.index, entry.term));
                check_run((index, log_term), places, term)
            }
            MessageType::MsgSnapshot => {
                let snapshot = message.get_snapshot().get_metadata();
                require((1..=term).contains(&snapshot.term), "its snapshot is of another term")
            }
            MessageType::MsgAppendResponse if term == self.term() && self.leads() => {
                require(index <= last_index, "it answers entries that were never sent")
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use corelane_protocol::{BrokerId, Uuid};

    use super::*;
    use crate::{Entry, MemberId, Message, log_file};

    fn member(node: i32) -> Member {
        let id = MemberId { node: BrokerId(node), directory: Uuid::ZERO };
        Member { id, votes: true, endpoints: Vec::new() }
    }

    fn founded() -> Stored {
        Stored::founding(Uuid::ZERO, (0..3).map(member).collect())
    }

    fn entry(index: u64, term: u64) -> Entry {
        Entry { index, term, data: Vec::new() }
    }

    #[test]
    fn a_log_with_right_checksums_and_impossible_content_is_damage() {
        let recover = |change: fn(&mut Stored)| {
            let mut stored = founded();
            change(&mut stored);
            log_file::recover(&log_file::encode(&stored))
        };
        assert!(recover(|it| it.entries.push(entry(2, 1))).is_ok());
        let changes: [fn(&mut Stored); 9] = [
            |it| it.entries.push(entry(3, 1)),
            |it| it.entries.push(entry(2, 2)),
            |it| it.hard_state.commit = 0,
            |it| it.hard_state.commit = 2,
            |it| it.hard_state.term = u64::MAX,
            |it| it.snapshot.index = u64::MAX,
            |it| it.snapshot.members.push(member(0)),
            |it| it.snapshot.members.push(member(-1)),
            |it| it.snapshot.members.iter_mut().for_each(|member| member.votes = false),
        ];
        for (nth, change) in changes.into_iter().enumerate() {
            assert!(recover(change).is_err(), "change {nth}");
        }
    }

    #[test]
    fn a_message_that_no_sound_member_sends_is_refused() {
        let step = |change: fn(&mut eraftpb::Message)| {
            let (from, to) = (member(1).id.raft_id(), member(0).id.raft_id());
            let mut message = eraftpb::Message { from, to, ..Default::default() };
            message.msg_type = MessageType::MsgAppend;
            (message.term, message.index, message.log_term) = (2, 1, 1);
            change(&mut message);
            Node::new(member(0).id, founded(), 1).unwrap().step(Message::from_raft(message))
        };
        assert_eq!(step(|it| it.entries.push(entry(2, 2).into())), Ok(()));
        // A member that was restored from a backup gets these.
        assert_eq!(step(|it| (it.msg_type, it.commit) = (MessageType::MsgHeartbeat, 2)), Ok(()));
        let changes: [fn(&mut eraftpb::Message); 6] = [
            |it| it.entries.push(entry(5, 2).into()),
            |it| it.entries.push(entry(1, 2).into()),
            |it| (it.index, it.log_term, it.commit) = (9, 0, 9),
            |it| it.term = u64::MAX,
            |it| it.from = it.to,
            |it| (it.msg_type, it.term) = (MessageType::MsgRequestVote, 0),
        ];
        for (nth, change) in changes.into_iter().enumerate() {
            assert!(step(change).is_err(), "change {nth}");
        }
    }
}
