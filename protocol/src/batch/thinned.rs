//! What compaction makes of a batch: the same offsets and sequences, with fewer records or none.

use bytes::Bytes;

use super::{
    Batch, BatchBuilder, BatchHeader, BatchRules, Compression, compression,
    header::{CODEC_BITS, CONTROL_BIT, TRANSACTIONAL_BIT},
};
use crate::{LeaderEpoch, Offset};

/// The records of one batch that stay, each exactly as it was encoded.
#[derive(Debug)]
pub struct Survivors {
    encoded: Vec<u8>,
    count: i32,
    max_timestamp: i64,
}

impl Default for Survivors {
    fn default() -> Self {
        Self { encoded: Vec::new(), count: 0, max_timestamp: -1 }
    }
}

impl Survivors {
    pub fn push(&mut self, timestamp: i64, encoded: &[u8]) {
        self.encoded.extend_from_slice(encoded);
        self.count += 1;
        self.max_timestamp = self.max_timestamp.max(timestamp);
    }

    pub fn count(&self) -> i32 {
        self.count
    }

    /// `original` with only these records, in its codec. The base timestamp stays, since the
    /// records count from it.
    pub fn into_batch(self, original: &BatchHeader, rules: &BatchRules) -> Batch {
        let codec = original.compression().unwrap_or(Compression::None);
        let header = BatchHeader {
            record_count: self.count,
            max_timestamp: self.max_timestamp,
            ..*original
        };
        sealed(header, compression::compress(codec, self.encoded.into(), rules))
    }
}

impl Batch {
    /// Stands for the offsets from `base_offset` to `last_offset`, whose records are gone.
    pub fn placeholder(base_offset: Offset, last_offset: Offset, epoch: LeaderEpoch) -> Self {
        let mut batch = BatchBuilder::new().build();
        (batch.header.base_offset, batch.header.leader_epoch) = (base_offset, epoch);
        batch.header.last_offset_delta = (last_offset - base_offset) as i32;
        batch.seal();
        batch
    }

    pub fn is_placeholder(&self) -> bool {
        self.header.record_count == 0 && !self.header.has_producer_id()
    }

    /// Only the header, which still tells a producer's sequence.
    pub fn emptied(&self) -> Self {
        let attributes = self.header.attributes & !(CODEC_BITS | TRANSACTIONAL_BIT | CONTROL_BIT);
        sealed(BatchHeader { attributes, record_count: 0, ..self.header }, Bytes::new())
    }

    /// The same records, which no longer depend on the marker that committed them.
    pub fn outside_transaction(self) -> Self {
        if !self.header.is_transactional() {
            return self;
        }
        let attributes = self.header.attributes & !TRANSACTIONAL_BIT;
        sealed(BatchHeader { attributes, ..self.header }, self.body)
    }
}

fn sealed(header: BatchHeader, body: Bytes) -> Batch {
    let mut batch = Batch { header, body };
    batch.seal();
    batch
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn survivors_keep_their_offsets_times_and_headers_in_every_codec() {
        for codec in Compression::ALL {
            let mut builder = BatchBuilder::new().compression(codec).producer(7, 1, 40);
            for (timestamp, key) in [(500, b"a"), (300, b"b"), (400, b"c"), (900, b"d")] {
                builder.push_with_headers(
                    timestamp,
                    Some(key),
                    None,
                    [(&b"h"[..], Some(&key[..]))],
                );
            }
            let original = builder.build();
            let (all, mut survivors) = (original.records(1000).unwrap(), Survivors::default());
            for (record, encoded) in all.with_encodings().flatten().skip(1).take(2) {
                survivors.push(record.timestamp, encoded);
            }

            let thinned = survivors.into_batch(&original.header, &BatchRules::default());

            let (header, left) = (thinned.header, thinned.records(1000).unwrap());
            assert!(left.iter().eq(all.iter().skip(1).take(2)), "{codec}");
            assert!(header.crc_matches(&thinned.to_bytes()));
            assert_eq!((header.compression(), header.max_timestamp), (Some(codec), 400));
            assert_eq!((header.last_offset(), header.last_sequence()), (Offset(3), 43));
            assert_eq!(original.emptied().records(0).unwrap().iter().count(), 0);
        }
    }
}
