//! Snappy: one raw block as librdkafka writes it, or the blocks of Java's xerial framing.

use super::window::Window;
use super::{BatchError, Compression, take_fixed};

const BAD: BatchError = BatchError::BadCompression(Compression::Snappy);

const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
/// The framing's version, and the oldest that can read it.
const XERIAL_VERSIONS: [u8; 8] = [0, 0, 0, 1, 0, 0, 0, 1];
const XERIAL_BLOCK_BYTES: usize = 32 << 10;
/// The densest element copies 64 bytes for the price of 3.
const MAX_EXPANSION: usize = 22;

pub(super) fn inflate(mut body: &[u8], window: &mut Window<'_>) -> Result<(), BatchError> {
    if !body.starts_with(XERIAL_MAGIC) {
        return inflate_block(body, window);
    }
    while !body.is_empty() {
        // Streams may be joined, so a header can stand before any block.
        if let Some(rest) = body.strip_prefix(XERIAL_MAGIC) {
            body = rest.get(XERIAL_VERSIONS.len()..).ok_or(BAD)?;
            continue;
        }
        let len = u32::from_be_bytes(take_fixed(&mut body).ok_or(BAD)?);
        inflate_block(body.split_off(..len as usize).ok_or(BAD)?, window)?;
    }
    Ok(())
}

fn inflate_block(block: &[u8], window: &mut Window<'_>) -> Result<(), BatchError> {
    let claimed = snap::raw::decompress_len(block).map_err(|_| BAD)?;
    if claimed > block.len().saturating_mul(MAX_EXPANSION) {
        return Err(BAD);
    }
    window.ensure_allowed(claimed)?;
    let len = snap::raw::Decoder::new().decompress(block, window.room(claimed));
    window.commit(len.map_err(|_| BAD)?)
}

pub(super) fn compress(records: &[u8]) -> Vec<u8> {
    let mut out = [XERIAL_MAGIC, &XERIAL_VERSIONS].concat();
    let mut encoder = snap::raw::Encoder::new();
    let mut block = vec![0; snap::raw::max_compress_len(records.len().min(XERIAL_BLOCK_BYTES))];
    for piece in records.chunks(XERIAL_BLOCK_BYTES) {
        let len =
            encoder.compress(piece, &mut block).expect("the block has room for the worst case");
        out.extend_from_slice(&(len as u32).to_be_bytes());
        out.extend_from_slice(&block[..len]);
    }
    out
}
