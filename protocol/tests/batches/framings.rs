//! The ways in which clients wrap each codec.

use std::io::{Read, Write};

use corelane_protocol::ErrorCode;
use corelane_protocol::batch::{BatchRules, Compression};
use lz4_flex::frame::{BlockMode, BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

use crate::{contents, pack, produce, three_records, with_body};

const XERIAL_HEADER: &[u8] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";

pub fn lz4(info: FrameInfo, plain: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn xerial_block(plain: &[u8]) -> Vec<u8> {
    let block = pack(Compression::Snappy, plain);
    [&(block.len() as u32).to_be_bytes()[..], &block].concat()
}

#[test]
fn every_framing_is_accepted_and_kept() {
    use Compression::*;
    let expected = three_records(None);
    let plain = &expected.body[..];
    let (head, tail) = plain.split_at(100);
    let every_option = FrameInfo::new()
        .block_size(BlockSize::Max4MB)
        .block_checksums(true)
        .content_checksum(true)
        .content_size(Some(plain.len() as u64));
    for (codec, body) in [
        (Gzip, pack(Gzip, plain)),
        (Gzip, [pack(Gzip, head), pack(Gzip, tail)].concat()),
        (Snappy, pack(Snappy, plain)),
        (Snappy, [XERIAL_HEADER, &xerial_block(head), &xerial_block(tail)].concat()),
        (Snappy, [XERIAL_HEADER, &xerial_block(head), XERIAL_HEADER, &xerial_block(tail)].concat()),
        (Lz4, pack(Lz4, plain)),
        (Lz4, lz4(every_option, plain)),
        (Zstd, pack(Zstd, plain)),
        (Zstd, zstd::encode_all(plain, 3).unwrap()),
        (Zstd, [pack(Zstd, head), pack(Zstd, tail)].concat()),
    ] {
        let stored = produce(with_body(codec, body.clone()), &BatchRules::default()).unwrap();
        assert_eq!(stored.body, body);
        assert_eq!(contents(&stored), contents(&expected));
    }
}

#[test]
fn linked_lz4_blocks_are_refused_because_java_consumers_cannot_read_them() {
    let body =
        lz4(FrameInfo::new().block_mode(BlockMode::Linked), &three_records(Compression::None).body);
    let rejection = produce(with_body(Compression::Lz4, body), &BatchRules::default()).unwrap_err();
    assert_eq!(rejection.code, ErrorCode::UNKNOWN_SERVER_ERROR);
}

#[test]
fn what_we_compress_has_the_java_framing() {
    let plain = three_records(Compression::None).body;
    assert_eq!(
        three_records(Compression::Snappy).body,
        [XERIAL_HEADER, &xerial_block(&plain)].concat()
    );

    let lz4 = three_records(Compression::Lz4).body;
    assert_eq!(lz4[..7], [0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82]);
    let mut inflated = Vec::new();
    FrameDecoder::new(&lz4[..]).read_to_end(&mut inflated).unwrap();
    assert_eq!(inflated, plain);
}
