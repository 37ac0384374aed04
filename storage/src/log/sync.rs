//! Makes a log survive power loss, and advances its recovery point.

use std::io;

use bytes::Bytes;
use corelane_protocol::Offset;

use super::Log;
use crate::{
    Disk, OpenMode, StorageError,
    error::AtPath,
    folder,
    names::{CHECKPOINT_FILE, FileKind},
    small_file::put_in_place,
    stored,
};

const REWRITE_BYTES: u64 = 1024 * 1024;

impl<D: Disk> Log<D> {
    /// Writes and syncs the records appended so far.
    pub async fn sync(&self) -> Result<(), StorageError> {
        let _turn = self.upkeep.enter().await;
        self.write_out().await?;
        let (from, through) = self.with(|state| (state.synced_end, state.written_end));
        if from < through {
            let mut bases = self.bases_from(from);
            bases.retain(|base_offset| *base_offset < through);
            self.sync_files(&bases, &[FileKind::Records]).await?;
            self.with(|state| state.synced_end = through);
        }
        Ok(())
    }

    /// Writes what lies above the recovery point again, right after opening. A failed sync leaves
    /// pages in the cache that count as clean, so no later sync would get them to the disk.
    pub(super) async fn rewrite_tail(&self) -> Result<(), StorageError> {
        let from = self.with(|state| state.synced_end);
        for base_offset in self.bases_from(from) {
            let size = self.with_segment(base_offset, |segment| segment.written_bytes)?;
            let start = self.locate(base_offset, from.max(base_offset)).await?.start;
            for position in (start..size).step_by(REWRITE_BYTES as usize) {
                let file = self.file(base_offset, FileKind::Records, OpenMode::Existing).await?;
                let (disk, len) = (self.disk(), REWRITE_BYTES.min(size - position) as usize);
                let rewrite = async {
                    let chunk = disk.read_at(&file, position, len).await?;
                    disk.write_at(&file, position, vec![chunk]).await
                };
                rewrite.await.map_err(self.io_error(base_offset, FileKind::Records))?;
            }
        }
        Ok(())
    }

    /// Syncs everything, then stores the state, so that recovery can start from here.
    pub async fn checkpoint(&self) -> Result<(), StorageError> {
        let _turn = self.upkeep.enter().await;
        self.check_open()?;
        if !self.with(|state| std::mem::take(&mut state.changed)) {
            return Ok(());
        }
        self.store_checkpoint().await.inspect_err(|_| self.with(|state| state.changed = true))
    }

    pub(super) async fn store_checkpoint(&self) -> Result<(), StorageError> {
        let content = self.with(|state| stored::seal(|out| state.encode(out)));
        self.store_checkpoint_as(content, || {}).await
    }

    /// `content` must be of this moment. `once_in_place` runs as soon as recovery may find it.
    pub(super) async fn store_checkpoint_as(
        &self,
        content: Bytes,
        once_in_place: impl FnOnce(),
    ) -> Result<(), StorageError> {
        let (from, end_offset) = self.with(|state| (state.checkpointed_base, state.end_offset()));
        let (bases, start) = (self.bases_from(from), self.with(|state| state.start_offset));
        for base_offset in &bases {
            let _turn = self.writing.enter().await;
            self.write_records(*base_offset).await?;
            self.write_indexes(*base_offset, 0).await?;
            self.release_room(*base_offset).await?;
        }
        self.sync_files(&bases, &FileKind::ALL).await?;
        self.with(|state| state.synced_end = state.synced_end.max(end_offset));
        self.sync_is_noted.set(false);
        put_in_place(self.disk(), &self.dir, CHECKPOINT_FILE, content).await.at(&self.dir)?;
        once_in_place();
        self.disk().sync_dir(&self.dir).await.at(&self.dir)?;
        self.with(|state| {
            state.checkpointed_base = bases.last().copied().unwrap_or(from);
            state.durable_start = state.durable_start.max(start);
            let busy = state.changed.then(|| state.active().base_offset);
            let quiet = state
                .segments_from(from)
                .iter_mut()
                .filter(|segment| Some(segment.base_offset) != busy);
            quiet.for_each(|segment| segment.rest());
        });
        Ok(())
    }

    async fn sync_files(&self, bases: &[Offset], kinds: &[FileKind]) -> Result<(), StorageError> {
        if self.sync_failed.get() {
            return Err(io::Error::other("an earlier sync failed")).syncing(&self.dir);
        }
        self.note_sync().await?;
        let synced = self.sync_files_and_names(bases, kinds).await;
        self.sync_failed.set(matches!(synced, Err(StorageError::SyncFailed { .. })));
        synced
    }

    async fn sync_files_and_names(
        &self,
        bases: &[Offset],
        kinds: &[FileKind],
    ) -> Result<(), StorageError> {
        for &base_offset in bases {
            for &kind in kinds {
                if kind == FileKind::AbortIndex
                    && self.with_segment(base_offset, |segment| {
                        segment.abort_index.written_bytes == 0
                    })?
                {
                    continue;
                }
                let file = self.file(base_offset, kind, OpenMode::Existing).await?;
                self.disk().sync(&file).await.syncing(&self.path(base_offset, kind))?;
            }
        }
        let newest = bases.last().copied();
        if self.name_synced_through.get() < newest {
            self.disk().sync_dir(&self.dir).await.syncing(&self.dir)?;
            if self.name_synced_through.get().is_none() {
                folder::sync_parent(self.disk(), &self.dir).await?;
            }
            self.name_synced_through.set(newest);
        }
        Ok(())
    }
}
