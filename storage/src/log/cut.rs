//! Takes records off the end of a log whose history parts from its leader's.

use std::path::PathBuf;

use corelane_protocol::{Offset, batch::Marker};

use super::Log;
use crate::{
    Disk, LogState, OpenMode, StorageError, UNFINISHED_SUFFIX,
    error::{AtPath, ignore_missing},
    folder,
    names::FileKind,
    scan::Scanner,
    state::{segment::Segment, transactions::Transactions},
};

const COPY_BYTES: u64 = 1024 * 1024;

impl<D: Disk> Log<D> {
    /// Removes the batch that holds `offset`, and all after it. Nothing may be appended until a call
    /// has succeeded, and [`LogState::can_cut_at`] must allow it.
    /// `was_offered` says that a socket may still refer to the removed bytes.
    pub async fn cut(&self, offset: Offset, was_offered: bool) -> Result<(), StorageError> {
        if self.cut_off_segments.borrow().is_none() {
            self.cut_state(offset).await?;
        }
        self.cut_files(was_offered).await?;
        self.cut_off_segments.take();
        Ok(())
    }

    /// Changes nothing if it fails.
    async fn cut_state(&self, offset: Offset) -> Result<(), StorageError> {
        let base_offset = self.base_of(offset)?;
        self.check_indexes(base_offset).await?;
        let _turn = self.upkeep.enter().await;
        // The journal's entries are about to be voided, so the segments must hold all that stays.
        self.write_out().await?;
        let size = self.locate(base_offset, offset).await?.start;
        let offsets = self.read_index(base_offset, FileKind::OffsetIndex, 0..usize::MAX).await?;
        let times = self.read_index(base_offset, FileKind::TimeIndex, 0..usize::MAX).await?;
        let (mut kept, last_append_ms) = self.with_segment(base_offset, |segment| {
            (segment.rewound(&offsets, &times, size), segment.last_append_ms)
        })?;

        let (path, file) = (
            self.path(base_offset, FileKind::Records),
            self.file(base_offset, FileKind::Records, OpenMode::Existing).await?,
        );
        let interval_bytes = self.with(|state| state.settings.index_interval_bytes);
        let mut scanner = Scanner::new(
            self.disk(),
            file.clone(),
            kept.size,
            size,
            (kept.size == 0).then_some(base_offset),
        );
        while let Some(batch) = scanner.next().await.at(&path)? {
            kept.observe(&batch.header, interval_bytes, last_append_ms);
        }
        if kept.size != size {
            return Err(StorageError::damaged(
                &path,
                format!("no valid batch starts at byte {}", kept.size),
            ));
        }
        kept.mark_written(size);
        let aborts = self.read_index(base_offset, FileKind::AbortIndex, 0..usize::MAX).await?;
        self.with_segment(base_offset, |segment| kept.keep_transactions_of(segment, &aborts))?;
        let transactions = match self.with(|state| state.transactions.rewound(kept.end_offset)) {
            Some(transactions) => transactions,
            None => self.find_transactions(&kept, &file).await?,
        };

        let _writing = self.writing.enter().await;
        self.cut_off_segments.replace(Some(self.with(|state| state.end_with(kept, transactions))));
        Ok(())
    }

    /// Makes the files end where the state does. May be repeated.
    async fn cut_files(&self, was_offered: bool) -> Result<(), StorageError> {
        let _turn = self.upkeep.enter().await;
        let (base_offset, size) =
            self.with(|state| (state.active().base_offset, state.active().size));
        let (path, file) = (
            self.path(base_offset, FileKind::Records),
            self.file(base_offset, FileKind::Records, OpenMode::Existing).await?,
        );
        let removed = self.cut_off_segments.borrow().clone().unwrap_or_default();
        // The checkpoint goes first. After a crash, recovery then finds the old records as a tail.
        self.name_synced_through.set(None);
        self.store_checkpoint().await?;
        for later in removed.into_iter().rev() {
            self.remove_segment_files(later).await?;
        }
        for kind in FileKind::INDEXES {
            let len =
                self.with_segment(base_offset, |segment| segment.index(kind).written_bytes)?;
            if kind == FileKind::AbortIndex && len == 0 {
                let path = self.path(base_offset, kind);
                ignore_missing(self.disk().remove_file(&path).await).at(&path)?;
                self.files.forget(self.key(base_offset, kind));
                continue;
            }
            let index = self.file(base_offset, kind, OpenMode::Existing).await?;
            self.disk()
                .truncate(&index, len as u64)
                .await
                .map_err(self.io_error(base_offset, kind))?;
        }
        if was_offered {
            return self.replace_with_front(base_offset, &file, size).await;
        }
        self.disk().truncate(&file, size).await.at(&path)?;
        self.disk().sync(&file).await.syncing(&path)
    }

    /// Reads a whole segment. Only a cut below the high watermark needs that.
    async fn find_transactions(
        &self,
        segment: &Segment,
        file: &D::File,
    ) -> Result<Transactions, StorageError> {
        let (base_offset, path) =
            (segment.base_offset, self.path(segment.base_offset, FileKind::Records));
        let mut transactions = Transactions::at(base_offset, &segment.open_at_start);
        let mut scanner =
            Scanner::new(self.disk(), file.clone(), 0, segment.size, Some(base_offset));
        while let Some(batch) = scanner.next().await.at(&path)? {
            transactions.observe(&batch.header, Marker::of(&batch));
        }
        if scanner.position != segment.size {
            let what = format!("no valid batch starts at byte {}", scanner.position);
            return Err(StorageError::damaged(&path, what));
        }
        transactions.settle(self.with(|state| state.high_watermark()));
        Ok(transactions)
    }

    /// Pages given to `sendfile` are read when they are sent, so their file must never change.
    async fn replace_with_front(
        &self,
        base_offset: Offset,
        old: &D::File,
        size: u64,
    ) -> Result<(), StorageError> {
        let (disk, path) = (self.disk(), self.path(base_offset, FileKind::Records));
        let unfinished =
            self.dir.join(FileKind::Records.file_name(base_offset) + UNFINISHED_SUFFIX);
        let copy = disk.open(&unfinished, OpenMode::Replace).await.at(&unfinished)?;
        for position in (0..size).step_by(COPY_BYTES as usize) {
            let chunk = disk
                .read_at(old, position, COPY_BYTES.min(size - position) as usize)
                .await
                .at(&path)?;
            disk.write_at(&copy, position, vec![chunk]).await.at(&unfinished)?;
        }
        disk.sync(&copy).await.syncing(&unfinished)?;
        disk.rename(&unfinished, &path).await.at(&path)?;
        self.files.forget(self.key(base_offset, FileKind::Records));
        disk.sync_dir(&self.dir).await.syncing(&self.dir)
    }

    /// Drops everything, and continues empty at `offset`. Nothing may be appended until a call has
    /// succeeded. Returns the old folder, for [`folder::remove`].
    pub async fn restart_at(
        &self,
        offset: Offset,
        unique: u64,
    ) -> Result<Option<PathBuf>, StorageError> {
        let _turns = (self.upkeep.enter().await, self.writing.enter().await);
        self.check_open()?;
        let aside = match self.has_folder.get() {
            true => Some(folder::set_aside(self.disk(), &self.dir, unique).await?),
            false => None,
        };
        self.forget_files();
        self.has_folder.set(false);
        self.swap.take();
        self.half_deleted.set(None);
        self.sync_is_noted.set(false);
        self.name_synced_through.set(None);
        self.with(|state| {
            *state = LogState::new(self.id, state.settings, offset, state.generation + 1)
        });
        let begin = async {
            self.write_records(offset).await?;
            folder::sync_parent(self.disk(), &self.dir).await
        };
        let begun = begin.await;
        if let (Err(_), Some(aside)) = (&begun, &aside) {
            // The next attempt will not know of it, and may need its room.
            _ = folder::remove(self.disk(), aside).await;
        }
        begun.map(|()| aside)
    }
}
