//! One partition's log: its state, and the I/O that keeps its folder in step.

mod aborted;
mod batches;
mod compact;
mod copy;
mod cut;
mod detach;
mod find_time;
mod indexes;
mod read;
mod recover;
mod retention;
mod suspect;
mod sync;
mod write;

use std::{
    cell::{Cell, RefCell},
    path::{Path, PathBuf},
    rc::Rc,
};

use corelane_protocol::Offset;

use self::compact::Swap;
pub use self::{
    compact::Compacted,
    copy::FolderCopy,
    detach::DetachedLog,
    find_time::TimedOffset,
    read::{FileRange, ReadLimit, Slice},
    recover::LastStop,
};
use crate::{
    Disk, FileCache, LogSettings, LogState, OpenMode, PartitionId, StorageError,
    error::{AtPath, ignore_missing},
    file_cache::FileKey,
    lane::Lane,
    names::FileKind,
    state::segment::Segment,
};

/// Appending is synchronous, through [`Log::with`]. Whatever needs the disk is an `async fn`, and
/// any number of those may run at once.
pub struct Log<D: Disk> {
    id: PartitionId,
    dir: PathBuf,
    files: Rc<FileCache<D>>,
    state: RefCell<LogState>,
    /// Held while files grow.
    writing: Lane,
    /// Held by whatever syncs, replaces or removes files. Taken before `writing`.
    upkeep: Lane,
    has_folder: Cell<bool>,
    /// The newest segment whose name is known to survive power loss.
    name_synced_through: Cell<Option<Offset>>,
    /// A segment that retention has dropped, but whose files are not all gone yet.
    half_deleted: Cell<Option<Offset>>,
    /// The segments after the end, from when a cut has changed the state until the files follow.
    cut_off_segments: RefCell<Option<Vec<Offset>>>,
    /// From when compaction has replaced segments in the state until the files follow.
    swap: RefCell<Option<Swap>>,
    rewrites: Cell<u64>,
    sync_failed: Cell<bool>,
    /// Whether the folder shows that a sync has been tried since the last checkpoint.
    sync_is_noted: Cell<bool>,
    closed: Cell<bool>,
}

impl<D: Disk> Log<D> {
    /// An empty log. Its folder appears with its first record. `generation` must be above that of
    /// any earlier log of this partition here, whose journal entries it voids.
    pub fn new(
        files: Rc<FileCache<D>>,
        dir: PathBuf,
        id: PartitionId,
        settings: LogSettings,
        generation: u64,
    ) -> Self {
        Self {
            id,
            dir,
            files,
            state: RefCell::new(LogState::new(id, settings, Offset(0), generation)),
            writing: Lane::default(),
            upkeep: Lane::default(),
            has_folder: Cell::new(false),
            name_synced_through: Cell::new(None),
            half_deleted: Cell::new(None),
            cut_off_segments: RefCell::default(),
            swap: RefCell::default(),
            rewrites: Cell::new(0),
            sync_failed: Cell::new(false),
            sync_is_noted: Cell::new(false),
            closed: Cell::new(false),
        }
    }

    /// The only way to the state. `f` cannot await, so the borrow never spans other work.
    pub fn with<R>(&self, f: impl FnOnce(&mut LogState) -> R) -> R {
        f(&mut self.state.borrow_mut())
    }

    /// Waits for the I/O under way and allows no more. Returns the folder, if there is one.
    pub async fn close(&self) -> Option<&Path> {
        self.closed.set(true);
        let _turns = (self.upkeep.enter().await, self.writing.enter().await);
        self.forget_files();
        self.has_folder.get().then_some(&self.dir)
    }

    fn forget_files(&self) {
        let cut_off = self.cut_off_segments.borrow().clone().unwrap_or_default();
        let dropped = cut_off.into_iter().chain(self.half_deleted.get());
        for base_offset in self.bases_from(Offset(0)).into_iter().chain(dropped) {
            self.forget_segment(base_offset);
        }
    }

    fn forget_segment(&self, base_offset: Offset) {
        FileKind::ALL.into_iter().for_each(|kind| self.files.forget(self.key(base_offset, kind)));
    }

    fn disk(&self) -> &D {
        &self.files.disk
    }

    fn check_open(&self) -> Result<(), StorageError> {
        if self.closed.get() { Err(StorageError::Gone) } else { Ok(()) }
    }

    fn with_segment<R>(
        &self,
        base_offset: Offset,
        f: impl FnOnce(&mut Segment) -> R,
    ) -> Result<R, StorageError> {
        self.check_open()?;
        self.with(|state| state.segment_based_at(base_offset).map(f).ok_or(StorageError::Gone))
    }

    fn bases_from(&self, offset: Offset) -> Vec<Offset> {
        self.with(|state| {
            state.segments_from(offset).iter().map(|segment| segment.base_offset).collect()
        })
    }

    fn key(&self, base_offset: Offset, kind: FileKind) -> FileKey {
        FileKey { partition: self.id, base_offset, kind }
    }

    fn path(&self, base_offset: Offset, kind: FileKind) -> PathBuf {
        self.dir.join(kind.file_name(base_offset))
    }

    fn io_error(
        &self,
        base_offset: Offset,
        kind: FileKind,
    ) -> impl FnOnce(std::io::Error) -> StorageError {
        move |source| StorageError::Io { path: self.path(base_offset, kind), source }
    }

    async fn file(
        &self,
        base_offset: Offset,
        kind: FileKind,
        mode: OpenMode,
    ) -> Result<D::File, StorageError> {
        let staged = match self.staged_revision(base_offset) {
            Some(revision) => Box::pin(self.open_staged(base_offset, kind, revision)).await,
            None => None,
        };
        let opened = match staged {
            Some(opened) => opened,
            None => {
                // The cache would hand a closed log's file to the partition's next log.
                self.check_open()?;
                self.files.get(&self.dir, self.key(base_offset, kind), mode).await
            }
        };
        // Once the log is closed, the same path may name another topic's file.
        self.with_segment(base_offset, |_| ())?;
        opened.map_err(self.io_error(base_offset, kind))
    }

    /// A fetch that already holds the files goes on reading them.
    async fn remove_segment_files(&self, base_offset: Offset) -> Result<(), StorageError> {
        self.finish_swap().await?;
        for kind in FileKind::ALL {
            let path = self.path(base_offset, kind);
            ignore_missing(self.disk().remove_file(&path).await).at(&path)?;
            self.files.forget(self.key(base_offset, kind));
        }
        // One at a time, so that power loss cannot leave a gap between the segments that remain.
        self.disk().sync_dir(&self.dir).await.at(&self.dir)
    }
}
