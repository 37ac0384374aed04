//! Finds the bytes that answer a fetch, without copying those that are in a file.

use std::ops::Range;

use bytes::{Buf, Bytes};
use corelane_protocol::{Offset, batch::BatchHeader};

use super::Log;
use crate::{Disk, OpenMode, StorageError, names::FileKind};

/// Covers the default index interval, so that one read usually reaches the wanted header.
const HEADER_SCAN_BYTES: usize = 4096 + BatchHeader::LEN;

#[derive(Clone, Copy, Debug)]
pub struct ReadLimit {
    /// Only batches that lie wholly below are read.
    pub below: Offset,
    pub max_bytes: usize,
    /// Whether a first batch larger than `max_bytes` is read all the same.
    pub at_least_one: bool,
}

#[derive(Clone, Debug)]
pub struct FileRange<File> {
    pub file: File,
    pub position: u64,
    pub len: usize,
}

/// Consecutive batches. As in Kafka, the last may be cut short, and clients drop it.
#[derive(Clone, Debug)]
pub struct Slice<File> {
    pub in_file: Option<FileRange<File>>,
    /// Follows `in_file`.
    pub in_memory: Bytes,
    pub first_batch_bytes: usize,
    /// Whether a later segment holds more, which only another read can reach.
    pub more_in_next_segment: bool,
}

impl<File> Default for Slice<File> {
    fn default() -> Self {
        Self {
            in_file: None,
            in_memory: Bytes::new(),
            first_batch_bytes: 0,
            more_in_next_segment: false,
        }
    }
}

impl<File> Slice<File> {
    pub fn len(&self) -> usize {
        self.in_file.as_ref().map_or(0, |range| range.len) + self.in_memory.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Applies a tighter limit, by the rule of [`ReadLimit`].
    pub fn limit(&mut self, max_bytes: usize, at_least_one: bool) {
        let mut left = allowed_bytes(self.first_batch_bytes, max_bytes, at_least_one);
        self.in_file.take_if(|_| left == 0);
        if let Some(range) = &mut self.in_file {
            range.len = range.len.min(left);
            left -= range.len;
        }
        self.in_memory.truncate(left);
    }
}

fn allowed_bytes(first_batch_bytes: usize, max_bytes: usize, at_least_one: bool) -> usize {
    match first_batch_bytes > max_bytes {
        false => max_bytes,
        true if at_least_one => first_batch_bytes,
        true => 0,
    }
}

impl<D: Disk> Log<D> {
    /// Reads from the first batch that reaches `from`, to the end of its segment at most.
    pub async fn read(
        &self,
        from: Offset,
        limit: ReadLimit,
    ) -> Result<Slice<D::File>, StorageError> {
        self.undisturbed(|| self.try_read(from, limit)).await
    }

    async fn try_read(
        &self,
        from: Offset,
        limit: ReadLimit,
    ) -> Result<Slice<D::File>, StorageError> {
        if from >= limit.below || (limit.max_bytes < BatchHeader::LEN && !limit.at_least_one) {
            return Ok(Slice::default());
        }
        let base_offset = self.base_of(from)?;
        let first = self.locate(base_offset, from).await?;
        let end = self.locate(base_offset, limit.below).await?.start;
        let first_batch_bytes = (first.end - first.start) as usize;
        let allowed = allowed_bytes(first_batch_bytes, limit.max_bytes, limit.at_least_one);
        let slice = self
            .slice(base_offset, first.start..end.clamp(first.start, first.start + allowed as u64))
            .await?;
        let more_in_next_segment =
            self.with_segment(base_offset, |segment| segment.end_offset < limit.below)?;
        Ok(Slice { first_batch_bytes, more_in_next_segment, ..slice })
    }

    /// Brings a slice into one buffer.
    pub async fn load(&self, slice: Slice<D::File>) -> Result<Bytes, StorageError> {
        let Some(range) = slice.in_file else { return Ok(slice.in_memory) };
        let read = self.disk().read_at(&range.file, range.position, range.len).await;
        let in_file = read.map_err(|source| StorageError::Io { path: self.dir.clone(), source })?;
        if in_file.len() < range.len {
            return Err(StorageError::damaged(
                &self.dir,
                "a segment is shorter than what was written to it",
            ));
        }
        let mut whole = in_file.chain(slice.in_memory);
        Ok(whole.copy_to_bytes(whole.remaining()))
    }

    pub(super) fn base_of(&self, offset: Offset) -> Result<Offset, StorageError> {
        self.with(|state| {
            (offset >= state.start_offset).then(|| state.segments_from(offset)[0].base_offset)
        })
        .ok_or(StorageError::Gone)
    }

    pub(super) async fn slice(
        &self,
        base_offset: Offset,
        bytes: Range<u64>,
    ) -> Result<Slice<D::File>, StorageError> {
        let (file_end, in_memory) = self.with_segment(base_offset, |segment| {
            let past_file = |position: u64| position.saturating_sub(segment.written_bytes) as usize;
            let in_memory = segment.unwritten.copy(past_file(bytes.start)..past_file(bytes.end));
            (bytes.end.min(segment.written_bytes), in_memory)
        })?;
        let mut slice = Slice { in_memory, ..Slice::default() };
        if bytes.start < file_end {
            let file = self.file(base_offset, FileKind::Records, OpenMode::Existing).await?;
            slice.in_file = Some(FileRange {
                file,
                position: bytes.start,
                len: (file_end - bytes.start) as usize,
            });
        }
        Ok(slice)
    }

    /// The bytes of the batch that holds `offset`, or an empty range at the segment's end.
    pub(super) async fn locate(
        &self,
        base_offset: Offset,
        offset: Offset,
    ) -> Result<Range<u64>, StorageError> {
        match self.with_segment(base_offset, |segment| segment.marked_batch(offset))? {
            Some(batch) => Ok(batch),
            // Boxed, so that the usual case does not carry this large future around.
            None => Box::pin(self.locate_in_file(base_offset, offset)).await,
        }
    }

    async fn locate_in_file(
        &self,
        base_offset: Offset,
        offset: Offset,
    ) -> Result<Range<u64>, StorageError> {
        let mut position = self.indexed_position(base_offset, offset).await?;
        let file = self.file(base_offset, FileKind::Records, OpenMode::Existing).await?;
        let size = self.with_segment(base_offset, |segment| segment.written_bytes)?;
        let mut ahead = Bytes::new();
        loop {
            if ahead.len() < BatchHeader::LEN {
                let read = self.disk().read_at(&file, position, HEADER_SCAN_BYTES).await;
                ahead = read.map_err(self.io_error(base_offset, FileKind::Records))?;
            }
            let Some(header) =
                BatchHeader::parse(&ahead).filter(|header| position + header.size() as u64 <= size)
            else {
                let path = self.path(base_offset, FileKind::Records);
                return Err(StorageError::damaged(
                    &path,
                    format!("no valid batch starts at byte {position}"),
                ));
            };
            let end = position + header.size() as u64;
            if header.last_offset() >= offset {
                return Ok(position..end);
            }
            ahead.advance(header.size().min(ahead.len()));
            position = end;
        }
    }
}
