//! Reads a segment file from front to back, one checked batch at a time.

use std::io;

use bytes::{Buf, Bytes};
use corelane_protocol::{
    Offset,
    batch::{Batch, BatchHeader},
};

use crate::Disk;

const CHUNK_BYTES: usize = 256 * 1024;

pub(crate) struct Scanner<'a, D: Disk> {
    disk: &'a D,
    file: D::File,
    /// Where `ahead` starts, which is where the last good batch ends.
    pub(crate) position: u64,
    size: u64,
    ahead: Bytes,
    /// `None` takes the first batch on trust.
    next_offset: Option<Offset>,
    gaps_below: Offset,
}

impl<'a, D: Disk> Scanner<'a, D> {
    pub(crate) fn new(
        disk: &'a D,
        file: D::File,
        position: u64,
        size: u64,
        next_offset: Option<Offset>,
    ) -> Self {
        Self { disk, file, position, size, ahead: Bytes::new(), next_offset, gaps_below: Offset(0) }
    }

    /// For a segment that may have been compacted, and ends at `end` at the latest.
    pub(crate) fn with_gaps_below(self, end: Offset) -> Self {
        Self { gaps_below: end, ..self }
    }

    /// Returns `None` at the end, and at the first batch that is torn, corrupt or out of order.
    pub(crate) async fn next(&mut self) -> io::Result<Option<Batch>> {
        if !self.read_ahead(BatchHeader::LEN).await? {
            return Ok(None);
        }
        let Some(header) = BatchHeader::parse(&self.ahead) else { return Ok(None) };
        // The checksum leaves the base offset out, so this is the only check that it gets.
        let follows = self.next_offset.is_none_or(|next| {
            header.base_offset == next
                || (header.base_offset > next && header.last_offset() < self.gaps_below)
        }) && header.last_offset_delta >= 0;
        if !follows
            || !self.read_ahead(header.size()).await?
            || !header.crc_matches(&self.ahead[..header.size()])
        {
            return Ok(None);
        }
        let body = self.ahead.slice(BatchHeader::LEN..header.size());
        self.ahead.advance(header.size());
        self.position += header.size() as u64;
        self.next_offset = Some(header.next_offset());
        Ok(Some(Batch { header, body }))
    }

    /// After [`Self::next`] has stopped: the magic of the batch there, if only that is wrong with
    /// it. A torn write never leaves such a batch.
    pub(crate) async fn newer_magic(&mut self) -> io::Result<Option<u8>> {
        let Some((magic, header)) = BatchHeader::parse_newer(&self.ahead) else { return Ok(None) };
        let is_whole = self.read_ahead(header.size()).await? && header.crc_matches(&self.ahead);
        Ok(is_whole.then_some(magic))
    }

    async fn read_ahead(&mut self, len: usize) -> io::Result<bool> {
        let left = self.size.saturating_sub(self.position) as usize;
        if self.ahead.len() < len && len <= left {
            self.disk.pause().await;
            self.ahead = self
                .disk
                .read_at(&self.file, self.position, len.max(CHUNK_BYTES).min(left))
                .await?;
        }
        Ok(self.ahead.len() >= len)
    }
}
