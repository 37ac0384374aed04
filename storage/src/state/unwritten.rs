//! The end of a segment that has not reached its file yet.

use std::{collections::VecDeque, mem::MaybeUninit, ops::Range};

use bytes::{Bytes, BytesMut};
use corelane_protocol::batch::Batch;

/// Smaller bodies are copied together, which frees the buffer that they share with other requests.
const SHARE_FROM_BYTES: usize = 64 * 1024;
/// A body that is written at once keeps that buffer only briefly, and is worth sharing from here.
const SHARE_BRIEFLY_FROM_BYTES: usize = 4 * 1024;
/// Copies go into chunks of few sizes, so that the memory of one partition serves the next.
const CHUNK_BYTES: Range<usize> = 256..16 * 1024;

#[derive(Debug, Default)]
pub(crate) struct Unwritten {
    pieces: VecDeque<Bytes>,
    /// Follows `pieces`.
    chunk: BytesMut,
    /// How much has been copied since the last write began, and in the time before that.
    copied_bytes: (usize, usize),
}

impl Unwritten {
    pub(crate) fn push(&mut self, batch: &Batch, is_written_at_once: bool) {
        let header = batch.header.to_bytes();
        let share_from =
            if is_written_at_once { SHARE_BRIEFLY_FROM_BYTES } else { SHARE_FROM_BYTES };
        if batch.body.len() < share_from {
            self.append(&header, batch.body.len());
            self.append(&batch.body, 0);
        } else {
            self.close_chunk();
            self.pieces.extend([Bytes::copy_from_slice(&header), batch.body.clone()]);
        }
    }

    /// `following` more bytes are about to come.
    fn append(&mut self, mut bytes: &[u8], following: usize) {
        while !bytes.is_empty() {
            if self.chunk.len() == self.chunk.capacity() {
                self.close_chunk();
                let (now, before) = self.copied_bytes;
                let wanted = (bytes.len() + following).max(now.max(before) / 4);
                let capacity = wanted.clamp(CHUNK_BYTES.start, CHUNK_BYTES.end);
                self.chunk = BytesMut::with_capacity(capacity.next_power_of_two());
            }
            let fitting = bytes.len().min(self.chunk.capacity() - self.chunk.len());
            self.chunk.extend_from_slice(&bytes[..fitting]);
            self.copied_bytes.0 += fitting;
            bytes = &bytes[fitting..];
        }
    }

    pub(crate) fn room(&mut self) -> &[MaybeUninit<u8>] {
        self.chunk.spare_capacity_mut()
    }

    /// Everything so far. It stays readable here until `drop_written`.
    pub(crate) fn begin_write(&mut self) -> Vec<Bytes> {
        self.close_chunk();
        self.copied_bytes = (0, self.copied_bytes.0);
        self.pieces.iter().cloned().collect()
    }

    pub(crate) fn drop_written(&mut self, pieces: usize) {
        self.pieces.drain(..pieces);
    }

    pub(crate) fn copy(&self, range: Range<usize>) -> Bytes {
        let mut copy = Vec::with_capacity(range.len());
        let mut skip = range.start;
        for piece in self.pieces.iter().map(|piece| &piece[..]).chain([&self.chunk[..]]) {
            let wanted = piece.get(skip..).unwrap_or_default();
            copy.extend_from_slice(&wanted[..wanted.len().min(range.len() - copy.len())]);
            skip = skip.saturating_sub(piece.len());
        }
        copy.into()
    }

    fn close_chunk(&mut self) {
        if !self.chunk.is_empty() {
            self.pieces.push_back(std::mem::take(&mut self.chunk).freeze());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::tests::batch_at;

    #[test]
    fn any_range_reads_back_as_it_was_pushed_across_chunks_and_writes() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut unwritten, mut expected) = (Unwritten::default(), Vec::new());
        for offset in 0..300 {
            let most_bytes = [100, 5000, 2 * SHARE_FROM_BYTES][random.usize(..3)];
            let batch = batch_at(offset, &[0], random.usize(..most_bytes));
            unwritten.push(&batch, random.bool());
            expected.extend_from_slice(&batch.header.to_bytes());
            expected.extend_from_slice(&batch.body);
            let start = random.usize(..expected.len());
            let range = start..random.usize(start..=expected.len());
            assert_eq!(unwritten.copy(range.clone()), expected[range]);
            if random.u8(..5) == 0 {
                let pieces = unwritten.begin_write();
                assert_eq!(pieces.concat(), std::mem::take(&mut expected));
                unwritten.drop_written(pieces.len());
            }
        }
    }
}
