//! The zigzag varints inside records.

pub(super) const MAX_INT_BYTES: usize = 5;
const MAX_LONG_BYTES: usize = 10;

/// `None` if the number is cut off or too long.
#[inline(always)]
pub(super) fn take_int(bytes: &mut &[u8]) -> Option<i32> {
    let zigzag = take_unsigned(bytes, MAX_INT_BYTES)? as u32;
    Some((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
}

#[inline(always)]
pub(super) fn take_long(bytes: &mut &[u8]) -> Option<i64> {
    let zigzag = take_unsigned(bytes, MAX_LONG_BYTES)?;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

#[inline(always)]
fn take_unsigned(bytes: &mut &[u8], max_bytes: usize) -> Option<u64> {
    let (value, rest) = match **bytes {
        [only @ ..0x80, ref rest @ ..] => (u64::from(only), rest),
        [low, high @ ..0x80, ref rest @ ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, rest),
        _ => split_wide(bytes, max_bytes)?,
    };
    *bytes = rest;
    Some(value)
}

fn split_wide(bytes: &[u8], max_bytes: usize) -> Option<(u64, &[u8])> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().take(max_bytes).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some((value, &bytes[index + 1..]));
        }
    }
    None
}

/// An int is written like the long of the same value.
#[inline]
pub(super) fn put(out: &mut Vec<u8>, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

#[inline]
pub(super) fn len(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

#[inline]
fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}
