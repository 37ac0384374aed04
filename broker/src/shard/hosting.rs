//! The life of the partitions on a core: changes, upkeep, deletion and stopping.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use corelane_quorum::PartitionState;
use corelane_storage::{Disk, PartitionId, StorageError, folder, roster};
use futures_util::{StreamExt, stream};

use super::{
    Shard,
    opening::{Offline, Opening},
};
use crate::{config::TopicConfig, partition::Partition, platform::Io};

const CONCURRENT_PARTITIONS: usize = 16;
const RETRY_DELETION: Duration = Duration::from_secs(1);
const IDLE_FILE_SWEEP: Duration = Duration::from_secs(30);
/// Partitions that a pass over all of them visits before it lets other work run.
const SLICE: usize = 128;

#[derive(Clone)]
pub(super) enum Hosted {
    Online(Rc<Partition>),
    Offline(Rc<Offline>),
}

/// What a new metadata image asks of one core.
pub(crate) enum Change {
    Open(PartitionId, Opening),
    Update(PartitionId, Arc<TopicConfig>, Arc<PartitionState>),
    Remove(PartitionId),
}

impl Shard {
    /// Returns whether every change worked.
    pub(crate) async fn apply(self: Rc<Self>, changes: Vec<Change>) -> bool {
        self.for_all(changes, async |change| match change {
            Change::Open(id, opening) => self.open(id, opening).await,
            Change::Remove(id) => self.remove(id).await,
            Change::Update(id, config, assignment) => {
                let hosted = self.hosted(id);
                hosted
                    .map(|hosted| match hosted {
                        Hosted::Online(partition) => partition.update(config, assignment),
                        Hosted::Offline(offline) => offline.update(config, assignment),
                    })
                    .is_some()
            }
        })
        .await
    }

    /// Returns whether everything is durable in segments, so that no journal is needed.
    pub(crate) async fn stop_partitions(self: Rc<Self>) -> bool {
        self.relocations.stop().await;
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

    fn hosted(&self, id: PartitionId) -> Option<Hosted> {
        self.partitions.borrow().get(&id).cloned()
    }

    async fn remove(&self, id: PartitionId) -> bool {
        self.relocations.await_switch(|switching| switching == id).await;
        let mut dir = None;
        if let Some(Hosted::Offline(offline)) = self.hosted(id) {
            dir = offline.give_up().await;
        }
        // A last attempt may have opened it meanwhile.
        let removed = self.partitions.borrow_mut().remove(&id);
        if let Some(Hosted::Online(partition)) = removed {
            dir = partition.discard().await;
        }
        match dir {
            Some(dir) => discard_folder(&self.io, &dir).await,
            None => true,
        }
    }

    pub(crate) fn online_partitions(&self) -> Vec<Rc<Partition>> {
        let partitions = self.partitions.borrow();
        let online = partitions.values().filter_map(|hosted| match hosted {
            Hosted::Online(partition) => Some(partition.clone()),
            Hosted::Offline(_) => None,
        });
        online.collect()
    }

    pub(super) async fn enforce_retention(self: Rc<Self>) {
        let interval =
            Duration::from_millis(self.node.config.log_retention_check_interval_ms as u64);
        loop {
            self.io.sleep(interval).await;
            // Makes this a background task, whose files are removed in small steps.
            self.io.pace().await;
            self.apply_retention().await;
        }
    }

    pub(super) async fn apply_retention(&self) {
        for slice in self.online_partitions().chunks(SLICE) {
            for partition in slice {
                partition.apply_retention().await;
            }
            self.io.pause().await;
        }
    }

    pub(super) async fn close_idle_files(self: Rc<Self>) {
        loop {
            self.io.sleep(IDLE_FILE_SWEEP).await;
            self.storage.files.close_idle();
        }
    }
}

/// Frees a partition folder's name, and removes its files in the background. Returns false if the
/// name too is left for later; a namesake takes no records until then.
pub(crate) async fn discard_folder(io: &Io, dir: &Path) -> bool {
    let Err(error) = free_name(io, dir).await else { return true };
    tracing::error!("cannot delete a partition yet: {error}");
    let (disk, dir) = (io.clone(), dir.to_owned());
    io.spawn(async move {
        while free_name(&disk, &dir).await.is_err() {
            disk.sleep(RETRY_DELETION).await;
        }
    });
    false
}

async fn free_name(io: &Io, dir: &Path) -> Result<(), StorageError> {
    roster::remove(io, dir).await?;
    match folder::set_aside(io, dir, io.random()).await {
        Ok(aside) => remove_in_background(io, aside),
        Err(StorageError::Io { source, .. }) if source.kind() == ErrorKind::NotFound => {}
        // The folder was renamed, and the name may soon be another's.
        Err(error @ StorageError::SyncFailed { .. }) => {
            tracing::warn!("a deleted partition's files stay until the next start: {error}")
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

pub(crate) fn remove_in_background(io: &Io, set_aside: PathBuf) {
    let disk = io.clone();
    io.spawn(async move {
        if let Err(error) = folder::remove(&disk, &set_aside).await {
            tracing::warn!("a deleted partition's files stay until the next start: {error}");
        }
    });
}
