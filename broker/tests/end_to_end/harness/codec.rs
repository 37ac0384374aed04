//! Compression as clients do it, with none of the broker's code.

use std::io::{Read, Write};

use bytes::{Buf, BufMut};

/// What Java's snappy streams start with: a magic string and two version numbers.
const SNAPPY_STREAM_HEADER: &[u8] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Codec {
    Plain,
    Gzip,
    /// In blocks, as the Java client writes it.
    Snappy,
    /// One bare block, as librdkafka writes it.
    RawSnappy,
    Lz4,
    Zstd,
}

impl Codec {
    pub const ALL: [Self; 6] =
        [Self::Plain, Self::Gzip, Self::Snappy, Self::RawSnappy, Self::Lz4, Self::Zstd];

    pub const NAMED: [(&str, Self); 4] =
        [("gzip", Self::Gzip), ("snappy", Self::Snappy), ("lz4", Self::Lz4), ("zstd", Self::Zstd)];

    pub fn bits(self) -> i16 {
        match self {
            Self::Plain => 0,
            Self::Gzip => 1,
            Self::Snappy | Self::RawSnappy => 2,
            Self::Lz4 => 3,
            Self::Zstd => 4,
        }
    }

    pub fn of(attributes: i16, body: &[u8]) -> Self {
        match Self::ALL.into_iter().find(|codec| codec.bits() == attributes & 7).unwrap() {
            Self::Snappy if !body.starts_with(SNAPPY_STREAM_HEADER) => Self::RawSnappy,
            codec => codec,
        }
    }

    pub fn compress(self, plain: &[u8]) -> Vec<u8> {
        match self {
            Self::Plain => plain.to_vec(),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
                encoder.write_all(plain).unwrap();
                encoder.finish().unwrap()
            }
            Self::Snappy => {
                let mut stream = SNAPPY_STREAM_HEADER.to_vec();
                for block in plain.chunks(32 * 1024).map(|it| Self::RawSnappy.compress(it)) {
                    stream.put_u32(block.len() as u32);
                    stream.put_slice(&block);
                }
                stream
            }
            Self::RawSnappy => snap::raw::Encoder::new().compress_vec(plain).unwrap(),
            Self::Lz4 => {
                let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
                encoder.write_all(plain).unwrap();
                encoder.finish().unwrap()
            }
            Self::Zstd => zstd::encode_all(plain, 1).unwrap(),
        }
    }

    pub fn decompress(self, body: &[u8]) -> Vec<u8> {
        match self {
            Self::Plain => body.to_vec(),
            Self::Gzip => read_all(flate2::read::GzDecoder::new(body)),
            Self::Snappy => {
                let mut blocks = &body[SNAPPY_STREAM_HEADER.len()..];
                let mut plain = Vec::new();
                while !blocks.is_empty() {
                    let len = blocks.get_u32() as usize;
                    plain.extend(Self::RawSnappy.decompress(&blocks.copy_to_bytes(len)));
                }
                plain
            }
            Self::RawSnappy => snap::raw::Decoder::new().decompress_vec(body).unwrap(),
            Self::Lz4 => read_all(lz4_flex::frame::FrameDecoder::new(body)),
            Self::Zstd => zstd::decode_all(body).unwrap(),
        }
    }
}

fn read_all(mut reader: impl Read) -> Vec<u8> {
    let mut all = Vec::new();
    reader.read_to_end(&mut all).unwrap();
    all
}
