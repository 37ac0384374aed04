//! The life of the partitions on a core: opening, upkeep, deletion and stopping.

use std::{
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use corelane_quorum::PartitionState;
use corelane_storage::{Disk, Log, PartitionId, StorageError, folder, journal::Entry};
use futures_util::{StreamExt, stream};

use super::Shard;
use crate::{
    config::TopicConfig,
    partition::{Partition, log_settings},
    platform::Io,
};

const CONCURRENT_PARTITIONS: usize = 16;
const IDLE_FILE_SWEEP: Duration = Duration::from_secs(30);
/// Partitions that a pass over all of them visits before it lets other work run.
const SLICE: usize = 128;

pub(super) enum Hosted {
    Online(Rc<Partition>),
    /// It could not be recovered. Its files stay as they are.
    Offline {
        dir: PathBuf,
        may_delete: bool,
    },
}

/// What a new metadata image asks of one core.
pub(crate) enum Change {
    Open(PartitionId, Opening),
    Update(PartitionId, Arc<TopicConfig>, Arc<PartitionState>),
    Remove(PartitionId),
}

pub(crate) struct Opening {
    /// As in `orders-3`.
    pub(crate) name: String,
    pub(crate) log_dir: usize,
    pub(crate) config: Arc<TopicConfig>,
    pub(crate) assignment: Arc<PartitionState>,
    pub(crate) recovery: Recovery,
}

/// What earlier runs left of a partition.
#[derive(Default)]
pub(crate) struct Recovery {
    pub(crate) folder: Option<PathBuf>,
    pub(crate) journalled: Vec<Entry>,
}

impl Shard {
    /// Returns whether every change worked.
    pub(crate) async fn apply(self: Rc<Self>, changes: Vec<Change>) -> bool {
        self.for_all(changes, async |change| match change {
            Change::Open(id, opening) => self.open(id, opening).await,
            Change::Remove(id) => self.remove(id).await,
            Change::Update(id, config, assignment) => {
                self.partition(id).map(|partition| partition.update(config, assignment)).is_ok()
            }
        })
        .await
    }

    /// Returns whether everything is durable in segments, so that no journal is needed.
    pub(crate) async fn stop_partitions(self: Rc<Self>) -> bool {
        let partitions = self.online_partitions();
        let none_offline = partitions.len() == self.partitions.borrow().len();
        self.for_all(partitions, async |partition| partition.stop().await).await && none_offline
    }

    async fn for_all<T>(&self, items: Vec<T>, work: impl AsyncFn(T) -> bool) -> bool {
        let work = &work;
        let outcomes =
            stream::iter(items.into_iter().enumerate()).map(|(count, item)| async move {
                if count % SLICE == SLICE - 1 {
                    self.io.pause().await;
                }
                work(item).await
            });
        outcomes
            .buffer_unordered(CONCURRENT_PARTITIONS)
            .fold(true, async |all, worked| all && worked)
            .await
    }

    async fn open(&self, id: PartitionId, opening: Opening) -> bool {
        let Opening { name, log_dir, config, assignment, recovery } = opening;
        let store = self.stores[log_dir].clone();
        let dir = recovery.folder.clone().unwrap_or_else(|| store.log_dir.join(&name));
        let (files, settings) =
            (self.storage.files.clone(), log_settings(&self.node.config, &config));
        let recovered = async {
            let log = match recovery.folder {
                Some(dir) => Log::open(files, dir, id, settings, self.io.wall_ms()).await?,
                // The partition epoch has risen since any earlier replica here was removed.
                None => Log::new(
                    files,
                    dir.clone(),
                    id,
                    settings,
                    (assignment.partition_epoch as u64) << 32,
                ),
            };
            log.replay(recovery.journalled, self.io.wall_ms()).await?;
            if config.flush_messages == 1 {
                // A retry, or a leader, is about to be told that these records are safe.
                log.sync().await?;
            }
            Ok::<_, StorageError>(log)
        };
        let hosted = match recovered.await {
            Ok(log) => Hosted::Online(Partition::new(id, name, log, store, config, assignment)),
            Err(error) => {
                tracing::error!("{name} is offline: {error}");
                Hosted::Offline { dir, may_delete: !matches!(error, StorageError::Foreign { .. }) }
            }
        };
        let is_online = matches!(hosted, Hosted::Online(_));
        self.partitions.borrow_mut().insert(id, hosted);
        is_online
    }

    async fn remove(&self, id: PartitionId) -> bool {
        let removed = self.partitions.borrow_mut().remove(&id);
        let dir = match removed {
            Some(Hosted::Online(partition)) => partition.discard().await,
            Some(Hosted::Offline { dir, may_delete }) => may_delete.then_some(dir),
            None => None,
        };
        match dir {
            Some(dir) => discard_folder(&self.io, &dir).await,
            None => true,
        }
    }

    fn online_partitions(&self) -> Vec<Rc<Partition>> {
        let partitions = self.partitions.borrow();
        let online = partitions.values().filter_map(|hosted| match hosted {
            Hosted::Online(partition) => Some(partition.clone()),
            Hosted::Offline { .. } => None,
        });
        online.collect()
    }

    pub(super) async fn enforce_retention(self: Rc<Self>) {
        let interval =
            Duration::from_millis(self.node.config.log_retention_check_interval_ms as u64);
        loop {
            self.io.sleep(interval).await;
            for slice in self.online_partitions().chunks(SLICE) {
                for partition in slice {
                    partition.apply_retention().await;
                }
                self.io.pause().await;
            }
        }
    }

    pub(super) async fn close_idle_files(self: Rc<Self>) {
        loop {
            self.io.sleep(IDLE_FILE_SWEEP).await;
            self.storage.files.close_idle();
        }
    }
}

/// Frees a partition folder's name now, and removes its files in the background.
pub(crate) async fn discard_folder(io: &Io, dir: &Path) -> bool {
    let aside = folder::set_aside(io, dir, io.random()).await;
    aside
        .map(|aside| remove_in_background(io, aside))
        .inspect_err(|error| tracing::error!("cannot delete a partition: {error}"))
        .is_ok()
}

pub(crate) fn remove_in_background(io: &Io, set_aside: PathBuf) {
    let disk = io.clone();
    io.spawn(async move {
        if let Err(error) = folder::remove(&disk, &set_aside).await {
            tracing::warn!("a deleted partition's files stay until the next start: {error}");
        }
    });
}
