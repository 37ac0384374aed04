//! The format of one journal write.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use corelane_protocol::{batch::Batch, crc32c};

use crate::{PartitionId, stored};

pub(super) const VERSION: u8 = 1;
/// Checksum of all that follows, length of the entries, version, synced flag, and the mark of this use of the file.
pub(super) const HEADER_BYTES: usize = 4 + 4 + 1 + 1 + 8;

/// A batch as it was found in a journal.
#[derive(Clone, Debug)]
pub struct Entry {
    pub(crate) generation: u64,
    pub(crate) was_synced: bool,
    pub(crate) batch: Batch,
}

/// The batches gathered for the next write.
#[derive(Debug, Default)]
pub struct Frame {
    buffer: BytesMut,
}

impl Frame {
    /// `generation` is the log's [`crate::LogState::generation`].
    pub fn push(&mut self, partition: PartitionId, generation: u64, batch: &Batch) {
        if self.buffer.is_empty() {
            self.buffer.put_bytes(0, HEADER_BYTES);
        }
        stored::put_partition(&mut self.buffer, partition);
        self.buffer.put_u64(generation);
        self.buffer.extend_from_slice(&batch.header.to_bytes());
        self.buffer.extend_from_slice(&batch.body);
    }

    pub fn len(&self) -> usize {
        self.buffer.len()
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    pub fn clear(&mut self) {
        self.buffer.clear();
    }

    /// Completes the header, and leaves this frame empty for reuse.
    pub(super) fn seal(&mut self, file_use: u64, synced: bool) -> Bytes {
        let mut frame = self.buffer.split();
        let entry_bytes = frame.len() - HEADER_BYTES;
        let mut header = &mut frame[4..];
        header.put_u32(entry_bytes as u32);
        header.put_u8(VERSION);
        header.put_u8(synced.into());
        header.put_u64(file_use);
        let crc = crc32c(&frame[4..]);
        frame[..4].copy_from_slice(&crc.to_be_bytes());
        frame.freeze()
    }
}

/// Hands over the entries of a file's frames, up to the first frame that is torn or left from an
/// earlier use of the file. Fails with the version of a frame that is too new.
pub(super) fn parse(mut file: Bytes, mut found: impl FnMut(PartitionId, Entry)) -> Result<(), u8> {
    let mut current_use = None;
    while let Some(mut header) = file.get(..HEADER_BYTES) {
        let (crc, end) = (header.get_u32(), HEADER_BYTES + header.get_u32() as usize);
        let (version, was_synced, file_use) =
            (header.get_u8(), header.get_u8() != 0, header.get_u64());
        let is_whole = file.get(4..end).is_some_and(|checked| crc32c(checked) == crc);
        if !is_whole || *current_use.get_or_insert(file_use) != file_use {
            break;
        }
        if version > VERSION {
            return Err(version);
        }
        let mut entries = file.split_to(end).slice(HEADER_BYTES..);
        while let (Ok(partition), Ok(generation)) =
            (stored::get_partition(&mut entries), entries.try_get_u64())
            && let Some(batch) = Batch::parse(entries.clone())
        {
            entries.advance(batch.header.size());
            found(partition, Entry { generation, was_synced, batch });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::tests::{ID, batch_at};

    fn frame(offsets: &[i64], file_use: u64) -> Bytes {
        let mut frame = Frame::default();
        offsets.iter().for_each(|offset| frame.push(ID, 0, &batch_at(*offset, &[0], 10)));
        frame.seal(file_use, false)
    }

    fn offsets(file: Vec<u8>) -> Vec<i64> {
        let mut offsets = Vec::new();
        parse(file.into(), |_, entry| offsets.push(entry.batch.header.base_offset.0)).unwrap();
        offsets
    }

    #[test]
    fn frames_left_from_an_earlier_use_of_the_file_are_not_replayed() {
        assert_eq!(
            offsets([frame(&[5, 6], 2), frame(&[7], 2), frame(&[3], 1)].concat()),
            [5, 6, 7]
        );
    }

    #[test]
    fn a_torn_or_corrupt_frame_ends_the_file() {
        let (first, file) = (frame(&[0], 1).len(), [frame(&[0], 1), frame(&[1, 2], 1)].concat());
        for at in first..file.len() {
            let mut flipped = file.clone();
            flipped[at] ^= 0x80;
            assert_eq!(offsets(flipped), [0]);
            assert_eq!(offsets(file[..at].to_vec()), [0]);
        }
    }
}
