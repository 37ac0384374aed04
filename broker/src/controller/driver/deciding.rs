//! The active controller answers requests, from its own node and from others.

use std::cell::LazyCell;

use corelane_protocol::{BrokerId, ErrorCode, Uuid};
use corelane_quorum::{
    Context, Fate, Image, Member, NodeProgress, QuorumState, Receipt, Refusal, Registration, Reply,
    Request,
    peer::{Answer, Frame},
};

use super::{super::join::member_of, ControllerError, Driver};
use crate::config::{GroupConfig, TopicConfig};

const MAX_UNCOMMITTED: usize = 4096;
/// How many entries an observer may lag and still become a voter.
const MAX_NEW_VOTERS_LAG: u64 = 100;

pub(super) struct Uncommitted {
    receipt: Receipt,
    /// `None` for this node.
    from: Option<Uuid>,
    id: u64,
    reply: Reply,
}

impl Driver {
    pub(super) fn decide(
        &mut self,
        from: Option<Uuid>,
        id: u64,
        request: &Request,
    ) -> Result<(), ControllerError> {
        let is_ready = self.node.leads()
            && self.uncommitted.len() < MAX_UNCOMMITTED
            && !self.must_wait(request)?;
        let Some((reply, receipt)) = is_ready.then(|| self.propose_checked(request)).flatten()
        else {
            return self.answer(from, id, Answer::Retry);
        };
        self.uncommitted.push_back(Uncommitted { receipt, from, id, reply });
        Ok(())
    }

    /// `None` if this node cannot propose now.
    pub(super) fn propose(&mut self, request: &Request) -> Option<(Reply, Receipt)> {
        let (config, peers) = (&self.config, &self.peers);
        let image = self.node.newest_image().ok()?;
        let current = LazyCell::new(|| config.under(&image));
        let context = Context {
            default_partitions: config.num_partitions,
            default_replication_factor: config.default_replication_factor,
            new_topic_id: &|| self.io.random_uuid(),
            check_topic_configs: &|configs| TopicConfig::validate(&current, configs),
            check_group_configs: &|configs| GroupConfig::validate(config, configs),
            topic_rules: &|image, configs| TopicConfig::election_rules(config, image, configs),
            is_in_touch: &|id| {
                let process = image.broker(id).map(|broker| broker.incarnation);
                process.is_some_and(|it| it == peers.me().incarnation || peers.get(it).is_some())
            },
        };
        self.node.propose(request, context).ok()
    }

    pub(super) fn answer_committed(&mut self) -> Result<(), ControllerError> {
        while let Some(Uncommitted { receipt, from, id, reply }) =
            self.uncommitted.pop_front_if(|next| self.node.fate(next.receipt) != Fate::Pending)
        {
            let answer = match self.node.fate(receipt) {
                Fate::Committed => Answer::Decided { version: receipt.version, reply },
                _ => Answer::Retry,
            };
            self.answer(from, id, answer)?;
        }
        Ok(())
    }

    fn answer(&mut self, to: Option<Uuid>, id: u64, answer: Answer) -> Result<(), ControllerError> {
        let Some(to) = to else { return self.take_answer(None, id, answer) };
        if let Some(peer) = self.peers.get(to) {
            peer.send(&Frame::Answer { id, answer });
        }
        Ok(())
    }

    fn must_wait(&mut self, request: &Request) -> Result<bool, ControllerError> {
        Ok(match request {
            Request::RegisterBroker(new) => {
                let image = self.newest_image()?;
                let is_taken =
                    self.holder_of(&image, new.id).is_some_and(|it| it != new.incarnation);
                is_taken || self.may_still_run(&image, new)
            }
            // Its successor removes it.
            Request::RemoveVoter(id) if *id == self.peers.me().id => {
                self.hand_over() || self.members.iter().filter(|member| member.votes).count() > 1
            }
            _ => false,
        })
    }

    /// The connected process, perhaps this one, that the metadata knows under a node id.
    pub(super) fn holder_of(&self, image: &Image, node: BrokerId) -> Option<Uuid> {
        let me = self.peers.me();
        if me.id.node == node {
            return Some(me.incarnation);
        }
        let broker = image.broker(node).and_then(|broker| self.peers.get(broker.incarnation));
        let member = self.peers.find(|hello| {
            hello.id.node == node && image.members().iter().any(|member| member.id == hello.id)
        });
        broker.or(member).map(|peer| peer.hello.incarnation)
    }

    /// Holding the old process's folder or address proves that it has ended.
    fn may_still_run(&self, image: &Image, new: &Registration) -> bool {
        image.broker(new.id).is_some_and(|old| {
            !old.fenced
                && old.incarnation != new.incarnation
                && new.incarnation != self.peers.me().incarnation
                && old.endpoints != new.endpoints
                && !old.directories.iter().any(|dir| new.directories.contains(dir))
        })
    }

    pub(super) fn newest_image(&mut self) -> Result<Image, ControllerError> {
        self.node.newest_image().map_err(|error| self.storing.unreadable(error))
    }

    /// Adds what only the driver knows: which observers there are, and how far they have come.
    fn propose_checked(&mut self, request: &Request) -> Option<(Reply, Receipt)> {
        let reply = match request {
            Request::DescribeQuorum => Reply::Quorum(self.describe_quorum()),
            Request::AddVoter(new) if !self.is_fit_to_vote(new) => {
                let message = format!(
                    "No controller with id {} and directory id {} is following the metadata log. \
                     Start it, and add it once it has caught up.",
                    new.id.node, new.id.directory
                );
                Reply::Refused(Refusal::new(ErrorCode::REQUEST_TIMED_OUT, message))
            }
            Request::RaiseFormatLevel(_) => {
                let message = "The active controller raises the format level by itself.";
                Reply::Refused(Refusal::new(ErrorCode::INVALID_REQUEST, message))
            }
            _ => return self.propose(request),
        };
        Some((reply, self.propose(&Request::Sync)?.1))
    }

    /// One that has a seat passes, to be refused as a duplicate.
    fn is_fit_to_vote(&self, new: &Member) -> bool {
        let peer = self.peers.find(|hello| hello.id == new.id && hello.endpoint.is_some());
        let needed = self.node.image().version().saturating_sub(MAX_NEW_VOTERS_LAG).max(1);
        peer.is_some_and(|peer| peer.status.position >= needed)
            || self.members.iter().any(|member| member.id.node == new.id.node)
    }

    fn describe_quorum(&self) -> QuorumState {
        let (image, me) = (self.node.image(), self.peers.me());
        let members = image.members().iter().map(|member| {
            let peer = self.peers.find(|hello| hello.id == member.id);
            let now = (member.id == me.id).then(|| self.io.wall_ms());
            NodeProgress {
                member: member.clone(),
                position: self.node.matched(member.id).filter(|matched| *matched > 0),
                last_heard_ms: now.or(peer.map(|peer| peer.heard_wall_ms)),
            }
        });
        let observers = (self.peers.iter())
            .filter(|peer| image.members().iter().all(|member| member.id != peer.hello.id))
            .map(|peer| NodeProgress {
                member: Member { votes: false, ..member_of(&peer.hello) },
                position: Some(peer.status.position),
                last_heard_ms: Some(peer.heard_wall_ms),
            });
        let mut nodes: Vec<_> = members.chain(observers).collect();
        nodes.sort_by_key(|node| node.member.id);
        let (cluster_id, committed) = (image.cluster_id(), image.version());
        QuorumState { cluster_id, leader: me.id.node, term: self.node.term(), committed, nodes }
    }
}
