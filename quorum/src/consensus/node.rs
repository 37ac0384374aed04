//! Ticks, messages and requests go in. What to store and what to send comes out.

use std::collections::VecDeque;

use corelane_protocol::{BrokerId, ErrorCode};
use raft::{
    GetEntriesContext, RawNode, StateRole,
    eraftpb::{self, MessageType},
};
use slog::Drain;

use super::{Append, Entry, HardState, MemberId, Message, Snapshot, Stored, store::Store};
use crate::{
    Context, FormatError, Image, Record, Refusal, Reply, Request, decide::decide, seal, unseal,
};

/// A silent leader is replaced after at most this many ticks, which make one session timeout.
pub const SESSION_TICKS: usize = 36;
/// And no sooner than this, so that a pause under load sets off no election.
const ELECTION_TICKS: usize = 24;
const HEARTBEAT_TICKS: usize = 2;
pub(super) const MAX_MESSAGE_BYTES: u64 = 1 << 20;
const MAX_MESSAGES_IN_FLIGHT: usize = 32;

/// The place in the log that has to commit before a reply holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    term: u64,
    /// The first image version that includes the change.
    pub version: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Pending,
    Committed,
    /// This member no longer leads. Its successor may or may not commit the change.
    Unknown,
}

/// What the caller must do next. It carries out the writes in order, and may go on feeding the
/// node meanwhile.
#[derive(Debug)]
pub struct Output {
    pub send_now: Vec<Message>,
    pub write: Write,
    pub send_after_write: Vec<Message>,
    /// Goes to [`Node::written`] once `write` is done, even if that was [`Write::Nothing`].
    pub id: WriteId,
}

#[derive(Debug)]
pub enum Write {
    Nothing,
    Append {
        append: Append,
        must_sync: bool,
    },
    /// Replace all that is on disk, durably.
    Replace(Stored),
}

#[derive(Clone, Copy, Debug)]
pub struct WriteId {
    ready_number: u64,
    applied: u64,
}

pub struct Node {
    pub(super) raw: RawNode<Store>,
    committed: Image,
    /// The images of this member's uncommitted proposals, each with its term, oldest first.
    proposed: VecDeque<(u64, Image)>,
    rng: fastrand::Rng,
    election_timeout_ticks: usize,
}

impl Node {
    /// Replays what is known to be committed. A lone voter leads at once.
    pub fn new(me: MemberId, stored: Stored, seed: u64) -> Result<Self, FormatError> {
        let mut committed = stored.snapshot.image()?;
        for entry in stored.entries.iter().take_while(|e| e.index <= stored.hard_state.commit) {
            committed = replay(&committed, entry.index, &entry.data)?;
        }
        let config = raft::Config {
            id: me.raft_id(),
            election_tick: ELECTION_TICKS,
            heartbeat_tick: HEARTBEAT_TICKS,
            applied: committed.version(),
            max_size_per_msg: MAX_MESSAGE_BYTES,
            max_inflight_msgs: MAX_MESSAGES_IN_FLIGHT,
            check_quorum: true,
            pre_vote: true,
            ..raft::Config::default()
        };
        let warnings = tracing_slog::TracingSlogDrain.filter_level(slog::Level::Warning);
        let logger = slog::Logger::root(warnings.ignore_res(), slog::o!());
        let raw = RawNode::new(&config, Store(stored), &logger).map_err(invalid)?;
        let mut rng = fastrand::Rng::with_seed(seed);
        let election_timeout_ticks = draw_election_timeout(&mut rng);
        let proposed = VecDeque::new();
        let mut node = Self { raw, committed, proposed, rng, election_timeout_ticks };
        node.adopt_members()?;
        if !node.needs_ticks() {
            node.campaign();
        }
        Ok(node)
    }

    /// The newest committed image.
    pub fn image(&self) -> &Image {
        &self.committed
    }

    /// What is on disk once every write so far is done.
    pub fn stored(&self) -> &Stored {
        &self.raw.store().0
    }

    pub fn leader(&self) -> Option<BrokerId> {
        let id = self.raw.raft.leader_id;
        (id != raft::INVALID_ID).then(|| MemberId::node_of(id))
    }

    /// A lone voter has nobody to watch or to reassure.
    pub fn needs_ticks(&self) -> bool {
        !matches!(self.committed.members(), [only] if only.id.raft_id() == self.raw.raft.id)
    }

    pub fn tick(&mut self) {
        if !self.leads() && !self.can_campaign() {
            // The lease of a silent leader still runs out.
            self.raw.raft.election_elapsed += 1;
            return;
        }
        // raft-rs draws a timeout of its own at every reset, which no seed would replay.
        self.raw.raft.set_randomized_election_timeout(self.election_timeout_ticks);
        self.raw.tick();
        if self.raw.raft.election_elapsed == 0 {
            self.election_timeout_ticks = draw_election_timeout(&mut self.rng);
        }
    }

    pub fn step(&mut self, message: Message) -> Result<(), FormatError> {
        let mut message = message.into_raft()?;
        // A message for this node's earlier disk counts on entries and votes that are gone.
        if message.to != self.raw.raft.id {
            return Ok(());
        }
        self.check_message(&message)?;
        match message.msg_type {
            MessageType::MsgTimeoutNow if !self.can_campaign() => return Ok(()),
            MessageType::MsgHeartbeat => {
                if let Some(probe) = self.withhold_commit(&mut message) {
                    self.step_raft(probe)?;
                }
            }
            MessageType::MsgAppendResponse if message.reject => self.doubt_progress(&message),
            // raft-rs takes only snapshots that list this node. `adopt_members` undoes the entry.
            MessageType::MsgSnapshot => {
                let (me, listed) =
                    (message.to, message.mut_snapshot().mut_metadata().mut_conf_state());
                if !listed.voters.contains(&me) && !listed.learners.contains(&me) {
                    listed.learners.push(me);
                }
            }
            _ => {}
        }
        self.step_raft(message)
    }

    fn step_raft(&mut self, message: eraftpb::Message) -> Result<(), FormatError> {
        match self.raw.step(message) {
            Ok(()) | Err(raft::Error::StepPeerNotFound) => Ok(()),
            Err(error) => Err(invalid(error)),
        }
    }

    /// Decides a request and proposes its records. Even a reply that changes nothing has to wait
    /// for its receipt, since it may rest on earlier proposals.
    pub fn propose(
        &mut self,
        request: &Request,
        context: Context,
    ) -> Result<(Reply, Receipt), Refusal> {
        let not_leading = || Refusal::new(ErrorCode::NOT_CONTROLLER, "This node does not lead.");
        let unreadable = |error| {
            let message = format!("The metadata log cannot be replayed: {error}.");
            Refusal::new(ErrorCode::UNKNOWN_SERVER_ERROR, message)
        };
        if self.raw.raft.state != StateRole::Leader {
            return Err(not_leading());
        }
        let term = self.raw.raft.term;
        let mut image = self.newest_image().map_err(unreadable)?;
        let (records, reply) = decide(&image, request, context);
        // A second change of members must wait for the first, which an earlier leader may have begun.
        let changes_members = records.iter().any(|record| matches!(record, Record::Quorum(_)));
        let is_settled = image.members() == self.committed.members()
            && self.raw.raft.raft_log.match_term(self.committed.version(), term);
        if changes_members && !is_settled {
            return Err(Refusal::new(ErrorCode::NOT_CONTROLLER, "The quorum is changing."));
        }
        if !records.is_empty() {
            let data = seal(&records);
            image = image.after(image.version() + 1, records).map_err(unreadable)?;
            self.raw.propose(Vec::new(), data).map_err(|_| not_leading())?;
            self.proposed.push_back((term, image.clone()));
        }
        Ok((reply, Receipt { term, version: image.version() }))
    }

    pub fn fate(&self, receipt: Receipt) -> Fate {
        if self.raw.raft.state != StateRole::Leader || self.raw.raft.term != receipt.term {
            Fate::Unknown
        } else if self.committed.version() >= receipt.version {
            Fate::Committed
        } else {
            Fate::Pending
        }
    }

    /// Takes the next piece of work, and moves [`Node::image`] past what has committed.
    pub fn output(&mut self) -> Result<Option<Output>, FormatError> {
        if !self.raw.has_ready() {
            return Ok(None);
        }
        let mut ready = self.raw.ready();
        let members = self.committed.members().to_vec();
        let eraftpb::HardState { term, vote, commit, .. } = self.raw.raft.hard_state();
        let hard_state = HardState { term, vote, commit };
        let entries: Vec<_> = ready.entries().iter().map(Entry::from).collect();
        let write = if !ready.snapshot().is_empty() {
            let snapshot: Snapshot = unseal(&ready.snapshot().data)?;
            self.committed = snapshot.image()?;
            self.raw.mut_store().0 = Stored { snapshot, hard_state, entries };
            Write::Replace(self.stored().clone())
        } else if ready.hs().is_some() || !entries.is_empty() {
            let append = Append { hard_state, entries };
            self.raw.mut_store().0.append(append.clone())?;
            Write::Append { append, must_sync: ready.must_sync() }
        } else {
            Write::Nothing
        };
        for entry in ready.take_committed_entries() {
            self.apply(&entry)?;
        }
        if !ready.snapshot().is_empty() || self.committed.members() != members {
            self.adopt_members()?;
        }
        // The answer to a heartbeat promises nothing, so a slow disk need not look like silence.
        let (beats, others): (Vec<_>, Vec<_>) = (ready.take_persisted_messages().into_iter())
            .partition(|message| message.msg_type == MessageType::MsgHeartbeatResponse);
        let output = Output {
            send_now: ready
                .take_messages()
                .into_iter()
                .chain(beats)
                .map(Message::from_raft)
                .collect(),
            write,
            send_after_write: others.into_iter().map(Message::from_raft).collect(),
            id: WriteId { ready_number: ready.number(), applied: self.committed.version() },
        };
        self.raw.advance_append_async(ready);
        Ok(Some(output))
    }

    pub fn written(&mut self, id: WriteId) {
        self.raw.on_persist_ready(id.ready_number);
        self.raw.advance_apply_to(id.applied);
    }

    /// Folds the committed entries into the snapshot, and says whether it could. It cannot while
    /// a write is under way. The caller then replaces what is on disk with [`Node::stored`].
    pub fn compact(&mut self) -> bool {
        let index = self.committed.version();
        if self.raw.raft.raft_log.applied != index || self.stored().snapshot.index == index {
            return false;
        }
        let Stored { snapshot, entries, .. } = &mut self.raw.mut_store().0;
        let last = entries.drain(..(index - snapshot.index) as usize).next_back();
        snapshot.term = last.expect("the image is ahead of the snapshot").term;
        snapshot.index = index;
        snapshot.members = self.committed.members().to_vec();
        snapshot.data = seal(&self.committed.to_records());
        true
    }

    /// The image at the end of the leader's log. If any later entry commits, so do all of these.
    pub fn newest_image(&mut self) -> Result<Image, FormatError> {
        if self.proposed.back().is_some_and(|(term, _)| *term != self.raw.raft.term) {
            self.proposed.clear();
        }
        let mut image = self.proposed.back().map_or(&self.committed, |(_, image)| image).clone();
        let log = &self.raw.raft.raft_log;
        let rest = log.entries(image.version() + 1, None, GetEntriesContext::empty(false));
        for entry in rest.map_err(invalid)? {
            image = replay(&image, entry.index, &entry.data)?;
        }
        Ok(image)
    }

    fn apply(&mut self, entry: &eraftpb::Entry) -> Result<(), FormatError> {
        let mut own = None;
        while let Some((term, image)) = self.proposed.pop_front_if(|p| p.1.version() <= entry.index)
        {
            own = (term == entry.term && image.version() == entry.index).then_some(image);
        }
        self.committed = match own {
            Some(image) => image,
            None => replay(&self.committed, entry.index, &entry.data)?,
        };
        Ok(())
    }
}

fn replay(image: &Image, index: u64, data: &[u8]) -> Result<Image, FormatError> {
    let records: Vec<Record> = if data.is_empty() { Vec::new() } else { unseal(data)? };
    image.after(index, records)
}

fn draw_election_timeout(rng: &mut fastrand::Rng) -> usize {
    rng.usize(ELECTION_TICKS..SESSION_TICKS)
}

pub(super) fn invalid(error: raft::Error) -> FormatError {
    FormatError::Invalid(error.to_string())
}
