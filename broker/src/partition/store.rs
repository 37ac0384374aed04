//! What the partitions of one core share on their way to the disk.

use std::{cell::Cell, rc::Rc, sync::Arc};

use corelane_storage::{FileCache, StorageError, journal::Durability};

use super::journal::Journal;
use crate::{
    config::Config,
    disks::{DirState, LogDir},
    platform::{
        Io,
        sync::{Notify, Semaphore},
    },
    quota::Quota,
    replication::Replicator,
};

/// Enough to keep a disk busy, and few enough to leave I/O threads for writes.
const CONCURRENT_CHECKPOINTS: usize = 4;
const MAX_CONCURRENT_WRITES: usize = 256;
const MIN_BYTES_BETWEEN_LOOKS: u64 = 4096;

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
    /// A replica here has gone offline, or the controller believes that one has.
    pub(crate) replicas_changed: Notify,
}

impl CoreStorage {
    /// The core's partitions will keep about `max_files` open at most.
    pub(crate) fn new(
        io: Io,
        config: Arc<Config>,
        replicator: Rc<Replicator>,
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
            replicas_changed: Notify::new(),
        })
    }
}

/// One log folder, as one core uses it.
pub(crate) struct Store {
    pub(super) core: Rc<CoreStorage>,
    /// In `log.dirs`.
    pub(crate) place: usize,
    pub(crate) dir: Arc<LogDir>,
    /// A copy of the folder's.
    state: Cell<DirState>,
    bytes_until_look: Cell<u64>,
    /// How many cores write to the folder.
    cores: u64,
    /// Apart, so that a batch that needs no sync never waits for one.
    written_journal: Rc<Journal>,
    synced_journal: Rc<Journal>,
}

impl Store {
    pub(crate) fn new(
        core: Rc<CoreStorage>,
        place: usize,
        dir: Arc<LogDir>,
        cores: usize,
    ) -> Rc<Self> {
        let journal = |durability| {
            Journal::new(
                core.io.clone(),
                dir.path.clone(),
                durability,
                core.config.core_journal_bytes,
            )
        };
        let (written_journal, synced_journal) =
            (journal(Durability::Written), journal(Durability::Synced));
        let (state, bytes_until_look, cores) = (Cell::new(dir.state()), Cell::new(0), cores as u64);
        Rc::new(Self {
            core,
            place,
            dir,
            state,
            bytes_until_look,
            cores,
            written_journal,
            synced_journal,
        })
    }

    pub(crate) fn state(&self) -> DirState {
        self.state.get()
    }

    /// Returns the state before.
    pub(crate) fn refresh_state(&self) -> DirState {
        self.state.replace(self.dir.state())
    }

    /// A busy node could fill its whole reserve between two timed looks at the free space.
    pub(crate) fn count_written(&self, bytes: usize) {
        let left = self.bytes_until_look.get().checked_sub(bytes as u64).unwrap_or_else(|| {
            self.dir.look_soon();
            (self.dir.step_bytes() / self.cores).max(MIN_BYTES_BETWEEN_LOOKS)
        });
        self.bytes_until_look.set(left);
    }

    /// A failed sync fails the whole folder. Other errors may show in its next look.
    pub(crate) fn note_error(&self, error: &StorageError) {
        crate::metrics::events::DISK_ERRORS.add(1);
        match error {
            StorageError::SyncFailed { .. } => self.dir.fail(error),
            _ => self.dir.look_soon(),
        }
    }

    pub(super) fn journal(&self, durability: Durability) -> &Rc<Journal> {
        match durability {
            Durability::Written => &self.written_journal,
            Durability::Synced => &self.synced_journal,
        }
    }
}
