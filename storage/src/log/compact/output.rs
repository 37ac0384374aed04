//! Writes a compacted segment under names of its own, which nobody reads yet.

use std::{io, path::PathBuf};

use bytes::Bytes;
use corelane_protocol::{
    Offset,
    batch::{Batch, BatchHeader},
};

use crate::{
    Disk, Log, OpenMode, StorageError, error::AtPath, names::FileKind, state::segment::Segment,
};

const WRITE_BYTES: usize = 128 * 1024;
/// One large sync at the end would hold up the file system's other writers.
const SYNC_BYTES: u64 = 8 << 20;

pub(super) struct Output<'a, D: Disk> {
    log: &'a Log<D>,
    segment: Segment,
    path: PathBuf,
    file: Option<D::File>,
    /// The front of the old segment that stays as it is.
    skipped_bytes: u64,
    written_bytes: u64,
    synced_bytes: u64,
    gathered: Vec<u8>,
}

impl<'a, D: Disk> Output<'a, D> {
    pub(super) fn new(log: &'a Log<D>, base_offset: Offset, revision: u64) -> Self {
        let mut segment = Segment::new(base_offset);
        (segment.revision, segment.has_file) = (revision, true);
        Self {
            log,
            segment,
            path: log.staged_path(base_offset, FileKind::Records, revision),
            file: None,
            skipped_bytes: 0,
            written_bytes: 0,
            synced_bytes: 0,
            gathered: Vec::new(),
        }
    }

    /// Takes in a batch that is in the same place in the old file, without writing it yet.
    pub(super) fn skip(&mut self, batch: &BatchHeader) {
        self.observe(batch);
        self.skipped_bytes = self.segment.size;
    }

    /// Copies a piece of what was skipped, if any is left, and returns its size.
    pub(super) async fn copy_skipped(&mut self) -> Result<Option<usize>, StorageError> {
        let (from, base_offset) = (self.written_bytes, self.segment.base_offset);
        if from >= self.skipped_bytes {
            return Ok(None);
        }
        let end = self.skipped_bytes.min(from + WRITE_BYTES as u64);
        let piece = self.log.load(self.log.slice(base_offset, from..end).await?).await?;
        self.write(piece).await?;
        Ok(Some((end - from) as usize))
    }

    pub(super) async fn push(&mut self, batch: &Batch) -> Result<(), StorageError> {
        // Compressing again may take more room than the producer needed.
        if self.segment.size + batch.header.size() as u64 > u32::MAX.into() {
            return Err(io::ErrorKind::FileTooLarge.into()).at(&self.path);
        }
        self.observe(&batch.header);
        self.gathered.extend_from_slice(&batch.header.to_bytes());
        self.gathered.extend_from_slice(&batch.body);
        if self.gathered.len() >= WRITE_BYTES {
            let gathered = std::mem::take(&mut self.gathered);
            self.write(gathered.into()).await?;
        }
        Ok(())
    }

    /// Once this returns, the segment's files and their names survive power loss.
    pub(super) async fn finish(mut self) -> Result<Segment, StorageError> {
        let gathered = std::mem::take(&mut self.gathered);
        let (log, file) = (self.log, self.write(gathered.into()).await?);
        // A file whose sync fails is thrown away, so that failure is like any other.
        log.disk().sync(&file).await.at(&self.path)?;
        let mut segment = self.segment;
        segment.index_max_timestamp();
        segment.rest();
        for kind in [FileKind::OffsetIndex, FileKind::TimeIndex] {
            let path = log.staged_path(segment.base_offset, kind, segment.revision);
            let file = log.disk().open(&path, OpenMode::Replace).await.at(&path)?;
            let index = segment.index(kind);
            if index.len() > 0 {
                log.disk().write_synced_at(&file, 0, vec![index.to_write()]).await.at(&path)?;
                index.mark_written(index.len());
            }
        }
        log.disk().sync_dir(&log.dir).await.at(&log.dir)?;
        Ok(segment)
    }

    fn observe(&mut self, batch: &BatchHeader) {
        let interval_bytes = self.log.with(|state| state.settings.index_interval_bytes);
        self.segment.observe(batch, interval_bytes, 0);
        self.segment.mark_written(self.segment.size);
    }

    async fn write(&mut self, piece: Bytes) -> Result<D::File, StorageError> {
        let (disk, path, len) = (self.log.disk(), &self.path, piece.len() as u64);
        let file = match &self.file {
            Some(file) => file.clone(),
            None => self.file.insert(disk.open(path, OpenMode::Replace).await.at(path)?).clone(),
        };
        if len > 0 {
            disk.write_at(&file, self.written_bytes, vec![piece]).await.at(path)?;
            self.written_bytes += len;
        }
        if self.written_bytes - self.synced_bytes >= SYNC_BYTES {
            disk.sync(&file).await.at(path)?;
            self.synced_bytes = self.written_bytes;
        }
        Ok(file)
    }
}
