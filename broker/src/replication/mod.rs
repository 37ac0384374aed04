//! Replication between nodes: the leader pushes batches from its core to the follower's core.
//!
//! `rules` decides, `link` and `receiver` are the two ends of a connection, and the partition
//! (`partition::lead`, `partition::follow`) joins them to its log.

mod feeding;
mod link;
mod outbox;
mod receiver;
pub(crate) mod rules;
pub(crate) mod throttle;
pub(crate) mod wire;

use std::{
    cell::{Cell, RefCell},
    rc::{Rc, Weak},
    sync::Arc,
};

use corelane_protocol::BrokerId;
use corelane_quorum::{Image, IsrChange};
use rustc_hash::FxHashMap;

pub(crate) use self::{
    link::Link,
    outbox::Origin,
    receiver::{begin_pushes, check_hello},
};
use crate::{
    config::Config, controller::ControllerClient, partition::Partition, platform::Io,
    transport::Transport,
};

const MAX_ISR_CHANGES_PER_REQUEST: usize = 2000;

type Proposal = (Rc<Partition>, IsrChange);

/// What the leaders on one core share.
pub(crate) struct Replicator {
    io: Io,
    config: Arc<Config>,
    controller: ControllerClient,
    transport: Arc<Transport>,
    image: RefCell<Image>,
    pub(crate) throttles: RefCell<throttle::Throttles>,
    /// By peer, and the peer's core.
    links: RefCell<FxHashMap<(BrokerId, u32), Weak<Link>>>,
    attempts: Cell<u64>,
    /// At most one for each partition. `None` while no task sends them.
    isr_changes: RefCell<Option<Vec<Proposal>>>,
}

impl Replicator {
    pub(crate) fn new(
        io: Io,
        config: Arc<Config>,
        controller: ControllerClient,
        transport: Arc<Transport>,
        image: Image,
    ) -> Rc<Self> {
        let (links, attempts, isr_changes) = Default::default();
        Rc::new(Self {
            io,
            config,
            controller,
            transport,
            image: RefCell::new(image),
            throttles: RefCell::default(),
            links,
            attempts,
            isr_changes,
        })
    }

    pub(crate) fn set_image(&self, image: Image) {
        self.image.replace(image);
        self.links
            .borrow_mut()
            .retain(|_, link| link.upgrade().inspect(|link| link.cluster_changed()).is_some());
    }

    pub(crate) fn with_image<R>(&self, f: impl FnOnce(&Image) -> R) -> R {
        f(&self.image.borrow())
    }

    /// A number that tells the answers to one round of pushes from those to an earlier one.
    pub(crate) fn next_attempt(&self) -> u64 {
        self.attempts.replace(self.attempts.get() + 1)
    }

    pub(crate) fn link(self: &Rc<Self>, peer: BrokerId, core: u32) -> Rc<Link> {
        let mut links = self.links.borrow_mut();
        let slot = links.entry((peer, core)).or_default();
        slot.upgrade().unwrap_or_else(|| {
            let link = Link::new(self.clone(), peer, core);
            *slot = Rc::downgrade(&link);
            link
        })
    }

    /// The partition hears through `isr_change_ended`, whatever the outcome.
    pub(crate) fn change_isr(self: &Rc<Self>, partition: Rc<Partition>, change: IsrChange) {
        let mut queue = self.isr_changes.borrow_mut();
        if queue.is_none() {
            self.io.spawn(self.clone().send_isr_changes());
        }
        queue.get_or_insert_default().push((partition, change));
    }

    async fn send_isr_changes(self: Rc<Self>) {
        loop {
            self.io.end_of_turn().await;
            let Some((partitions, changes)) = self.next_isr_changes() else { return };
            if let Err(refusal) = self.controller.alter_isr(&self.io, changes).await {
                tracing::warn!(
                    "cannot change the in-sync replicas of {} partitions: {refusal}",
                    partitions.len()
                );
            }
            partitions.iter().for_each(|partition| partition.isr_change_ended());
        }
    }

    fn next_isr_changes(&self) -> Option<(Vec<Rc<Partition>>, Vec<IsrChange>)> {
        let mut queue = self.isr_changes.borrow_mut();
        queue.take_if(|queue| queue.is_empty());
        queue
            .as_mut()
            .map(|queue| queue.drain(..queue.len().min(MAX_ISR_CHANGES_PER_REQUEST)).unzip())
    }
}
