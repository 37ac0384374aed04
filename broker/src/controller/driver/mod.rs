//! The task that feeds the raft node and carries out what it asks for. It never waits for the disk.

mod campaign;
mod deciding;
mod forwarding;
mod own_broker;
mod publishing;
mod storing;
mod supervising;

use std::{collections::VecDeque, rc::Rc, sync::Arc, time::Duration};

use corelane_protocol::{BrokerId, Uuid};
use corelane_quorum::{Member, Message, Node, Registration, peer::Frame};
use futures_lite::future;

pub(super) use self::storing::Written;
use self::{
    campaign::Campaign, deciding::Uncommitted, forwarding::Asks, own_broker::OwnBroker,
    storing::Storing,
};
use super::{
    ControllerError, Event,
    client::{Command, Shared},
    join,
    metadata_log::MetadataLog,
    peers::{Notice, Peers},
    published::Published,
};
use crate::{
    config::Config,
    platform::{Instant, Io, Receiver, Sender},
    security::Authorizer,
};

/// So that a flood of events cannot keep the driver from acting on them.
const EVENTS_PER_ROUND: usize = 256;
const LONGEST_HANDOVER: Duration = Duration::from_secs(1);
const REPORT_WAIT_EVERY_TICKS: u64 = 40;

pub(super) struct Parts {
    pub node: Node,
    pub log: MetadataLog,
    pub peers: Peers,
    pub registration: Option<Registration>,
    pub published: Rc<Published>,
    pub shared: Arc<Shared>,
    pub events: Sender<Event>,
    pub authorizer: Rc<Authorizer>,
}

pub(super) struct Driver {
    io: Io,
    config: Arc<Config>,
    node: Node,
    peers: Peers,
    storing: Storing,
    asks: Asks,
    /// Oldest first.
    uncommitted: VecDeque<Uncommitted>,
    broker: Option<OwnBroker>,
    campaign: Campaign,
    published: Rc<Published>,
    shared: Arc<Shared>,
    authorizer: Rc<Authorizer>,
    /// What was last acted on.
    members: Vec<Member>,
    leader: Option<BrokerId>,
    tick_at: Instant,
    rebalance_at: Instant,
    /// Set once it is stopping: when to give up on handing over.
    stop_by: Option<Instant>,
}

impl Driver {
    pub fn new(io: Io, config: Arc<Config>, parts: Parts) -> Self {
        let Parts { node, log, peers, registration, published, shared, events, authorizer } = parts;
        Self {
            storing: Storing::new(log, events),
            asks: Asks::default(),
            uncommitted: VecDeque::new(),
            broker: registration.map(OwnBroker::new),
            campaign: Campaign::new(config.session_timeout()),
            members: Vec::new(),
            leader: None,
            tick_at: io.now() + peers.tick_length,
            rebalance_at: io.now(),
            stop_by: None,
            io,
            config,
            node,
            peers,
            published,
            shared,
            authorizer,
        }
    }

    pub async fn run(mut self, commands: Receiver<Command>, events: Receiver<Event>) {
        let outcome = self.drive(commands, events).await;
        let published = self.published.clone();
        self.shared.close();
        drop(self);
        published.mark_stopped(outcome.err());
    }

    async fn drive(
        &mut self,
        mut commands: Receiver<Command>,
        mut events: Receiver<Event>,
    ) -> Result<(), ControllerError> {
        self.campaign_soon(None);
        let waiting: Vec<_> = self.peers.iter().map(|peer| peer.hello.incarnation).collect();
        self.act()?;
        waiting.into_iter().for_each(|peer| self.welcome(peer));
        while !self.may_stop() {
            let command = async { Event::Command(commands.recv().await) };
            let next = future::or(events.recv(), command);
            let first = match self.next_deadline() {
                Some(deadline) => self.io.timeout_at(deadline, next).await,
                None => Some(next.await),
            };
            let others = std::iter::from_fn(|| {
                commands.try_recv().map(Event::Command).or_else(|| events.try_recv())
            });
            for event in first.into_iter().chain(others).take(EVENTS_PER_ROUND) {
                self.take_in(event)?;
            }
            self.tick_if_due();
            self.act()?;
            self.io.end_of_turn().await;
        }
        Ok(())
    }

    /// A node that is the whole cluster needs no ticks, and sleeps until a command comes.
    fn needs_ticks(&self) -> bool {
        let me = self.config.node_id;
        self.node.needs_ticks()
            || !self.peers.is_empty()
            || self.peers.is_probing()
            || self.node.image().brokers().any(|broker| broker.id != me && !broker.fenced)
    }

    fn next_deadline(&self) -> Option<Instant> {
        let tick = self.needs_ticks().then_some(self.tick_at);
        let stop = self.stop_by.filter(|at| *at > self.io.now());
        [tick, self.campaign.at, self.asks.retry_at, self.storing.retry_at, stop]
            .into_iter()
            .flatten()
            .min()
    }

    /// Ticks that a pause has swallowed are not made up for.
    fn tick_if_due(&mut self) {
        if self.io.now() < self.tick_at || !self.needs_ticks() {
            return;
        }
        self.tick_at = self.io.now() + self.peers.tick_length;
        self.peers.tick();
        self.node.tick();
        if self.peers.ticks % REPORT_WAIT_EVERY_TICKS == 4 && self.route().is_none() {
            let whom = join::whom_it_waits_for(&self.peers);
            tracing::warn!("waiting for a majority of the voters to elect a controller; {whom}");
        }
    }

    fn take_in(&mut self, event: Event) -> Result<(), ControllerError> {
        match event {
            Event::Command(command) => self.queue_ask(command),
            Event::Written(written) => self.finish_write(*written)?,
            Event::Changed => {}
            Event::Network(event) => match self.peers.take_in(event) {
                None => {}
                Some(Notice::Arrived(peer)) => self.welcome(peer),
                Some(Notice::Interrupted(peer)) => self.asks.forget_route(peer),
                Some(Notice::Dead(hello)) => {
                    self.asks.forget_route(hello.incarnation);
                    if self.node.forget_leader(hello.id) {
                        tracing::info!("the active controller, node {}, is gone", hello.id.node);
                        self.campaign_soon(Some(hello.id));
                    }
                }
                Some(Notice::Frame(from, frame)) => self.receive(from, frame)?,
            },
        }
        Ok(())
    }

    fn welcome(&mut self, incarnation: Uuid) {
        let Some(peer) = self.peers.get(incarnation) else { return };
        let is_member = self.members.iter().any(|member| member.id == peer.hello.id);
        if peer.status.position == 0 && self.peers.me().endpoint.is_some() {
            peer.send(&Frame::Seed(self.node.stored().snapshot.clone()));
        } else if is_member {
            self.node.ping();
            self.campaign_soon(None);
        }
    }

    fn receive(&mut self, from: Uuid, frame: Frame) -> Result<(), ControllerError> {
        let Some(peer) = self.peers.get(from) else { return Ok(()) };
        let id = peer.hello.id;
        let is_copy = id == self.peers.me().id
            || self
                .peers
                .find(|hello| hello.id == id)
                .is_some_and(|first| first.hello != peer.hello);
        let stepped = match frame {
            Frame::Raft(_) | Frame::Feed(_) if is_copy => Ok(()),
            Frame::Raft(message) => self.node.step(message),
            Frame::Feed(message) => {
                // The sender may have gone by an old position.
                peer.send(&self.peers.status_frame());
                self.node.follow(message)
            }
            Frame::Ask { id, request } => return self.decide(Some(from), id, &request),
            Frame::Answer { id, answer } => return self.take_answer(Some(from), id, answer),
            Frame::IdInUse => return Err(ControllerError::IdInUse { id: self.config.node_id }),
            Frame::Status { .. } | Frame::Seed(_) => Ok(()),
        };
        if let Err(error) = stepped {
            tracing::warn!("ignoring a message from node {}: {error}", id.node);
        }
        self.take_output()
    }

    /// Does all that has become possible.
    fn act(&mut self) -> Result<(), ControllerError> {
        // A quorum that works is no stranger, even if its only configured address has been wiped.
        if !(self.node.needs_ticks() && self.has_majority()) {
            self.peers.check_cluster()?;
        }
        self.take_output()?;
        self.campaign_if_due();
        self.keep_registered();
        self.send_asks()?;
        if self.node.leads() {
            self.supervise()?;
        }
        self.take_output()?;
        self.start_write()?;
        self.answer_committed()?;
        self.note_changes();
        self.publish();
        if self.node.leads() {
            self.feed_observers();
        }
        Ok(())
    }

    fn send(&mut self, messages: Vec<Message>) {
        for message in messages {
            let peer = self.peers.find(|hello| message.is_for(hello.id));
            let peer = peer.filter(|peer| peer.status.position > 0);
            self.node.report_sending(&message, peer.is_some());
            if let Some(peer) = peer {
                peer.send(&Frame::Raft(message));
            }
        }
    }

    fn note_changes(&mut self) {
        if self.members != self.node.image().members() {
            self.members = self.node.image().members().to_vec();
            self.peers.dial_members(&self.config, &self.members);
        }
        if std::mem::replace(&mut self.leader, self.node.leader()) != self.leader
            && let Some(leader) = self.leader.filter(|_| self.node.needs_ticks())
        {
            tracing::info!("node {leader} is the active controller, in term {}", self.node.term());
            self.rebalance_at = self.io.now() + self.config.rebalance_interval();
        }
    }

    /// A leader first sees a successor elected, which may take its vote.
    fn may_stop(&mut self) -> bool {
        if !self.shared.is_closed() {
            return false;
        }
        let now = self.io.now();
        if self.stop_by.is_none() {
            let hands_over = self.has_majority() && self.hand_over();
            self.stop_by = Some(if hands_over { now + LONGEST_HANDOVER } else { now });
            self.storing.wake();
        }
        let has_successor = self.node.leader().is_some() && !self.node.leads();
        let is_handed_over = has_successor || !self.has_majority() || self.stop_by <= Some(now);
        is_handed_over && !self.storing.is_writing()
    }
}
