//! Turns outgoing bytes into records.

use bytes::{BufMut, Bytes, BytesMut};

use super::cipher::{Cipher, DATA, MAX_CONTENT_BYTES, OVERHEAD_BYTES};

const BLOCK_BYTES: usize = 16;

pub(super) struct Sealer {
    cipher: Cipher,
    /// What the present keys have encrypted.
    blocks: u64,
    /// Room for the head of the record that is being filled, and its content. Or nothing.
    filling: BytesMut,
    sealed: Vec<Bytes>,
    sealed_bytes: usize,
}

impl Sealer {
    pub(super) fn new(cipher: Cipher) -> Self {
        Self { cipher, blocks: 0, filling: BytesMut::new(), sealed: Vec::new(), sealed_bytes: 0 }
    }

    /// How much the present keys have encrypted, counted in full records.
    pub(super) fn wear(&self) -> u64 {
        self.blocks / (MAX_CONTENT_BYTES / BLOCK_BYTES) as u64
    }

    pub(super) fn change_keys(&mut self, cipher: Cipher) {
        assert!(self.filling.is_empty(), "keys change between records");
        (self.cipher, self.blocks) = (cipher, 0);
    }

    pub(super) fn sealed_bytes(&self) -> usize {
        self.sealed_bytes
    }

    pub(super) fn is_empty(&self) -> bool {
        self.filling.is_empty() && self.sealed.is_empty()
    }

    pub(super) fn take_sealed(&mut self) -> Vec<Bytes> {
        self.sealed_bytes = 0;
        std::mem::take(&mut self.sealed)
    }

    /// Copies `bytes` into records. About `following` more bytes will be written before the end.
    pub(super) fn write(&mut self, mut bytes: &[u8], following: usize) {
        while !bytes.is_empty() {
            if self.filling.is_empty() {
                self.begin_record(bytes.len() + following);
            }
            let room = self.cipher.head_len() + MAX_CONTENT_BYTES - self.filling.len();
            let (now, later) = bytes.split_at(room.min(bytes.len()));
            self.filling.extend_from_slice(now);
            if now.len() == room {
                self.end_record();
            }
            bytes = later;
        }
    }

    /// Makes full records of `bytes` without copying them. Returns the rest, which is never empty
    /// unless `bytes` is, since each record borrows the byte behind it.
    pub(super) fn write_in_place(&mut self, mut bytes: BytesMut) -> BytesMut {
        if bytes.len() <= MAX_CONTENT_BYTES {
            return bytes;
        }
        self.end_record();
        let mut between = BytesMut::with_capacity(bytes.len() / MAX_CONTENT_BYTES * OVERHEAD_BYTES);
        while bytes.len() > MAX_CONTENT_BYTES {
            let (head, tail) = self.cipher.seal(DATA, &mut bytes[..=MAX_CONTENT_BYTES]);
            between.extend_from_slice(&head);
            self.push(between.split());
            self.push(bytes.split_to(MAX_CONTENT_BYTES));
            between.extend_from_slice(&tail);
        }
        self.push(between);
        bytes
    }

    /// Adds a record of its own, for an alert or a change of keys.
    pub(super) fn write_control(&mut self, kind: u8, content: &[u8]) {
        self.end_record();
        self.begin_record(content.len());
        self.filling.extend_from_slice(content);
        self.seal_as(kind);
    }

    pub(super) fn end_record(&mut self) {
        if !self.filling.is_empty() {
            self.seal_as(DATA);
        }
    }

    fn begin_record(&mut self, expected_bytes: usize) {
        self.filling.reserve(expected_bytes.min(MAX_CONTENT_BYTES) + OVERHEAD_BYTES);
        self.filling.put_bytes(0, self.cipher.head_len());
    }

    fn seal_as(&mut self, kind: u8) {
        let (mut record, content) = (std::mem::take(&mut self.filling), self.cipher.head_len());
        record.put_u8(0);
        let (head, tail) = self.cipher.seal(kind, &mut record[content..]);
        record.truncate(record.len() - 1);
        record[..content].copy_from_slice(&head);
        record.extend_from_slice(&tail);
        self.push(record);
    }

    fn push(&mut self, piece: BytesMut) {
        self.blocks += piece.len().div_ceil(BLOCK_BYTES) as u64;
        self.sealed_bytes += piece.len();
        self.sealed.push(piece.freeze());
    }
}
