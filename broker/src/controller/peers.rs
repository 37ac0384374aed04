//! The other processes of the cluster: which are connected, what they say of themselves, and which
//! are silent or dead.
//!
//! Silence is counted in ticks, which stop while this node is paused or starved. So its own pause
//! never makes the others look silent.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use corelane_protocol::Uuid;
use corelane_quorum::{
    Member, SESSION_TICKS,
    peer::{Frame, Hello, Status},
    scram::ScramUsers,
};

use super::{
    ControllerError,
    network::{Link, LinkId, Network, NetworkEvent, Task},
};
use crate::config::{Address, Config};

pub(super) const SESSION: u64 = SESSION_TICKS as u64;

/// One process, for as long as a link to it is open.
pub(super) struct Peer {
    pub hello: Hello,
    pub status: Status,
    pub opened_tick: u64,
    pub heard_tick: u64,
    pub heard_wall_ms: i64,
    /// The position that it reaches with what it was sent, and the tick at which that was.
    pub fed: Option<(u64, u64)>,
    status_sequence: u64,
    /// Each with the tick at which it was last heard. All but heartbeats go over the first.
    links: Vec<(Link, u64)>,
}

impl Peer {
    pub fn send(&self, frame: &Frame) {
        self.links[0].0.send(frame);
    }
}

/// What the driver has to know of.
pub(super) enum Notice {
    /// The first status of a peer.
    Arrived(Uuid),
    /// Frames for this peer may have been lost.
    Interrupted(Uuid),
    Dead(Hello),
    Frame(Uuid, Frame),
}

pub(super) struct Peers {
    network: Rc<Network>,
    pub tick_length: Duration,
    pub ticks: u64,
    heartbeat_ticks: u64,
    /// By incarnation, as all maps here.
    connected: BTreeMap<Uuid, Peer>,
    /// When each of those that left within the last session was last heard.
    departed: BTreeMap<Uuid, u64>,
    /// With the tick at which that was found.
    dead: BTreeMap<Uuid, u64>,
    probes: BTreeMap<Uuid, (Task, u64)>,
    /// The configured controllers, each with the incarnation that last answered there.
    seeds: BTreeMap<Address, Option<Uuid>>,
    dials: BTreeMap<Address, Task>,
    status: Status,
    status_sequence: u64,
    _listening: Option<Task>,
}

impl Peers {
    pub fn new(network: Rc<Network>, config: &Config, listening: Option<Task>) -> Self {
        let tick_length = config.session_timeout() / SESSION as u32;
        let heartbeat = Duration::from_millis(network.me.heartbeat_ms.into());
        let mut peers = Self {
            tick_length,
            ticks: 0,
            heartbeat_ticks: ((heartbeat.as_nanos() / tick_length.as_nanos()) as u64).max(1),
            connected: BTreeMap::new(),
            departed: BTreeMap::new(),
            dead: BTreeMap::new(),
            probes: BTreeMap::new(),
            seeds: config.seed_addresses().map(|address| (address.clone(), None)).collect(),
            dials: BTreeMap::new(),
            status: Status::default(),
            status_sequence: 0,
            _listening: listening,
            network,
        };
        peers.dial_members(config, &[]);
        peers
    }

    pub fn me(&self) -> &Hello {
        &self.network.me
    }

    pub fn admit_users(&self, users: &ScramUsers) {
        self.network.users.replace(users.clone());
    }

    pub fn is_empty(&self) -> bool {
        self.connected.is_empty()
    }

    /// Those that have spoken, and are not of another cluster.
    pub fn iter(&self) -> impl Iterator<Item = &Peer> {
        self.connected.values().filter(|peer| self.is_ours(peer))
    }

    pub fn get(&self, incarnation: Uuid) -> Option<&Peer> {
        self.connected.get(&incarnation).filter(|peer| self.is_ours(peer))
    }

    /// Of several that match, the one that came first: a copy of a live node must not speak for it.
    pub fn find(&self, matches: impl Fn(&Hello) -> bool) -> Option<&Peer> {
        self.iter().filter(|peer| matches(&peer.hello)).min_by_key(|peer| peer.opened_tick)
    }

    pub fn mark_fed(&mut self, incarnation: Uuid, position: u64) {
        if let Some(peer) = self.connected.get_mut(&incarnation) {
            peer.fed = Some((position, self.ticks));
        }
    }

    /// Each configured controller, and whether this node, a peer or nobody has answered there.
    pub fn seeds(&self) -> impl Iterator<Item = (&Address, Option<(&Hello, &Status)>)> {
        self.seeds.iter().map(|(address, answered)| {
            let itself =
                (*answered == Some(self.me().incarnation)).then(|| (self.me(), &self.status));
            let peer = answered.and_then(|incarnation| self.connected.get(&incarnation));
            let peer = peer.filter(|peer| peer.status_sequence > 0);
            (address, itself.or(peer.map(|peer| (&peer.hello, &peer.status))))
        })
    }

    /// This node is the stranger if most of the configured controllers agree on another cluster.
    pub fn check_cluster(&self) -> Result<(), ControllerError> {
        let Some(own) = self.status.cluster_id else { return Ok(()) };
        let clusters = || self.seeds().filter_map(|(at, seed)| Some((at, seed?.1.cluster_id?)));
        let is_most =
            |id| clusters().filter(|(_, other)| *other == id).count() * 2 > self.seeds.len();
        match clusters().find(|(_, id)| *id != own && is_most(*id)) {
            Some((at, theirs)) => Err(ControllerError::Stranger { own, theirs, at: at.clone() }),
            None => Ok(()),
        }
    }

    /// Confirmed dead, or not heard for a session.
    pub fn is_gone(&self, incarnation: Uuid) -> bool {
        let heard_tick = match self.get(incarnation) {
            Some(peer) => peer.heard_tick,
            None if self.dead.contains_key(&incarnation) => return true,
            None => self.departed.get(&incarnation).copied().unwrap_or(0),
        };
        self.ticks > heard_tick + SESSION
    }

    pub fn is_probing(&self) -> bool {
        !self.probes.is_empty()
    }

    pub fn probe(&mut self, broker: Uuid, address: Address) {
        let start = || (self.network.probe(broker, address), self.ticks);
        self.probes.entry(broker).or_insert_with(start);
    }

    /// An address in `controller.quorum.voters` counts over the one in the log.
    pub fn dial_members(&mut self, config: &Config, members: &[Member]) {
        let is_configured = |member: &Member| {
            config.controller_quorum_voters.iter().any(|voter| voter.id == member.id.node)
        };
        let others = members.iter().filter(|it| it.id != self.me().id && !is_configured(it));
        let addresses = others.filter_map(|member| member.endpoints.first()).map(Address::from);
        let wanted: BTreeSet<_> = addresses.chain(self.seeds.keys().cloned()).collect();
        self.dials.retain(|address, _| wanted.contains(address));
        for address in wanted {
            self.dials.entry(address).or_insert_with_key(|to| self.network.dial(to.clone()));
        }
    }

    /// A mere change of position matters only to the leader, and to others with the next heartbeat.
    pub fn set_status(&mut self, status: Status) {
        if status == self.status {
            return;
        }
        if self.status.position > 0 {
            self.status.position = status.position;
        }
        let concerns_all = status != self.status;
        (self.status, self.status_sequence) = (status, self.status_sequence + 1);
        let frame = self.status_frame();
        let told = |peer: &&Peer| concerns_all || peer.status.leading_term.is_some();
        self.connected.values().filter(told).for_each(|peer| peer.send(&frame));
    }

    /// Also makes a host that has restarted reset the connections of its former life.
    fn send_heartbeats(&self) {
        let frame = self.status_frame();
        let links = self.connected.values().flat_map(|peer| &peer.links);
        links.for_each(|(link, _)| link.send(&frame));
    }

    pub fn status_frame(&self) -> Frame {
        Frame::Status { sequence: self.status_sequence + 1, status: self.status.clone() }
    }

    pub fn tick(&mut self) {
        self.ticks += 1;
        if self.ticks.is_multiple_of(self.heartbeat_ticks) {
            self.send_heartbeats();
        }
        let is_recent = |tick: u64| self.ticks <= tick + SESSION;
        self.departed.retain(|_, tick| is_recent(*tick));
        self.dead.retain(|_, tick| is_recent(*tick));
        self.probes.retain(|_, (_, tick)| is_recent(*tick));
        for peer in self.connected.values() {
            let beat = Duration::from_millis(peer.hello.heartbeat_ms.into());
            let patience = SESSION.max((3 * beat.as_nanos() / self.tick_length.as_nanos()) as u64);
            let silent = peer.links.iter().filter(|(_, heard)| self.ticks > heard + patience);
            silent.for_each(|(link, _)| link.close());
        }
    }

    pub fn take_in(&mut self, event: NetworkEvent) -> Option<Notice> {
        match event {
            NetworkEvent::Opened { peer, link, was_dialled } => self.open(peer, link, was_dialled),
            NetworkEvent::Received { from, link, frame, .. } => {
                return self.hear(from, link, *frame);
            }
            NetworkEvent::Closed { from, link } => {
                let peer = self.connected.get_mut(&from)?;
                let place = peer.links.iter().position(|(open, _)| open.id == link)?;
                peer.links.remove(place);
                if peer.links.is_empty() {
                    self.departed.insert(from, peer.heard_tick);
                    self.connected.remove(&from);
                } else if place == 0 {
                    peer.fed = None;
                    self.connected[&from].send(&self.status_frame());
                }
                return (place == 0).then_some(Notice::Interrupted(from));
            }
            NetworkEvent::Reached { address, peer } => *self.seeds.get_mut(&address)? = Some(peer),
            NetworkEvent::Dead(hello) => {
                self.connected.remove(&hello.incarnation);
                self.dead.insert(hello.incarnation, self.ticks);
                return Some(Notice::Dead(hello));
            }
            NetworkEvent::Refused(broker) if !self.connected.contains_key(&broker) => {
                self.dead.insert(broker, self.ticks);
            }
            NetworkEvent::Refused(_) => {}
        }
        None
    }

    fn open(&mut self, hello: Hello, link: Link, was_dialled: bool) {
        let (incarnation, ticks) = (hello.incarnation, self.ticks);
        let is_rival = |peer: &Peer| peer.hello.id.node == hello.id.node && peer.hello != hello;
        if !was_dialled && self.connected.values().any(is_rival) {
            self.send_heartbeats();
        }
        self.dead.remove(&incarnation);
        self.probes.remove(&incarnation);
        link.send(&self.status_frame());
        let peer = self.connected.entry(incarnation).or_insert_with(|| Peer {
            hello,
            status: Status::default(),
            opened_tick: ticks,
            heard_tick: ticks,
            heard_wall_ms: 0,
            fed: None,
            status_sequence: 0,
            links: Vec::new(),
        });
        peer.links.push((link, ticks));
    }

    fn hear(&mut self, from: Uuid, link: LinkId, frame: Frame) -> Option<Notice> {
        let peer = self.connected.get_mut(&from)?;
        peer.links.iter_mut().find(|(open, _)| open.id == link)?.1 = self.ticks;
        (peer.heard_tick, peer.heard_wall_ms) = (self.ticks, self.network.io.wall_ms());
        let Frame::Status { sequence, status } = frame else {
            return self.get(from).map(|_| Notice::Frame(from, frame));
        };
        if sequence <= peer.status_sequence {
            return None;
        }
        let is_first = peer.status_sequence == 0 || peer.status.position == 0;
        (peer.status, peer.status_sequence) = (status, sequence);
        if let (None, true) = (self.get(from), is_first) {
            let node = self.connected[&from].hello.id.node;
            tracing::warn!("ignoring a node with id {node}: it belongs to another cluster");
        }
        self.get(from).filter(|_| is_first).map(|_| Notice::Arrived(from))
    }

    fn is_ours(&self, peer: &Peer) -> bool {
        let both = self.status.cluster_id.zip(peer.status.cluster_id);
        peer.status_sequence > 0 && both.is_none_or(|(own, theirs)| own == theirs)
    }
}
