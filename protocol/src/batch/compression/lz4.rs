//! The LZ4 frame format, as far as the Java client reads it: no linked blocks and no dictionary.

use lz4_flex::block;
use twox_hash::XxHash32;

use super::window::Window;
use super::{BatchError, Compression, take_fixed};

const BAD: BatchError = BatchError::BadCompression(Compression::Lz4);

const MAGIC: [u8; 4] = 0x184d_2204_u32.to_le_bytes();
/// Version 1, with independent blocks.
const REQUIRED_FLAGS: u8 = 0x60;
const BLOCK_CHECKSUM_FLAG: u8 = 0x10;
const CONTENT_SIZE_FLAG: u8 = 0x08;
const CONTENT_CHECKSUM_FLAG: u8 = 0x04;
const OPTIONAL_FLAGS: u8 = BLOCK_CHECKSUM_FLAG | CONTENT_SIZE_FLAG | CONTENT_CHECKSUM_FLAG;
/// Marks a block that is stored as it is.
const STORED_BIT: u32 = 1 << 31;
/// Each further byte of a match's length adds at most this much.
const MAX_EXPANSION: usize = 255;

pub(super) fn inflate(mut body: &[u8], window: &mut Window<'_>) -> Result<(), BatchError> {
    let (flags, max_block_bytes) = take_header(&mut body).ok_or(BAD)?;
    loop {
        let word = take_word(&mut body)?;
        let len = (word & !STORED_BIT) as usize;
        if len == 0 {
            break;
        }
        let block = body.split_off(..len).filter(|_| len <= max_block_bytes).ok_or(BAD)?;
        if flags & BLOCK_CHECKSUM_FLAG != 0 && take_word(&mut body)? != XxHash32::oneshot(0, block)
        {
            return Err(BAD);
        }
        if word & STORED_BIT != 0 {
            window.append(block)?;
        } else {
            let room = window.room(max_block_bytes.min(len * MAX_EXPANSION));
            let inflated = block::decompress_into(block, room).map_err(|_| BAD)?;
            window.commit(inflated)?;
        }
    }
    // Kafka only requires that it is there: the batch's own checksum has covered these bytes.
    if flags & CONTENT_CHECKSUM_FLAG != 0 {
        take_word(&mut body)?;
    }
    Ok(())
}

/// Gives the flags and the size of the largest block.
fn take_header(body: &mut &[u8]) -> Option<(u8, usize)> {
    *body = body.strip_prefix(&MAGIC)?;
    let &[flags, block_code] = body.first_chunk()?;
    let descriptor = body.split_off(..if flags & CONTENT_SIZE_FLAG != 0 { 10 } else { 2 })?;
    let [check] = take_fixed(body)?;
    let is_valid = flags & !OPTIONAL_FLAGS == REQUIRED_FLAGS
        && matches!(block_code, 0x40 | 0x50 | 0x60 | 0x70)
        && check == descriptor_check(descriptor);
    is_valid.then(|| (flags, block_bytes(block_code)))
}

fn take_word(body: &mut &[u8]) -> Result<u32, BatchError> {
    take_fixed(body).map(u32::from_le_bytes).ok_or(BAD)
}

fn descriptor_check(descriptor: &[u8]) -> u8 {
    (XxHash32::oneshot(0, descriptor) >> 8) as u8
}

const fn block_bytes(block_code: u8) -> usize {
    1 << (8 + 2 * (block_code >> 4))
}

pub(super) fn compress(records: &[u8]) -> Vec<u8> {
    const BLOCK_CODE: u8 = 0x40;
    const BLOCK_BYTES: usize = block_bytes(BLOCK_CODE);
    let descriptor = [REQUIRED_FLAGS, BLOCK_CODE];
    let mut out = [&MAGIC[..], &descriptor, &[descriptor_check(&descriptor)]].concat();
    let mut packed = vec![0; block::get_maximum_output_size(records.len().min(BLOCK_BYTES))];
    for piece in records.chunks(BLOCK_BYTES) {
        let (word, block) = match block::compress_into(piece, &mut packed) {
            Ok(len) if len < piece.len() => (len as u32, &packed[..len]),
            _ => (piece.len() as u32 | STORED_BIT, piece),
        };
        out.extend_from_slice(&word.to_le_bytes());
        out.extend_from_slice(block);
    }
    out.extend_from_slice(&0u32.to_le_bytes());
    out
}
