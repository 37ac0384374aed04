//! The leader's end of a connection to one core of a follower, shared by all their partitions.

use std::{
    cell::RefCell,
    collections::{BTreeMap, VecDeque},
    io,
    rc::{Rc, Weak},
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use corelane_protocol::{BrokerId, batch::Batch};
use corelane_quorum::{Levels, seal, unseal};
use corelane_storage::{Disk, PartitionId};
use futures_lite::FutureExt;

use super::{
    Origin, Replicator,
    feeding::{self, Throttled},
    outbox::{Outbox, REQUEST_BYTES},
    wire::{self, Hello, Push, Status, Welcome},
};
use crate::{
    partition::Partition,
    platform::{Instant, Io, sync::Notify},
    security::sasl::Renewal,
    transport::{Plane, Stream},
};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// Long enough for a follower's slow disk, which delays its answers.
const MAX_SILENCE: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(20);
const SLOWEST_RETRY: Duration = Duration::from_secs(1);
const MAX_ANSWER_BYTES: usize = 1024 * 1024;
/// Partitions that hear of a new connection before other work gets a turn.
const SLICE: usize = 512;

pub(crate) struct Link {
    replicator: Rc<Replicator>,
    pub(crate) peer: BrokerId,
    pub(crate) core: u32,
    state: RefCell<State>,
    has_unsent: Notify,
    can_feed: Notify,
    cluster_changed: Notify,
}

#[derive(Default)]
struct State {
    is_running: bool,
    /// The follower's broker epoch, while the connection is up.
    connected: Option<i64>,
    last_heard: Option<Instant>,
    members: BTreeMap<PartitionId, Weak<Partition>>,
    outbox: Outbox,
    /// Followers that must be fed from the log, each at most once.
    hungry: VecDeque<Origin>,
}

impl Link {
    pub(super) fn new(replicator: Rc<Replicator>, peer: BrokerId, core: u32) -> Rc<Self> {
        let (has_unsent, can_feed, cluster_changed) = (Notify::new(), Notify::new(), Notify::new());
        Rc::new(Self {
            replicator,
            peer,
            core,
            state: RefCell::default(),
            has_unsent,
            can_feed,
            cluster_changed,
        })
    }

    fn with<R>(&self, f: impl FnOnce(&mut State) -> R) -> R {
        f(&mut self.state.borrow_mut())
    }

    fn io(&self) -> &Io {
        &self.replicator.io
    }

    /// The link keeps connecting for as long as it has members, and tells them of each change.
    pub(crate) fn join(self: &Rc<Self>, partition: &Rc<Partition>) {
        self.with(|state| {
            state.members.insert(partition.id, Rc::downgrade(partition));
            if !std::mem::replace(&mut state.is_running, true) {
                self.io().spawn(self.clone().run());
            }
        });
    }

    pub(crate) fn leave(&self, partition: PartitionId) {
        self.with(|state| state.members.remove(&partition));
    }

    /// The follower's broker epoch, if the connection is up.
    pub(crate) fn connected(&self) -> Option<i64> {
        self.with(|state| state.connected)
    }

    pub(crate) fn has_room(&self) -> bool {
        self.with(|state| state.outbox.has_room())
    }

    /// Dropped while the connection is down; the partition starts over when it is up again.
    pub(crate) fn push(&self, push: Push, batches: &[Batch], origin: Origin) {
        self.with(|state| state.connected.map(|_| state.outbox.add(push, batches, origin)));
        self.has_unsent.notify_all();
    }

    /// Has the partition's `feed` called when there is room.
    pub(crate) fn feed_later(&self, origin: Origin) {
        self.with(|state| state.hungry.push_back(origin));
        self.can_feed.notify_all();
    }

    pub(super) fn cluster_changed(&self) {
        self.cluster_changed.notify_all();
    }

    async fn run(self: Rc<Self>) {
        let mut pause = FIRST_RETRY;
        while self.with(|state| !state.members.is_empty()) {
            let changed = self.cluster_changed.notified();
            if let Some(Ok((stream, mut unread, epoch))) =
                self.io().timeout_at(self.io().now() + CONNECT_TIMEOUT, self.connect()).await
            {
                pause = FIRST_RETRY;
                self.with(|state| {
                    (state.connected, state.last_heard) = (Some(epoch), Some(self.io().now()))
                });
                let (throttled, renewal) = (Throttled::default(), Renewal::default());
                let work = self
                    .send(&stream)
                    .or(self.receive(&stream, &mut unread, &renewal))
                    .or(renewal.run(self.io(), &stream, |frame| self.send_aside(frame)))
                    .or(self.feed(&throttled))
                    .or(throttled.feed(self.io(), &self))
                    .or(self.watch(epoch));
                if let Err(error) = work.await {
                    tracing::info!("replication to node {} is interrupted: {error}", self.peer);
                }
                stream.shutdown();
                let dropped = self.with(|state| {
                    state.connected = None;
                    (std::mem::take(&mut state.outbox), std::mem::take(&mut state.hungry))
                });
                drop(dropped);
                self.members().iter().for_each(|partition| partition.link_changed(&self));
            }
            self.io().timeout_at(self.io().now() + pause, changed).await;
            pause = (pause * 2).min(SLOWEST_RETRY);
        }
        self.with(|state| state.is_running = false);
    }

    fn members(&self) -> Vec<Rc<Partition>> {
        self.with(|state| state.members.values().filter_map(Weak::upgrade).collect())
    }

    async fn connect(&self) -> io::Result<(Stream, BytesMut, i64)> {
        let config = &self.replicator.config;
        let (cluster_id, endpoint) = self.replicator.with_image(|image| {
            (
                image.cluster_id(),
                image
                    .broker(self.peer)
                    .and_then(|broker| config.inter_broker_endpoint(broker))
                    .cloned(),
            )
        });
        let endpoint = endpoint.ok_or(io::ErrorKind::NotFound)?;
        let stream = self
            .replicator
            .transport
            .dial(self.io(), Plane::Brokers, &endpoint.host, endpoint.port)
            .await?;
        let hello = Hello {
            cluster_id: cluster_id.0,
            from: config.node_id.0,
            to: self.peer.0,
            core: self.core,
            levels: Levels::KNOWN,
        };
        stream
            .send(self.io(), &mut vec![wire::request_head(wire::HELLO, &seal(&hello), 0)], false)
            .await?;
        let mut unread = BytesMut::new();
        let answer = stream.read_frame(self.io(), &mut unread, MAX_ANSWER_BYTES).await?;
        let welcome: Welcome = unseal(&answer).map_err(io::Error::other)?;
        if let Err(why) = Levels::KNOWN.newest_shared_with(welcome.levels) {
            tracing::warn!("cannot replicate to node {}: {why}", self.peer);
            return Err(io::Error::other(why));
        }
        Ok((stream, unread, welcome.broker_epoch))
    }

    async fn send(&self, stream: &Stream) -> io::Result<()> {
        let mut pieces = Vec::new();
        loop {
            if !self.with(|state| state.outbox.has_unsent()) {
                self.has_unsent.notified().await;
            }
            self.io().end_of_turn().await;
            self.with(|state| state.outbox.take_unsent(&mut pieces));
            if !pieces.is_empty() {
                stream.send(self.io(), &mut pieces, false).await?;
            }
        }
    }

    fn send_aside(&self, frame: Bytes) {
        self.with(|state| state.outbox.add_aside(frame));
        self.has_unsent.notify_all();
    }

    async fn receive(
        self: &Rc<Self>,
        stream: &Stream,
        unread: &mut BytesMut,
        renewal: &Renewal,
    ) -> io::Result<()> {
        loop {
            let answer = stream.read_frame(self.io(), unread, MAX_ANSWER_BYTES).await?;
            let statuses: Vec<Status> = match unseal(&answer) {
                Err(_) if renewal.takes(&answer) => continue,
                statuses => statuses.map_err(io::Error::other)?,
            };
            let (origins, is_hungry) = self.with(|state| {
                state.last_heard = Some(self.io().now());
                let is_hungry = !state.hungry.is_empty() || !state.outbox.has_room_to_catch_up();
                (state.outbox.answered(), is_hungry)
            });
            let origins = origins.filter(|origins| origins.len() == statuses.len());
            for (origin, status) in origins
                .ok_or(io::Error::other("an answer fits no request"))?
                .into_iter()
                .zip(statuses)
            {
                origin.partition.follower_answered(&origin, status);
            }
            if is_hungry {
                self.can_feed.notify_all();
            }
        }
    }

    async fn feed(self: &Rc<Self>, throttled: &Throttled) -> io::Result<()> {
        for slice in self.members().chunks(SLICE) {
            slice.iter().for_each(|partition| partition.link_changed(self));
            self.io().pause().await;
        }
        loop {
            let has_room = self.with(|state| state.outbox.has_room_to_catch_up());
            match self.with(|state| state.hungry.pop_front_if(|_| has_room)) {
                Some(origin) if !feeding::paces(&origin).is_empty() => throttled.add(origin),
                Some(origin) => {
                    origin.partition.feed(origin.attempt, REQUEST_BYTES).await;
                    self.io().pause().await;
                }
                None => self.can_feed.notified().await,
            }
        }
    }

    pub(super) async fn room_to_catch_up(&self) {
        while !self.with(|state| state.outbox.has_room_to_catch_up()) {
            self.can_feed.notified().await;
        }
    }

    /// Sends heartbeats, on which all idle partitions rely. Ends once the connection is of no use.
    async fn watch(&self, broker_epoch: i64) -> io::Result<()> {
        loop {
            self.io()
                .timeout_at(self.io().now() + HEARTBEAT_INTERVAL, self.cluster_changed.notified())
                .await;
            let registered = self
                .replicator
                .with_image(|image| image.broker(self.peer).map(|broker| broker.epoch));
            let silence = self
                .with(|state| state.last_heard)
                .map_or(Duration::ZERO, |heard| self.io().now().duration_since(heard));
            if self.with(|state| state.members.is_empty()) {
                return Ok(());
            } else if registered > Some(broker_epoch) {
                return Err(io::Error::other("the node has restarted"));
            } else if silence > MAX_SILENCE {
                return Err(io::Error::other("the node does not answer"));
            }
            self.with(|state| state.outbox.is_idle().then(|| state.outbox.end_request()));
            self.has_unsent.notify_all();
        }
    }
}
