//! The format of one journal write.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use corelane_protocol::{
    batch::{Batch, BatchHeader},
    crc32c,
};

use crate::{PartitionId, stored};

pub(super) const VERSION: u8 = 1;
/// Checksum of all that follows, length of the entries, version, synced flag, and the mark of this use of the file.
pub(super) const HEADER_BYTES: usize = 4 + 4 + 1 + 1 + 8;
/// A body of this size follows its frame, under its batch's own checksum. So it is neither copied
/// nor read again on its way to the file. This is part of the format.
const FOLLOWS_FROM_BYTES: usize = 4096;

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
    following: Vec<Bytes>,
    following_bytes: usize,
}

impl Frame {
    /// `generation` is the log's [`crate::LogState::generation`]. The batch's CRC must be right.
    pub fn push(&mut self, partition: PartitionId, generation: u64, batch: &Batch) {
        if self.buffer.is_empty() {
            self.buffer.put_bytes(0, HEADER_BYTES);
        }
        stored::put_partition(&mut self.buffer, partition);
        self.buffer.put_u64(generation);
        self.buffer.extend_from_slice(&batch.header.to_bytes());
        if batch.body.len() < FOLLOWS_FROM_BYTES {
            self.buffer.extend_from_slice(&batch.body);
        } else {
            self.following.push(batch.body.clone());
            self.following_bytes += batch.body.len();
        }
    }

    pub fn len(&self) -> usize {
        self.buffer.len() + self.following_bytes
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    pub fn clear(&mut self) {
        self.buffer.clear();
        self.following.clear();
        self.following_bytes = 0;
    }

    /// Completes the header, and leaves this frame empty for reuse.
    pub(super) fn seal(&mut self, file_use: u64, synced: bool) -> Vec<Bytes> {
        let mut frame = self.buffer.split();
        let entry_bytes = frame.len() - HEADER_BYTES;
        let mut header = &mut frame[4..];
        header.put_u32(entry_bytes as u32);
        header.put_u8(VERSION);
        header.put_u8(synced.into());
        header.put_u64(file_use);
        let crc = crc32c(&frame[4..]);
        frame[..4].copy_from_slice(&crc.to_be_bytes());
        self.following_bytes = 0;
        std::iter::once(frame.freeze()).chain(self.following.drain(..)).collect()
    }
}

/// Hands over the entries of a file's frames, up to the first that is torn or left from an
/// earlier use of the file. Fails with the version of a frame or a batch that is too new.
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
            && let Some(header) = BatchHeader::parse(&entries)
        {
            entries.advance(BatchHeader::LEN);
            let Some(batch) = take_body(header, &mut entries, &mut file) else { return Ok(()) };
            found(partition, Entry { generation, was_synced, batch });
        }
        if let Some((magic, _)) = BatchHeader::parse_newer(&entries) {
            return Err(magic);
        }
    }
    Ok(())
}

fn take_body(header: BatchHeader, entries: &mut Bytes, following: &mut Bytes) -> Option<Batch> {
    let len = header.size() - BatchHeader::LEN;
    let follows = len >= FOLLOWS_FROM_BYTES;
    let source = if follows { following } else { entries };
    let body = (source.len() >= len).then(|| source.split_to(len))?;
    (!follows || header.crc_of(&body) == header.crc).then_some(Batch { header, body })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::tests::{ID, batch_at};

    fn frame(offsets: &[i64], file_use: u64) -> Bytes {
        let mut frame = Frame::default();
        offsets.iter().for_each(|offset| frame.push(ID, 0, &batch_at(*offset, &[0], 10)));
        frame.seal(file_use, false).concat().into()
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

    #[test]
    fn a_large_body_counts_only_if_it_is_whole() {
        let sizes = [10, FOLLOWS_FROM_BYTES, 10, 2 * FOLLOWS_FROM_BYTES];
        let batches = Vec::from_iter((0..).zip(sizes).map(|(at, size)| batch_at(at, &[0], size)));
        let mut first = Frame::default();
        batches.iter().for_each(|batch| first.push(ID, 0, batch));
        let (end, first) = (first.len(), first.seal(1, false).concat());
        assert_eq!(first.len(), end);
        let file = [&first[..], &frame(&[4], 1)].concat();

        let mut read = Vec::new();
        parse(file.clone().into(), |_, entry| read.push(entry.batch)).unwrap();
        assert_eq!((&read[..4], read.len()), (&batches[..], 5));
        let last_body = end - batches[3].body.len();
        for (at, kept) in
            [(last_body - 1, &[0][..]), (last_body, &[0, 1, 2]), (end - 1, &[0, 1, 2])]
        {
            let mut flipped = file.clone();
            flipped[at] ^= 1;
            assert_eq!(offsets(flipped), kept);
            assert_eq!(offsets(file[..at].to_vec()), kept);
        }
    }
}
