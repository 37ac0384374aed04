//! Looks things up in index files, checking them at first use and rebuilding them if need be.

use std::ops::Range;

use bytes::{Buf, Bytes};
use corelane_protocol::{Offset, batch::Marker};

use super::Log;
use crate::{
    Disk, OpenMode, StorageError,
    error::AtPath,
    names::FileKind,
    read_whole, replace_whole,
    scan::Scanner,
    state::{
        index::{self, PageDirectory},
        segment::Segment,
        transactions::Transactions,
    },
};

impl<D: Disk> Log<D> {
    /// The position of a batch shortly before the one that holds `offset`, or of that one.
    pub(super) async fn indexed_position(
        &self,
        base_offset: Offset,
        offset: Offset,
    ) -> Result<u64, StorageError> {
        self.check_indexes(base_offset).await?;
        let (relative, page) = self.with_segment(base_offset, |segment| {
            let relative = segment.relative(offset);
            (relative, segment.pages.as_ref().and_then(|pages| pages.page_of(relative)))
        })?;
        let Some(page) = page else { return Ok(0) };
        let entries = self.read_index(base_offset, FileKind::OffsetIndex, page).await?;
        Ok(index::floor_position(&entries, relative).unwrap_or(0))
    }

    /// Reads from the file and from the entries that are not yet written.
    pub(super) async fn read_index(
        &self,
        base_offset: Offset,
        kind: FileKind,
        bytes: Range<usize>,
    ) -> Result<Bytes, StorageError> {
        let (in_file, in_memory) = self.with_segment(base_offset, |segment| {
            let index = segment.index(kind);
            let (end, written) = (bytes.end.min(index.len()), index.written_bytes);
            let in_memory =
                &index.unwritten[bytes.start.saturating_sub(written)..end.saturating_sub(written)];
            (bytes.start.min(written)..end.min(written), Bytes::copy_from_slice(in_memory))
        })?;
        if in_file.is_empty() {
            return Ok(in_memory);
        }
        let file = self.file(base_offset, kind, OpenMode::Existing).await?;
        let read = self.disk().read_at(&file, in_file.start as u64, in_file.len()).await;
        let mut entries = read.map_err(self.io_error(base_offset, kind))?.chain(in_memory);
        Ok(entries.copy_to_bytes(entries.remaining()))
    }

    /// Only for a segment that takes no appends meanwhile. Recovery checks the active one.
    pub(super) async fn check_indexes(&self, base_offset: Offset) -> Result<(), StorageError> {
        let checked = || self.with_segment(base_offset, |segment| segment.pages.is_some());
        if checked()? {
            return Ok(());
        }
        let _turn = self.upkeep.enter().await;
        if checked()? {
            return Ok(());
        }
        let others_are_intact =
            self.intact_index(base_offset, FileKind::TimeIndex).await?.is_some()
                && self.intact_index(base_offset, FileKind::AbortIndex).await?.is_some();
        let offsets = self.intact_index(base_offset, FileKind::OffsetIndex).await?;
        match offsets.filter(|_| others_are_intact) {
            Some(offsets) => self.with_segment(base_offset, |segment| {
                segment.pages = Some(PageDirectory::of(&offsets))
            }),
            None => self.rebuild_indexes(base_offset).await,
        }
    }

    /// The index's content, if the file starts with what the checkpoint describes.
    async fn intact_index(
        &self,
        base_offset: Offset,
        kind: FileKind,
    ) -> Result<Option<Bytes>, StorageError> {
        let path = self.path(base_offset, kind);
        let content = read_whole(self.disk(), &path).await.at(&path)?;
        let Some(mut content) = content.or((kind == FileKind::AbortIndex).then(Bytes::new)) else {
            return Ok(None);
        };
        let file_len = content.len();
        content
            .truncate(self.with_segment(base_offset, |segment| segment.index(kind).written_bytes)?);
        if !self.with_segment(base_offset, |segment| segment.index(kind).matches(&content))? {
            return Ok(None);
        }
        if file_len > content.len() {
            let file = self.file(base_offset, kind, OpenMode::Existing).await?;
            self.disk().truncate(&file, content.len() as u64).await.at(&path)?;
        }
        Ok(Some(content))
    }

    async fn rebuild_indexes(&self, base_offset: Offset) -> Result<(), StorageError> {
        let path = self.path(base_offset, FileKind::Records);
        tracing::warn!("rebuilding the missing or damaged indexes of {}", path.display());
        let (size, first_append_ms, last_append_ms) = self
            .with_segment(base_offset, |old| (old.size, old.first_append_ms, old.last_append_ms))?;
        let (interval_bytes, is_active) = self.with(|state| {
            (state.settings.index_interval_bytes, state.active().base_offset == base_offset)
        });
        let file = self.file(base_offset, FileKind::Records, OpenMode::Existing).await?;
        let mut rebuilt = Segment::new(base_offset);
        let end_offset = self.with_segment(base_offset, |old| {
            rebuilt.open_at_start.clone_from(&old.open_at_start);
            (rebuilt.revision, rebuilt.first_purgeable) = (old.revision, old.first_purgeable);
            old.end_offset
        })?;
        let mut scanner =
            Scanner::new(self.disk(), file, 0, size, Some(base_offset)).with_gaps_below(end_offset);
        let mut transactions = Transactions::at(base_offset, &rebuilt.open_at_start);
        while let Some(batch) = scanner.next().await.at(&path)? {
            rebuilt.observe(&batch.header, interval_bytes, last_append_ms);
            rebuilt.mark_written(rebuilt.size);
            if let Some(abort) = transactions.observe(&batch.header, Marker::of(&batch)) {
                rebuilt.index_abort(abort);
            }
        }
        if (rebuilt.size, rebuilt.end_offset) != (size, end_offset) {
            // With an empty directory, reads start at the front and reach all before the damage.
            self.with_segment(base_offset, |segment| {
                segment.pages = Some(PageDirectory::default())
            })?;
            return Err(StorageError::damaged(
                &path,
                format!("no valid batch starts at byte {}", rebuilt.size),
            ));
        }
        if !is_active {
            rebuilt.index_max_timestamp();
        }
        for kind in FileKind::INDEXES {
            let index = rebuilt.index(kind);
            if kind == FileKind::AbortIndex && index.len() == 0 {
                continue;
            }
            replace_whole(self.disk(), &self.dir, &kind.file_name(base_offset), index.to_write())
                .await
                .at(&self.dir)?;
            index.mark_written(index.unwritten.len());
            self.files.forget(self.key(base_offset, kind));
        }
        (rebuilt.first_append_ms, rebuilt.has_file) = (first_append_ms, true);
        self.with(|state| state.changed = true);
        self.with_segment(base_offset, |segment| *segment = rebuilt)
    }
}
