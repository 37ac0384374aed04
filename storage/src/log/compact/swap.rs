//! Puts a compacted segment in the place of the old ones.
//!
//! The checkpoint that names the new segment's revision decides. Before it is in place, recovery
//! removes the staged files; from then on it gives them their final names.

use std::{
    io::{self, ErrorKind},
    path::PathBuf,
};

use corelane_protocol::Offset;

use crate::{
    DirEntry, Disk, Log, LogState, OpenMode, StorageError,
    error::{AtPath, ignore_missing},
    names::{self, FileKind},
    state::segment::Segment,
    stored,
};

/// A compacted segment has no aborts to index.
const STAGED_KINDS: [FileKind; 3] = [FileKind::OffsetIndex, FileKind::TimeIndex, FileKind::Records];

/// A replacement that the state and the checkpoint have, and the folder does not yet.
#[derive(Clone)]
pub(crate) struct Swap {
    base_offset: Offset,
    revision: u64,
    /// The segments after the first that it replaces.
    merged: Vec<Offset>,
}

impl<D: Disk> Log<D> {
    /// Rises whenever compaction replaces segment files.
    pub fn rewrites(&self) -> u64 {
        self.rewrites.get()
    }

    /// Repeats `read` until no replacement has come between its steps.
    pub(in crate::log) async fn undisturbed<Read: Future>(
        &self,
        read: impl Fn() -> Read,
    ) -> Read::Output {
        loop {
            let before = self.rewrites();
            let outcome = read().await;
            if self.rewrites() == before {
                return outcome;
            }
        }
    }

    pub(super) fn staged_path(
        &self,
        base_offset: Offset,
        kind: FileKind,
        revision: u64,
    ) -> PathBuf {
        self.dir.join(kind.staged_name(base_offset, revision))
    }

    /// `None` if the file is to be found under its final name.
    pub(in crate::log) async fn open_staged(
        &self,
        base_offset: Offset,
        kind: FileKind,
        revision: u64,
    ) -> Option<io::Result<D::File>> {
        let path = self.staged_path(base_offset, kind, revision);
        match self.disk().open(&path, OpenMode::Existing).await {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(opened),
        }
    }

    pub(in crate::log) fn staged_revision(&self, base_offset: Offset) -> Option<u64> {
        let swap = self.swap.borrow();
        swap.as_ref().filter(|swap| swap.base_offset == base_offset).map(|swap| swap.revision)
    }

    /// Removes what a failed rewrite has left. What stays is removed at the next start.
    pub(super) async fn discard_staged(&self, base_offset: Offset, revision: u64) {
        // From the checkpoint on, they are the segment.
        if self.staged_revision(base_offset) != Some(revision) {
            for kind in STAGED_KINDS {
                _ = self.disk().remove_file(&self.staged_path(base_offset, kind, revision)).await;
            }
        }
    }

    /// The caller has the upkeep's turn, so no segment comes or goes at the front meanwhile.
    pub(super) async fn swap_in(
        &self,
        segment: Segment,
        purged_end: Offset,
    ) -> Result<(), StorageError> {
        let (base_offset, revision) = (segment.base_offset, segment.revision);
        self.with_segment(base_offset, |_| ())?;
        let (content, new) = self.with(|state| {
            let old = state.exchange(vec![segment]);
            (stored::seal(|out| state.encode(out)), state.exchange(old))
        });
        let take_over = || {
            let old = self.with(|state| {
                state.compaction.purged_end = state.compaction.purged_end.max(purged_end);
                state.exchange(new)
            });
            let bases = old.iter().map(|segment| segment.base_offset);
            bases.clone().for_each(|base_offset| self.forget_segment(base_offset));
            self.swap.replace(Some(Swap {
                base_offset,
                revision,
                merged: bases.skip(1).collect(),
            }));
            self.rewrites.set(self.rewrites() + 1);
        };
        self.store_checkpoint_as(content, take_over).await?;
        self.finish_swap().await
    }

    pub(in crate::log) async fn finish_swap_in_turn(&self) -> Result<(), StorageError> {
        let _turn = self.upkeep.enter().await;
        self.check_open()?;
        self.finish_swap().await
    }

    /// Makes the folder follow the checkpoint. May be repeated, and needs no room on the disk.
    pub(in crate::log) async fn finish_swap(&self) -> Result<(), StorageError> {
        let Some(Swap { base_offset, revision, merged }) = self.swap.borrow().clone() else {
            return Ok(());
        };
        let (disk, dir) = (self.disk(), &self.dir);
        disk.sync_dir(dir).await.at(dir)?;
        for kind in STAGED_KINDS {
            let path = self.path(base_offset, kind);
            let staged = self.staged_path(base_offset, kind, revision);
            ignore_missing(disk.rename(&staged, &path).await).at(&path)?;
        }
        // If the checkpoint is ever lost, one of the two copies must still be whole.
        disk.sync_dir(dir).await.at(dir)?;
        let unwanted = merged.iter().flat_map(|base| FileKind::ALL.map(|kind| (*base, kind)));
        for (base_offset, kind) in unwanted.chain([(base_offset, FileKind::AbortIndex)]) {
            let path = self.path(base_offset, kind);
            ignore_missing(disk.remove_file(&path).await).at(&path)?;
        }
        disk.sync_dir(dir).await.at(dir)?;
        self.swap.take();
        Ok(())
    }

    /// Ends what a crash interrupted, before recovery looks at the segments. Returns whether any
    /// file was staged.
    pub(in crate::log) async fn settle_staged(
        &self,
        entries: &[DirEntry],
        checkpoint: Option<&LogState>,
    ) -> Result<bool, StorageError> {
        let (disk, dir, mut found) = (self.disk(), &self.dir, false);
        let staged = entries.iter().filter_map(|entry| names::parse_staged_file(&entry.name));
        for (base_offset, kind, revision) in staged {
            if !std::mem::replace(&mut found, true) {
                disk.sync_dir(dir).await.at(dir)?;
            }
            let mut segments = checkpoint.iter().flat_map(|state| &state.segments);
            let staged = self.staged_path(base_offset, kind, revision);
            match segments.any(|it| (it.base_offset, it.revision) == (base_offset, revision)) {
                true => disk.rename(&staged, &self.path(base_offset, kind)).await,
                false => ignore_missing(disk.remove_file(&staged).await),
            }
            .at(&staged)?;
        }
        if found {
            disk.sync_dir(dir).await.at(dir)?;
        }
        Ok(found)
    }
}
