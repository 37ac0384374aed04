//! The replicas of a core that are on their way to another log folder.

mod mover;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use corelane_protocol::{ErrorCode, Offset};
use corelane_storage::PartitionId;

use super::{ReplicaOnDisk, Shard};
use crate::{
    disks::DirState,
    partition::{Partition, Store},
    platform::sync::{Notify, Semaphore},
};

/// More would only make a disk seek.
const CONCURRENT_COPIES: usize = 2;

pub(super) struct Relocations {
    wanted: RefCell<BTreeMap<PartitionId, Rc<Relocation>>>,
    copies: Semaphore,
    /// The partitions that are stopped in order to change folders.
    switching: RefCell<Vec<PartitionId>>,
    switched: Notify,
}

struct Relocation {
    to: Rc<Store>,
    /// The copy's size and end.
    copied: Cell<(u64, Offset)>,
    /// The node is stopping.
    is_suspended: Cell<bool>,
}

impl Default for Relocations {
    fn default() -> Self {
        let (wanted, switching, switched) = Default::default();
        Self { wanted, copies: Semaphore::new(CONCURRENT_COPIES), switching, switched }
    }
}

impl Relocations {
    pub(super) fn future_of(&self, partition: &Partition) -> Option<ReplicaOnDisk> {
        let relocation = self.wanted.borrow().get(&partition.id)?.clone();
        let (size_bytes, end) = relocation.copied.get();
        let future_lag = Some((partition.offsets().2 - end).max(0));
        Some(ReplicaOnDisk { log_dir: relocation.to.place, size_bytes, future_lag })
    }

    pub(super) async fn await_switch(&self, concerns: impl Fn(PartitionId) -> bool) {
        while self.switching.borrow().iter().any(|id| concerns(*id)) {
            self.switched.notified().await;
        }
    }

    /// The copies stay, so that the next run knows of them.
    pub(super) async fn stop(&self) {
        self.wanted.borrow().values().for_each(|relocation| relocation.is_suspended.set(true));
        self.await_switch(|_| true).await;
    }

    fn is_current(&self, id: PartitionId, relocation: &Rc<Relocation>) -> bool {
        self.wanted.borrow().get(&id).is_some_and(|current| Rc::ptr_eq(current, relocation))
    }

    fn end(&self, id: PartitionId, relocation: &Rc<Relocation>) {
        if self.is_current(id, relocation) {
            self.wanted.borrow_mut().remove(&id);
        }
    }
}

impl Shard {
    /// Starts, redirects or, with the folder that the replica is in, cancels a move.
    pub(crate) fn relocate(self: &Rc<Self>, id: PartitionId, to: usize) -> Result<(), ErrorCode> {
        let (partition, to) = (self.partition(id)?, self.stores[to].clone());
        let mut wanted = self.relocations.wanted.borrow_mut();
        if partition.has_failed() {
            return Err(ErrorCode::KAFKA_STORAGE_ERROR);
        } else if wanted.get(&id).is_some_and(|current| current.to.place == to.place) {
            return Ok(());
        } else if self.relocations.switching.borrow().contains(&id) {
            // Kafka's tools ask again.
            return Err(ErrorCode::REPLICA_NOT_AVAILABLE);
        } else if partition.log_dir() == to.place {
            wanted.remove(&id);
            return Ok(());
        }
        if to.dir.spare_bytes() <= partition.size_bytes() || to.state() != DirState::Online {
            return Err(ErrorCode::KAFKA_STORAGE_ERROR);
        }
        let copied = Cell::new((0, partition.offsets().0));
        let relocation = Rc::new(Relocation { to, copied, is_suspended: Cell::new(false) });
        wanted.insert(id, relocation.clone());
        mover::start(self, partition, relocation);
        Ok(())
    }
}
