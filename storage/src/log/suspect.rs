//! Finds out after a kill whether a sync may have failed unnoticed.
//!
//! Only the process that asked hears of a failed sync, and it may die before it can record that.
//! So each sync is announced first, by creating the next checkpoint's unfinished file.

use std::{io, path::PathBuf};

use corelane_protocol::{Offset, batch::BatchHeader};

use super::Log;
use crate::{
    Disk, OpenMode, StorageError, UNFINISHED_SUFFIX,
    error::{AtPath, ignore_missing},
    names::{CHECKPOINT_FILE, FileKind},
};

impl<D: Disk> Log<D> {
    fn sync_note(&self) -> PathBuf {
        self.dir.join(format!("{CHECKPOINT_FILE}{UNFINISHED_SUFFIX}"))
    }

    pub(super) async fn note_sync(&self) -> Result<(), StorageError> {
        if !self.sync_is_noted.get() {
            let path = self.sync_note();
            self.disk().open(&path, OpenMode::Create).await.at(&path)?;
            self.sync_is_noted.set(true);
        }
        Ok(())
    }

    /// Call once all that an earlier sync may have dropped has been written again.
    pub(super) async fn drop_sync_note(&self) -> Result<(), StorageError> {
        let path = self.sync_note();
        self.sync_is_noted.set(false);
        ignore_missing(self.disk().remove_file(&path).await).at(&path)
    }

    /// Whether the last run tried a sync that no checkpoint vouches for.
    pub(super) async fn finds_sync_note(&self) -> Result<bool, StorageError> {
        let path = self.sync_note();
        match self.disk().open(&path, OpenMode::Existing).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            opened => opened.map(|_| true).at(&path),
        }
    }

    /// A kill leaves at most the front of a batch. Anything else at `position` means that the
    /// kernel dropped pages or the disk altered them, and they may have held acknowledged records.
    pub(super) async fn is_only_cut_short(
        &self,
        base_offset: Offset,
        position: u64,
    ) -> Result<bool, StorageError> {
        let path = self.path(base_offset, FileKind::Records);
        let file = self.file(base_offset, FileKind::Records, OpenMode::Existing).await?;
        let size = self.disk().size(&file).await.at(&path)?;
        let front = self.disk().read_at(&file, position, BatchHeader::LEN).await.at(&path)?;
        let runs_over = |header: BatchHeader| position + header.size() as u64 > size;
        Ok(front.len() < BatchHeader::LEN || BatchHeader::parse(&front).is_some_and(runs_over))
    }
}
