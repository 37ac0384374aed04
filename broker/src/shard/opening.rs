//! Opens a partition, and looks after one that cannot be opened.

use std::{cell::RefCell, path::PathBuf, rc::Rc, sync::Arc, time::Duration};

use corelane_quorum::{IsrChange, PartitionState};
use corelane_storage::{LastStop, Log, PartitionId, StorageError, journal::Entry};

use super::{Shard, hosting::Hosted};
use crate::{
    config::TopicConfig,
    coordinator::Coordinators,
    partition::{NO_BROKER_EPOCH, Partition, log_settings},
    platform::{Io, sync::Semaphore},
};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Opening {
    /// As in `orders-3`.
    pub(crate) name: String,
    pub(crate) log_dir: usize,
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
}

/// A partition that could not be recovered. Its records stay as they are.
pub(super) struct Offline {
    /// `None` once the partition is open or removed.
    opening: RefCell<Option<Opening>>,
    /// Held during each attempt, so that a removal waits for it.
    trying: Semaphore,
}

impl Offline {
    fn with<R>(&self, f: impl FnOnce(&mut Opening) -> R) -> Option<R> {
        self.opening.borrow_mut().as_mut().map(f)
    }

    pub(super) fn update(&self, config: Arc<TopicConfig>, assignment: Arc<PartitionState>) {
        self.with(|opening| (opening.config, opening.assignment) = (config, assignment));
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
        match self.recover_log(id, &mut opening).await {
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
                let offline =
                    Rc::new(Offline { opening: Some(opening).into(), trying: Semaphore::new(1) });
                self.partitions.borrow_mut().insert(id, Hosted::Offline(offline.clone()));
                self.io.spawn(self.clone().hand_over_leadership(id, offline.clone()));
                if may_pass {
                    self.io.spawn(self.clone().keep_trying(id, offline));
                }
                false
            }
        }
    }

    fn bring_online(self: &Rc<Self>, id: PartitionId, opening: Opening, log: Log<Io>) {
        let Opening { name, log_dir, config, assignment, .. } = opening;
        let store = self.stores[log_dir].clone();
        let partition = Partition::new(id, name.clone(), log, store, config, assignment);
        Coordinators::attend(self, &name, &partition);
        self.partitions.borrow_mut().insert(id, Hosted::Online(partition));
    }

    async fn recover_log(
        &self,
        id: PartitionId,
        opening: &mut Opening,
    ) -> Result<Log<Io>, StorageError> {
        let recovered = self.open_and_replay(id, opening).await;
        if let Err(StorageError::SyncFailed { .. }) = recovered {
            self.node.disk_failures.send(());
        }
        recovered
    }

    /// After an error, `opening` names the folder if one was made.
    async fn open_and_replay(
        &self,
        id: PartitionId,
        opening: &mut Opening,
    ) -> Result<Log<Io>, StorageError> {
        let Opening { name, log_dir, config, assignment, recovery } = opening;
        let (files, settings) = (self.storage.files.clone(), log_settings(config));
        let log = match recovery.folder.clone() {
            Some(dir) => {
                Log::open(files, dir, id, settings, recovery.last_stop, self.io.wall_ms()).await?
            }
            None => {
                // The partition epoch has risen since any earlier replica here was removed.
                let generation = (assignment.partition_epoch as u64) << 32;
                Log::new(files, self.stores[*log_dir].log_dir.join(name), id, settings, generation)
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
                Err(error) => return tracing::error!("{} stays offline: {error}", tried.name),
            }
        }
    }

    /// The controller does not know of the trouble, and may elect this replica at any time.
    async fn hand_over_leadership(self: Rc<Self>, id: PartitionId, offline: Rc<Offline>) {
        let me = self.node.config.node_id;
        while let Some(state) = offline.with(|opening| opening.assignment.clone()) {
            // No follower can join its ISR, so an eligible one has to take over from outside.
            if state.leader == Some(me) && (state.isr.len() > 1 || !state.elr.is_empty()) {
                let others = state.isr.iter().filter(|member| **member != me);
                let change = IsrChange {
                    topic: id.topic,
                    index: id.index,
                    leader_epoch: state.leader_epoch,
                    partition_epoch: state.partition_epoch,
                    isr: others.map(|member| (*member, NO_BROKER_EPOCH)).collect(),
                };
                // Whatever the answer, the next round sees whether it worked.
                _ = self.node.controller.alter_isr(&self.io, vec![change]).await;
            }
            self.io.sleep(FIRST_RETRY).await;
        }
    }
}
