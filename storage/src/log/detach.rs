//! Takes a log from one core to another. Its files stay as they are.

use std::{path::PathBuf, rc::Rc};

use corelane_protocol::Offset;

use super::{Log, Swap};
use crate::{Disk, FileCache, LogState, PartitionId};

/// A log that belongs to no core, and has no file open.
pub struct DetachedLog {
    id: PartitionId,
    dir: PathBuf,
    state: LogState,
    has_folder: bool,
    name_synced_through: Option<Offset>,
    half_deleted: Option<Offset>,
    cut_off_segments: Option<Vec<Offset>>,
    swap: Option<Swap>,
    rewrites: u64,
    sync_failed: bool,
    closed: bool,
}

impl<D: Disk> Log<D> {
    /// Ends once the syncs, checkpoints and deletions that have begun are over.
    pub async fn await_upkeep(&self) {
        self.upkeep.enter().await;
    }

    /// Owning the log proves that none of its I/O is under way.
    pub fn detach(self) -> DetachedLog {
        self.forget_files();
        // Without `..`, so that a new field cannot be left behind unnoticed.
        let Self {
            id,
            dir,
            files: _,
            state,
            writing: _,
            upkeep: _,
            has_folder,
            name_synced_through,
            half_deleted,
            cut_off_segments,
            swap,
            rewrites,
            sync_failed,
            sync_is_noted: _,
            closed,
        } = self;
        DetachedLog {
            id,
            dir,
            state: state.into_inner(),
            has_folder: has_folder.get(),
            name_synced_through: name_synced_through.get(),
            half_deleted: half_deleted.get(),
            cut_off_segments: cut_off_segments.into_inner(),
            swap: swap.into_inner(),
            rewrites: rewrites.get(),
            sync_failed: sync_failed.get(),
            closed: closed.get(),
        }
    }
}

impl DetachedLog {
    pub fn attach<D: Disk>(self, files: Rc<FileCache<D>>) -> Log<D> {
        Log {
            id: self.id,
            dir: self.dir,
            files,
            state: self.state.into(),
            writing: Default::default(),
            upkeep: Default::default(),
            has_folder: self.has_folder.into(),
            name_synced_through: self.name_synced_through.into(),
            half_deleted: self.half_deleted.into(),
            cut_off_segments: self.cut_off_segments.into(),
            swap: self.swap.into(),
            rewrites: self.rewrites.into(),
            sync_failed: self.sync_failed.into(),
            sync_is_noted: false.into(),
            closed: self.closed.into(),
        }
    }
}
