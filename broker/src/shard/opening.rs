//! Opens a partition, and looks after one that cannot be opened.

use std::{
    cell::{Cell, RefCell},
    io,
    path::PathBuf,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use corelane_quorum::{PartitionState, ReplicaCondition};
use corelane_storage::{LastStop, Log, PartitionId, StorageError, journal::Entry};

use super::{Shard, hosting::Hosted, offline::reflects};
use crate::{
    config::TopicConfig,
    coordinator::Coordinators,
    disks::DirState,
    partition::{Partition, log_settings},
    platform::{Io, sync::Semaphore},
};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Opening {
    /// As in `orders-3`.
    pub(crate) name: String,
    pub(crate) log_dir: usize,
    /// No folder holds anything of it, so it may as well go to another.
    pub(crate) is_new: bool,
    pub(crate) config: Arc<TopicConfig>,
    pub(crate) assignment: Arc<PartitionState>,
    pub(crate) recovery: Recovery,
}

/// What earlier runs left of a partition.
#[derive(Clone, Default)]
pub(crate) struct Recovery {
    pub(crate) folder: Option<PathBuf>,
    pub(crate) journalled: Vec<Entry>,
    pub(crate) last_stop: LastStop,
    /// The log folder that it was moving to.
    pub(crate) moving_to: Option<usize>,
}

/// A partition that could not be recovered. Its records stay as they are.
pub(super) struct Offline {
    /// `None` once the partition is open or removed.
    opening: RefCell<Option<Opening>>,
    /// Held during each attempt, so that a removal waits for it.
    trying: Semaphore,
    /// It has lost records, or it will not open in this run and what replaces it may hold less.
    has_failed: Cell<bool>,
}

impl Offline {
    fn with<R>(&self, f: impl FnOnce(&mut Opening) -> R) -> Option<R> {
        self.opening.borrow_mut().as_mut().map(f)
    }

    pub(super) fn update(&self, config: Arc<TopicConfig>, assignment: Arc<PartitionState>) {
        self.with(|opening| (opening.config, opening.assignment) = (config, assignment));
    }

    pub(super) fn condition(&self) -> Option<(ReplicaCondition, Arc<PartitionState>)> {
        let condition = match self.has_failed.get() {
            true => ReplicaCondition::Failed,
            false => ReplicaCondition::Offline,
        };
        self.with(|opening| (condition, opening.assignment.clone()))
    }

    /// Ends the attempts. Returns the folder, if it is still this partition's to delete.
    pub(super) async fn give_up(&self) -> Option<PathBuf> {
        let _turn = self.trying.acquire(1).await;
        self.opening.take()?.recovery.folder
    }
}

impl Shard {
    /// Returns whether the partition is online.
    pub(super) async fn open(self: &Rc<Self>, id: PartitionId, mut opening: Opening) -> bool {
        if opening.is_new {
            opening.log_dir = self.log_dir_for_new(&opening.name, opening.log_dir);
        }
        let recovered = self.recover_log(id, &mut opening).await;
        self.host(id, opening, recovered)
    }

    /// Returns whether the partition is online.
    pub(super) fn host(
        self: &Rc<Self>,
        id: PartitionId,
        mut opening: Opening,
        recovered: Result<Log<Io>, StorageError>,
    ) -> bool {
        match recovered {
            Ok(log) => {
                self.bring_online(id, opening, log);
                true
            }
            Err(error) => {
                tracing::error!("{} is offline: {error}", opening.name);
                // Damage does not pass, and a folder that is not ours must stay untouched.
                let is_foreign = matches!(error, StorageError::Foreign { .. });
                let may_pass = match opening.recovery.folder.take_if(|_| is_foreign) {
                    Some(_) => false,
                    None => is_foreign || matches!(error, StorageError::Io { .. }),
                };
                let has_lost_tail = matches!(error, StorageError::LostTail { .. });
                let offline = Rc::new(Offline {
                    opening: Some(opening).into(),
                    trying: Semaphore::new(1),
                    has_failed: Cell::new(!may_pass),
                });
                self.partitions.borrow_mut().insert(id, Hosted::Offline(offline.clone()));
                self.storage.replicas_changed.notify_all();
                if may_pass || has_lost_tail {
                    self.io.spawn(self.clone().keep_trying(id, offline));
                }
                false
            }
        }
    }

    fn bring_online(self: &Rc<Self>, id: PartitionId, opening: Opening, log: Log<Io>) {
        let Opening { name, log_dir, config, assignment, recovery, .. } = opening;
        let store = self.stores[log_dir].clone();
        let partition = Partition::new(id, name.clone(), log, store, config, assignment);
        Coordinators::attend(self, &name, &partition);
        self.partitions.borrow_mut().insert(id, Hosted::Online(partition));
        if let Some(Err(code)) = recovery.moving_to.map(|to| self.relocate(id, to)) {
            tracing::warn!("{name} does not go on moving to another log folder: {code}");
        }
    }

    pub(super) async fn recover_log(
        &self,
        id: PartitionId,
        opening: &mut Opening,
    ) -> Result<Log<Io>, StorageError> {
        let store = &self.stores[opening.log_dir];
        if store.dir.state() == DirState::Failed {
            let source = io::Error::other("the log folder has failed");
            return Err(StorageError::SyncFailed { path: store.dir.path.clone(), source });
        }
        let recovered = self.open_and_replay(id, opening).await;
        if let Err(error) = &recovered {
            store.note_error(error);
        }
        recovered
    }

    /// After an error, `opening` names the folder if one was made.
    async fn open_and_replay(
        &self,
        id: PartitionId,
        opening: &mut Opening,
    ) -> Result<Log<Io>, StorageError> {
        let Opening { name, log_dir, config, assignment, recovery, .. } = opening;
        let (files, settings) = (self.storage.files.clone(), log_settings(config));
        let log = match recovery.folder.clone() {
            Some(dir) => {
                Log::open(files, dir, id, settings, recovery.last_stop, self.io.wall_ms()).await?
            }
            None => {
                // The partition epoch has risen since any earlier replica here was removed.
                let generation = (assignment.partition_epoch as u64) << 32;
                Log::new(files, self.stores[*log_dir].dir.path.join(name), id, settings, generation)
            }
        };
        let complete = async {
            log.replay(recovery.journalled.clone(), self.io.wall_ms()).await?;
            if config.flush_messages == 1 {
                // A retry, or a leader, is about to be told that these records are safe.
                log.sync().await?;
            }
            Ok(())
        };
        let Err(error) = complete.await else { return Ok(log) };
        recovery.last_stop = LastStop::Unknown;
        recovery.folder = log.close().await.map(PathBuf::from);
        Err(error)
    }

    async fn keep_trying(self: Rc<Self>, id: PartitionId, offline: Rc<Offline>) {
        let mut pause = FIRST_RETRY;
        loop {
            self.io.sleep(pause).await;
            pause = (pause * 2).min(SLOWEST_RETRY);
            let _turn = offline.trying.acquire(1).await;
            let Some(mut tried) = offline.with(|opening| opening.clone()) else { return };
            if offline.has_failed.get() {
                // The damage is the only evidence of the loss, so it stays until that is on record.
                let me = self.node.config.node_id;
                if !reflects(&tried.assignment, me, ReplicaCondition::Failed) {
                    pause = FIRST_RETRY;
                    continue;
                }
                tried.recovery.last_stop = LastStop::Unknown;
            }
            let recovered = self.recover_log(id, &mut tried).await;
            offline.with(|opening| opening.recovery = tried.recovery);
            match recovered {
                Ok(log) => {
                    tracing::info!("{} is online again", tried.name);
                    let newest = offline.opening.take().expect("a removal waits for its turn");
                    log.with(|log| log.settings = log_settings(&newest.config));
                    return self.bring_online(id, newest, log);
                }
                Err(StorageError::Io { .. } | StorageError::Foreign { .. }) => {}
                Err(error @ StorageError::LostTail { .. }) => {
                    offline.has_failed.set(true);
                    tracing::error!("{} is still offline: {error}", tried.name);
                }
                Err(error) => {
                    offline.has_failed.set(true);
                    return tracing::error!("{} stays offline: {error}", tried.name);
                }
            }
        }
    }
}
