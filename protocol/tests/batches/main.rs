//! Batches as producers send them, good and bad.

mod accepted;
mod damaged;
mod framings;
mod refused;

use bytes::Bytes;
use corelane_protocol::batch::{Batch, BatchBuilder, BatchRules, Compression, Rejection, validate};

const NOW: i64 = 1_700_000_000_000;
const NEWEST_PRODUCE: i16 = 13;

/// Three records, of which the second is the latest and has no key, and the third has headers.
fn three_records(codec: Compression) -> Batch {
    let mut builder = BatchBuilder::new().compression(codec).producer(7, 1, 20);
    builder.push(NOW - 20, Some(b"a"), Some(&[b'v'; 200]));
    builder.push(NOW - 10, None, Some(b""));
    builder.push_with_headers(
        NOW - 30,
        Some(b"c"),
        None,
        [(&b"h"[..], Some(&b"1"[..])), (b"i", None)],
    );
    builder.build()
}

/// The bytes of a changed batch, with a length and checksum that match.
fn edited(mut batch: Batch, edit: impl FnOnce(&mut Batch)) -> Bytes {
    edit(&mut batch);
    batch.seal();
    batch.to_bytes()
}

/// The header of `three_records` over any body.
fn with_body(codec: Compression, body: impl Into<Bytes>) -> Bytes {
    edited(three_records(codec), |batch| batch.body = body.into())
}

/// Compresses with the codecs' own libraries, in the framing that librdkafka uses.
fn pack(codec: Compression, plain: &[u8]) -> Vec<u8> {
    use std::io::Write;
    match codec {
        Compression::None => plain.to_vec(),
        Compression::Gzip => {
            let mut encoder =
                flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(plain).unwrap();
            encoder.finish().unwrap()
        }
        Compression::Snappy => snap::raw::Encoder::new().compress_vec(plain).unwrap(),
        Compression::Lz4 => framings::lz4(lz4_flex::frame::FrameInfo::new(), plain),
        Compression::Zstd => zstd::bulk::compress(plain, 1).unwrap(),
    }
}

fn produce(bytes: Bytes, rules: &BatchRules) -> Result<Batch, Rejection> {
    validate(bytes, rules, NEWEST_PRODUCE, NOW)
}

/// Every field of every record, in a form that can be compared.
fn contents(batch: &Batch) -> Vec<String> {
    assert!(batch.header.crc_matches(&batch.to_bytes()));
    assert_eq!(batch.header.size(), batch.to_bytes().len());
    let records = batch.records(usize::MAX).unwrap();
    records.iter().map(|record| format!("{:?}", record.unwrap())).collect()
}
