//! A segment's sparse indexes, in Kafka's formats. Only their unwritten ends are kept in memory.

use std::ops::Range;

use bytes::{Buf, BufMut, Bytes};
use corelane_protocol::crc32c_append;

use crate::stored::Decoded;

/// A relative offset and a file position.
pub(crate) const OFFSET_ENTRY_BYTES: usize = 8;
/// A timestamp and a relative offset.
pub(crate) const TIME_ENTRY_BYTES: usize = 12;
/// Indexes are written, and the offset index is read, in pieces of this size.
pub(crate) const PAGE_BYTES: usize = 4096;

#[derive(Debug, Default)]
pub(crate) struct IndexFile {
    pub(crate) written_bytes: usize,
    written_crc: u32,
    pub(crate) unwritten: Vec<u8>,
}

impl IndexFile {
    pub(crate) fn len(&self) -> usize {
        self.written_bytes + self.unwritten.len()
    }

    pub(crate) fn mark_written(&mut self, len: usize) {
        self.written_crc = crc32c_append(self.written_crc, &self.unwritten[..len]);
        self.written_bytes += len;
        self.unwritten = self.unwritten.split_off(len);
    }

    /// This index with only `front` left of it.
    pub(crate) fn shortened(&self, front: &[u8]) -> Self {
        let (written, unwritten) = front.split_at(self.written_bytes.min(front.len()));
        Self {
            written_bytes: written.len(),
            written_crc: crc32c_append(0, written),
            unwritten: unwritten.to_vec(),
        }
    }

    /// Whether `content` is exactly what has been written.
    pub(crate) fn matches(&self, content: &[u8]) -> bool {
        content.len() == self.written_bytes && crc32c_append(0, content) == self.written_crc
    }

    pub(crate) fn to_write(&self) -> Bytes {
        Bytes::copy_from_slice(&self.unwritten)
    }

    /// Describes the file as it will be once all of it is written.
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.put_u32(self.len() as u32);
        out.put_u32(crc32c_append(self.written_crc, &self.unwritten));
    }

    pub(crate) fn decode(input: &mut &[u8]) -> Decoded<Self> {
        Ok(Self {
            written_bytes: input.try_get_u32()? as usize,
            written_crc: input.try_get_u32()?,
            unwritten: Vec::new(),
        })
    }
}

/// The first relative offset on each page of an offset index, so that a look-up reads one page.
#[derive(Debug, Default)]
pub(crate) struct PageDirectory(Vec<u32>);

impl PageDirectory {
    pub(crate) fn of(index: &[u8]) -> Self {
        Self(index.chunks(PAGE_BYTES).filter_map(|mut page| page.try_get_u32().ok()).collect())
    }

    pub(crate) fn observe(&mut self, index_len: usize, relative_offset: u32) {
        if index_len.is_multiple_of(PAGE_BYTES) {
            self.0.push(relative_offset);
        }
    }

    /// The bytes of the index that hold the last entry at or below `relative_offset`.
    pub(crate) fn page_of(&self, relative_offset: u32) -> Option<Range<usize>> {
        let page = self.0.partition_point(|first| *first <= relative_offset).checked_sub(1)?;
        Some(page * PAGE_BYTES..(page + 1) * PAGE_BYTES)
    }
}

/// The position of the last indexed batch that ends at or below `relative_offset`.
pub(crate) fn floor_position(entries: &[u8], relative_offset: u32) -> Option<u64> {
    let (entries, _) = entries.as_chunks::<OFFSET_ENTRY_BYTES>();
    let above = entries.partition_point(|entry| (&entry[..]).get_u32() <= relative_offset);
    Some((&entries[above.checked_sub(1)?][4..]).get_u32().into())
}

/// The relative offset of the first entry whose timestamp reaches `timestamp`.
pub(crate) fn first_reaching(entries: &[u8], timestamp: i64) -> Option<u32> {
    let (entries, _) = entries.as_chunks::<TIME_ENTRY_BYTES>();
    let first = entries.partition_point(|entry| (&entry[..]).get_i64() < timestamp);
    Some((&entries.get(first)?[8..]).get_u32())
}
