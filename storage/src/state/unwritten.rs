//! The end of a segment that has not reached its file yet.

use std::{collections::VecDeque, mem::MaybeUninit, ops::Range};

use bytes::{Bytes, BytesMut};
use corelane_protocol::batch::Batch;

/// Smaller bodies are copied together: that frees the request's buffer, and makes one large write.
const SHARE_FROM_BYTES: usize = 8 * 1024;

const MAX_EXPECTED_BYTES: usize = 96 * 1024;

#[derive(Debug, Default)]
pub(crate) struct Unwritten {
    pieces: VecDeque<Bytes>,
    /// Follows `pieces`.
    gathering: BytesMut,
    /// How much was gathered for the previous write. Starting at that size saves copying to grow.
    expected_bytes: usize,
}

impl Unwritten {
    pub(crate) fn push(&mut self, batch: &Batch) {
        let header = batch.header.to_bytes();
        if batch.body.len() < SHARE_FROM_BYTES {
            let needed = header.len() + batch.body.len();
            self.gathering.reserve(if self.gathering.is_empty() {
                needed.max(self.expected_bytes)
            } else {
                needed
            });
            self.gathering.extend_from_slice(&header);
            self.gathering.extend_from_slice(&batch.body);
        } else {
            self.gathering.extend_from_slice(&header);
            self.close_piece();
            self.pieces.push_back(batch.body.clone());
        }
    }

    pub(crate) fn room(&mut self) -> &[MaybeUninit<u8>] {
        self.gathering.spare_capacity_mut()
    }

    /// Everything so far. It stays readable here until `drop_written`.
    pub(crate) fn begin_write(&mut self) -> Vec<Bytes> {
        self.close_piece();
        self.pieces.iter().cloned().collect()
    }

    pub(crate) fn drop_written(&mut self, pieces: usize) {
        self.pieces.drain(..pieces);
    }

    pub(crate) fn copy(&self, range: Range<usize>) -> Bytes {
        let mut copy = Vec::with_capacity(range.len());
        let mut skip = range.start;
        for piece in self.pieces.iter().map(|piece| &piece[..]).chain([&self.gathering[..]]) {
            let wanted = piece.get(skip..).unwrap_or_default();
            copy.extend_from_slice(&wanted[..wanted.len().min(range.len() - copy.len())]);
            skip = skip.saturating_sub(piece.len());
        }
        copy.into()
    }

    fn close_piece(&mut self) {
        if !self.gathering.is_empty() {
            self.expected_bytes = (self.gathering.len() / 8 * 9).min(MAX_EXPECTED_BYTES);
            self.pieces.push_back(std::mem::take(&mut self.gathering).freeze());
        }
    }
}
