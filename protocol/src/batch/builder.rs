//! Makes batches.

use super::header::{MAGIC, TRANSACTIONAL_BIT};
use super::{Batch, BatchHeader, BatchRules, Compression, Header, compression, varint};
use crate::{LeaderEpoch, Offset};

/// Builds a batch as a producer does: at offset 0, with the records' own timestamps.
#[derive(Clone, Debug)]
pub struct BatchBuilder {
    header: BatchHeader,
    compression: Compression,
    records: Vec<u8>,
}

impl Default for BatchBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl BatchBuilder {
    pub fn new() -> Self {
        let header = BatchHeader {
            base_offset: Offset(0),
            batch_length: 0,
            leader_epoch: LeaderEpoch(-1),
            magic: MAGIC,
            crc: 0,
            attributes: 0,
            last_offset_delta: -1,
            base_timestamp: -1,
            max_timestamp: -1,
            producer_id: -1,
            producer_epoch: -1,
            base_sequence: -1,
            record_count: 0,
        };
        Self { header, compression: Compression::None, records: Vec::new() }
    }

    pub fn compression(mut self, codec: Compression) -> Self {
        self.compression = codec;
        self
    }

    pub fn producer(mut self, id: i64, epoch: i16, base_sequence: i32) -> Self {
        self.header.producer_id = id;
        self.header.producer_epoch = epoch;
        self.header.base_sequence = base_sequence;
        self
    }

    pub fn transactional(mut self) -> Self {
        self.header.attributes |= TRANSACTIONAL_BIT;
        self
    }

    pub fn push(&mut self, timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>) {
        self.push_with_headers(timestamp, key, value, []);
    }

    pub fn push_with_headers<'a>(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl IntoIterator<Item = Header<'a>, IntoIter: Clone>,
    ) {
        let batch = &mut self.header;
        if batch.record_count == 0 {
            batch.base_timestamp = timestamp;
        }
        batch.max_timestamp = batch.max_timestamp.max(timestamp);
        batch.last_offset_delta = batch.record_count;
        batch.record_count += 1;

        let timestamp_delta = timestamp.wrapping_sub(batch.base_timestamp);
        let offset_delta = i64::from(batch.last_offset_delta);
        let headers = headers.into_iter();
        let header_count = headers.clone().count() as i64;
        let header_fields = headers.flat_map(|(name, value)| [Some(name), value]);
        let len = 1
            + [timestamp_delta, offset_delta, header_count].map(varint::len).iter().sum::<usize>()
            + field_len(key)
            + field_len(value)
            + header_fields.clone().map(field_len).sum::<usize>();

        let out = &mut self.records;
        out.reserve(varint::MAX_INT_BYTES + len);
        varint::put(out, len as i64);
        out.push(0); // A record's attributes are unused.
        varint::put(out, timestamp_delta);
        varint::put(out, offset_delta);
        put_field(out, key);
        put_field(out, value);
        varint::put(out, header_count);
        header_fields.for_each(|field| put_field(out, field));
    }

    pub fn record_count(&self) -> i32 {
        self.header.record_count
    }

    /// The bytes of the batch so far, before compression.
    pub fn size(&self) -> usize {
        BatchHeader::LEN + self.records.len()
    }

    pub fn build(self) -> Batch {
        let body =
            compression::compress(self.compression, self.records.into(), &BatchRules::default());
        let mut batch = Batch { header: self.header, body };
        batch.header.attributes |= self.compression as i16;
        batch.seal();
        batch
    }
}

fn stated_len(field: Option<&[u8]>) -> i64 {
    field.map_or(-1, |bytes| bytes.len() as i64)
}

fn field_len(field: Option<&[u8]>) -> usize {
    varint::len(stated_len(field)) + field.map_or(0, <[u8]>::len)
}

fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    varint::put(out, stated_len(field));
    out.extend_from_slice(field.unwrap_or_default());
}
