//! Moves appended batches and their index entries from memory into files.

use corelane_protocol::Offset;

use super::Log;
use crate::{
    Disk, OpenMode, StorageError, folder,
    names::FileKind,
    state::{index::PAGE_BYTES, segment::RESERVE_FROM_BYTES},
};

impl<D: Disk> Log<D> {
    /// Writes all that has been appended so far. After an error it is still in memory, and the
    /// next call writes it to the same place.
    pub async fn write_out(&self) -> Result<(), StorageError> {
        let _turn = self.writing.enter().await;
        self.check_open()?;
        let wanted = self.with(|state| state.end_offset());
        while let Some(base_offset) = self.with(|state| {
            let written_end = state.written_end;
            (written_end < wanted).then(|| state.segments_from(written_end)[0].base_offset)
        }) {
            self.write_records(base_offset).await?;
            self.write_indexes(base_offset, PAGE_BYTES).await?;
        }
        Ok(())
    }

    /// Segments are written in order, so a file exists only once those before it are complete.
    pub(super) async fn write_records(&self, base_offset: Offset) -> Result<(), StorageError> {
        if !self.has_folder.get() {
            folder::create(self.disk(), &self.dir, self.identity(), base_offset).await?;
            self.has_folder.set(true);
        }
        let has_file = self.with_segment(base_offset, |segment| segment.has_file)?;
        let mode = if has_file { OpenMode::Existing } else { OpenMode::Replace };
        let file = self.file(base_offset, FileKind::Records, mode).await?;
        let segment_bytes = self.with(|state| state.settings.segment_bytes);
        if let Some(room) =
            self.with_segment(base_offset, |segment| segment.room_to_reserve(segment_bytes))?
        {
            self.disk().reserve(&file, room.start, room.end - room.start).await;
        }
        let (pieces, bytes, end_offset) = self.with_segment(base_offset, |segment| {
            segment.has_file = true;
            (
                segment.unwritten.begin_write(),
                segment.written_bytes..segment.size,
                segment.end_offset,
            )
        })?;
        if pieces.is_empty() {
            return Ok(());
        }
        let count = pieces.len();
        let written = self.disk().write_at(&file, bytes.start, pieces).await;
        written.map_err(self.io_error(base_offset, FileKind::Records))?;
        self.with_segment(base_offset, |segment| {
            segment.unwritten.drop_written(count);
            segment.mark_written(bytes.end);
        })?;
        self.with(|state| {
            state.unwritten_bytes -= (bytes.end - bytes.start) as usize;
            state.written_end = end_offset;
        });
        Ok(())
    }

    /// Gives back the room that a segment had reserved when it was rolled.
    pub(super) async fn release_room(&self, base_offset: Offset) -> Result<(), StorageError> {
        let is_rolled = self.with(|state| state.active().base_offset != base_offset);
        let size = self.with_segment(base_offset, |segment| {
            (is_rolled
                && segment.written_bytes == segment.size
                && segment.size >= RESERVE_FROM_BYTES)
                .then_some(segment.size)
        })?;
        let Some(size) = size else { return Ok(()) };
        let file = self.file(base_offset, FileKind::Records, OpenMode::Existing).await?;
        self.disk()
            .truncate(&file, size)
            .await
            .map_err(self.io_error(base_offset, FileKind::Records))
    }

    /// Writes each index that has at least `min_bytes` waiting.
    pub(super) async fn write_indexes(
        &self,
        base_offset: Offset,
        min_bytes: usize,
    ) -> Result<(), StorageError> {
        for kind in FileKind::INDEXES {
            let due = self.with_segment(base_offset, |segment| {
                let index = segment.index(kind);
                let is_wanted = kind != FileKind::AbortIndex || index.len() > 0;
                (is_wanted && index.unwritten.len() >= min_bytes)
                    .then(|| (index.written_bytes, index.to_write()))
            })?;
            let Some((position, entries)) = due else { continue };
            let mode = if position == 0 { OpenMode::Replace } else { OpenMode::Create };
            let file = self.file(base_offset, kind, mode).await?;
            let len = entries.len();
            if len > 0 {
                let written = self.disk().write_at(&file, position as u64, vec![entries]).await;
                written.map_err(self.io_error(base_offset, kind))?;
                self.with_segment(base_offset, |segment| segment.index(kind).mark_written(len))?;
            }
        }
        Ok(())
    }
}
