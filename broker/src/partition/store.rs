//! What the partitions of one core share on their way to the disk.

use std::{path::PathBuf, rc::Rc, sync::Arc};

use corelane_storage::{FileCache, journal::Durability};

use super::journal::Journal;
use crate::{
    config::Config,
    platform::{Io, Sender, sync::Semaphore},
    quota::Quota,
    replication::Replicator,
};

/// Enough to keep a disk busy, and few enough to leave I/O threads for writes.
const CONCURRENT_CHECKPOINTS: usize = 4;
const MAX_CONCURRENT_WRITES: usize = 256;

pub(crate) struct CoreStorage {
    pub(super) io: Io,
    pub(super) config: Arc<Config>,
    pub(crate) replicator: Rc<Replicator>,
    pub(crate) files: Rc<FileCache<Io>>,
    /// Each write or sync under way holds a file, whether or not the cache still does.
    pub(super) writes: Semaphore,
    /// So does each range of a fetch reply that is yet to be sent.
    pub(super) lent_files: Quota,
    pub(super) checkpoints: Semaphore,
    /// Hears of each partition that a failed sync takes offline.
    pub(super) disk_failures: Sender<()>,
}

impl CoreStorage {
    /// The core's partitions will keep about `max_files` open at most.
    pub(crate) fn new(
        io: Io,
        config: Arc<Config>,
        replicator: Rc<Replicator>,
        disk_failures: Sender<()>,
        max_files: usize,
    ) -> Rc<Self> {
        Rc::new(Self {
            files: Rc::new(FileCache::new(io.clone(), max_files / 2)),
            writes: Semaphore::new((max_files / 4).clamp(1, MAX_CONCURRENT_WRITES)),
            lent_files: Quota::new(max_files / 4),
            checkpoints: Semaphore::new(CONCURRENT_CHECKPOINTS),
            io,
            config,
            replicator,
            disk_failures,
        })
    }
}

/// One log folder, as one core uses it.
pub(crate) struct Store {
    pub(super) core: Rc<CoreStorage>,
    pub(crate) log_dir: PathBuf,
    /// Apart, so that a batch that needs no sync never waits for one.
    written_journal: Rc<Journal>,
    synced_journal: Rc<Journal>,
}

impl Store {
    pub(crate) fn new(core: Rc<CoreStorage>, log_dir: PathBuf) -> Rc<Self> {
        let journal = |durability| {
            Journal::new(
                core.io.clone(),
                log_dir.clone(),
                durability,
                core.config.core_journal_bytes,
            )
        };
        let (written_journal, synced_journal) =
            (journal(Durability::Written), journal(Durability::Synced));
        Rc::new(Self { core, log_dir, written_journal, synced_journal })
    }

    pub(super) fn journal(&self, durability: Durability) -> &Rc<Journal> {
        match durability {
            Durability::Written => &self.written_journal,
            Durability::Synced => &self.synced_journal,
        }
    }
}
