//! Moves a replica to another log folder: copies it while it serves, then reopens it there.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    path::PathBuf,
    rc::Rc,
    time::Duration,
};

use corelane_protocol::{ErrorCode, Offset};
use corelane_storage::{Disk, FolderCopy, LastStop, Log, PartitionId, StorageError, folder};

use super::{Opening, Recovery, ReplicaOnDisk, Shard, discard_folder};
use crate::{
    disks::DirState,
    partition::{Partition, Store, log_settings},
    platform::{
        Io,
        sync::{Notify, Semaphore},
    },
};

/// More would only make a disk seek.
const CONCURRENT_COPIES: usize = 2;
const STEP_BYTES: u64 = 512 << 10;
/// After a round this small or this short, the rest is copied with the partition closed.
const SMALL_ROUND_BYTES: u64 = 64 << 10;
const SHORT_ROUND: Duration = Duration::from_millis(200);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const CHECK_RATE_AFTER: Duration = Duration::from_millis(100);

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
        let copy = FolderCopy::new(&relocation.to.dir.path, self.io.random());
        self.io.spawn(Mover { shard: self.clone(), partition, relocation, copy }.run());
        Ok(())
    }
}

struct Mover {
    shard: Rc<Shard>,
    partition: Rc<Partition>,
    relocation: Rc<Relocation>,
    copy: FolderCopy<Io>,
}

impl Mover {
    async fn run(mut self) {
        let (shard, id, to) = (self.shard.clone(), self.partition.id, self.relocation.to.clone());
        let (name, path) = (self.partition.name().to_owned(), to.dir.path.display());
        tracing::info!("moving {name} to {path}");
        let mut has_moved = false;
        while !has_moved && self.should_go_on() {
            match self.attempt().await {
                Ok(()) => has_moved = true,
                Err(StorageError::Gone) => shard.io.sleep(CHECK_RATE_AFTER).await,
                Err(error @ StorageError::Foreign { .. }) => {
                    tracing::error!("cannot move {name}: {error}");
                    break;
                }
                Err(error) => {
                    tracing::warn!("moving {name} will be tried again: {error}");
                    self.note_error(&error);
                    shard.io.sleep(RETRY_AFTER).await;
                }
            }
        }
        shard.relocations.end(id, &self.relocation);
        if has_moved {
            tracing::info!("{name} is now in {path}");
        } else if !self.relocation.is_suspended.get() {
            match to.state() {
                DirState::Online => tracing::info!("{name} no longer moves to {path}"),
                _ => tracing::error!("{name} stays where it is: {path} is full or does not work"),
            }
            // What stays is removed at the next start.
            _ = folder::remove(&shard.io, self.copy.dir()).await;
        }
    }

    fn should_go_on(&self) -> bool {
        self.shard.relocations.is_current(self.partition.id, &self.relocation)
            && !self.relocation.is_suspended.get()
            && self.relocation.to.state() == DirState::Online
            && !(self.partition.is_closed() || self.partition.has_failed())
    }

    fn note_error(&self, error: &StorageError) {
        match error {
            StorageError::SyncFailed { path, .. } | StorageError::Io { path, .. }
                if !path.starts_with(&self.relocation.to.dir.path) =>
            {
                self.shard.stores[self.partition.log_dir()].note_error(error)
            }
            _ => self.relocation.to.note_error(error),
        }
    }

    async fn attempt(&mut self) -> Result<(), StorageError> {
        let (shard, partition) = (self.shard.clone(), self.partition.clone());
        let _no_compaction = partition.hold_files_still();
        partition.log().begin_copy(&self.copy).await?;
        let _turn = shard.relocations.copies.acquire(1).await;
        while !self.copy_a_round().await? {}
        // Leaves little to sync while the partition takes no records.
        partition.log().checkpoint().await?;
        self.copy_a_round().await?;
        if !self.should_go_on() {
            return Err(StorageError::Gone);
        }
        shard.relocations.switching.borrow_mut().push(partition.id);
        let switched = self.switch().await;
        shard.relocations.switching.borrow_mut().retain(|id| *id != partition.id);
        shard.relocations.switched.notify_all();
        switched
    }

    /// Returns whether the copy has as good as caught up.
    async fn copy_a_round(&mut self) -> Result<bool, StorageError> {
        let (io, log, began) = (&self.shard.io, self.partition.log(), self.shard.io.now());
        let bytes = log.begin_round(&mut self.copy).await?;
        while self.should_go_on() {
            let rate = self.shard.config().disks.move_bytes_per_second;
            if rate == Some(0) {
                io.sleep(CHECK_RATE_AFTER).await;
                continue;
            }
            let max_bytes = rate.map_or(STEP_BYTES, |rate| (rate / 10).clamp(1, STEP_BYTES));
            let step = log.copy_step(&mut self.copy, max_bytes as usize).await?;
            self.relocation.copied.set((self.copy.size_bytes(), self.copy.end_offset()));
            let Some(copied) = step else {
                return Ok(bytes <= SMALL_ROUND_BYTES || io.now() < began + SHORT_ROUND);
            };
            self.relocation.to.count_written(copied);
            if let Some(rate) = rate {
                io.sleep_until(self.shard.node.log_dirs.moves.charge(copied, rate, io.now())).await;
            }
            io.pace().await;
        }
        Err(StorageError::Gone)
    }

    /// Whatever happens, the partition serves again afterwards or is known to be offline.
    async fn switch(&mut self) -> Result<(), StorageError> {
        let (shard, old) = (self.shard.clone(), self.partition.clone());
        let original = old.close_to_switch(&mut self.copy).await?;
        let finished = match shard.stores[old.log_dir()].dir.state() {
            DirState::Failed => Err(StorageError::Gone),
            _ => old.log().finish_copy(&mut self.copy).await,
        };
        let Ok(dir) = &finished else {
            self.reopen(old.log_dir(), original).await;
            return finished.map(drop);
        };
        let adopted = Log::adopt_copy(&shard.io, dir).await;
        if let Err(error) = &adopted {
            self.relocation.to.note_error(error);
        }
        self.reopen(self.relocation.to.place, Some(dir.clone())).await;
        if let (Ok(()), Some(original)) = (adopted, original) {
            discard_folder(&shard.io, &original).await;
        }
        Ok(())
    }

    /// The closed partition has gone on hearing of metadata changes.
    async fn reopen(&mut self, log_dir: usize, folder: Option<PathBuf>) {
        let (shard, old, id) = (&self.shard, &self.partition, self.partition.id);
        let (name, (config, assignment)) = (old.name().to_owned(), old.terms());
        let recovery = Recovery { folder, last_stop: LastStop::Clean, ..Recovery::default() };
        let mut opening = Opening { name, log_dir, is_new: false, config, assignment, recovery };
        let recovered = shard.recover_log(id, &mut opening).await;
        (opening.config, opening.assignment) = old.terms();
        if let Ok(log) = &recovered {
            log.with(|log| {
                log.settings = log_settings(&opening.config);
                log.note_high_watermark(old.offsets().1.max(log.high_watermark()));
            });
        }
        if log_dir == self.relocation.to.place {
            shard.relocations.end(id, &self.relocation);
        }
        shard.host(id, opening, recovered);
        if let Ok(new) = shard.partition(id) {
            new.succeed(&self.partition);
            self.partition = new;
        }
    }
}
