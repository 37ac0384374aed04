//! The codecs that a batch's records may be compressed with.

mod gzip;
mod lz4;
mod snappy;
#[cfg(test)]
mod tests;
mod window;
mod zstd;

use std::cell::Cell;
use std::fmt;

use bytes::Bytes;

use self::window::{Consumer, Window};
use super::{BatchError, BatchRules};

/// The discriminant is the codec's number in a batch's attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Compression {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Compression {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// The name that a producer's `compression.type` uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|codec| codec.name() == name)
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Holds the largest lz4 block. A buffer that one odd batch grew beyond it is freed.
const KEPT_BUFFER_BYTES: usize = 5 << 20;

thread_local! {
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Shows the inflated bytes to `consume` piece by piece, so that memory follows the largest record
/// and not the batch. Returns how many bytes were left unconsumed at the end.
pub(super) fn inflate(
    codec: Compression,
    body: &Bytes,
    limit: usize,
    consume: Consumer<'_>,
) -> Result<usize, BatchError> {
    let mut buffer = BUFFER.take();
    let left = inflate_into(codec, body, Window::new(&mut buffer, limit, consume));
    if buffer.len() <= KEPT_BUFFER_BYTES {
        BUFFER.set(buffer);
    }
    left
}

pub(super) fn inflate_whole(
    codec: Compression,
    body: &Bytes,
    limit: usize,
) -> Result<Vec<u8>, BatchError> {
    let mut whole = Vec::new();
    inflate(codec, body, limit, &mut |piece| {
        whole.extend_from_slice(piece);
        Ok(piece.len())
    })?;
    Ok(whole)
}

fn inflate_into(
    codec: Compression,
    body: &Bytes,
    mut window: Window<'_>,
) -> Result<usize, BatchError> {
    match codec {
        Compression::None => window.append(body),
        Compression::Gzip => gzip::inflate(body, &mut window),
        Compression::Snappy => snappy::inflate(body, &mut window),
        Compression::Lz4 => lz4::inflate(body, &mut window),
        Compression::Zstd => zstd::inflate(body, &mut window),
    }?;
    window.finish()
}

/// Writes the framing that the Java client writes, which every client reads.
pub(super) fn compress(codec: Compression, records: Bytes, rules: &BatchRules) -> Bytes {
    match codec {
        Compression::None => records,
        Compression::Gzip => gzip::compress(&records, rules.gzip_level).into(),
        Compression::Snappy => snappy::compress(&records).into(),
        Compression::Lz4 => lz4::compress(&records).into(),
        Compression::Zstd => zstd::compress(&records, rules.zstd_level).into(),
    }
}

fn take_fixed<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
