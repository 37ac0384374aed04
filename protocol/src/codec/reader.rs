//! A cursor over one frame that trusts no length in it.

use bytes::Bytes;

use super::{DecodeError, Format};

// An element may take one byte on the wire and a hundred in memory. Real messages stay below this
// multiple of their size, or are small enough for the floor.
const BUDGET_PER_BYTE: usize = 8;
const BUDGET_FLOOR_BYTES: usize = 1 << 20;
const BUDGET_CEILING_BYTES: usize = 64 << 20;

pub(crate) struct Reader<'a> {
    frame: &'a Bytes,
    rest: &'a [u8],
    /// What decoding may still allocate.
    budget_bytes: usize,
    pub format: Format,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(frame: &'a Bytes, format: Format) -> Self {
        let earned = frame.len().saturating_mul(BUDGET_PER_BYTE);
        let budget_bytes = earned.saturating_add(BUDGET_FLOOR_BYTES).min(BUDGET_CEILING_BYTES);
        Self { frame, rest: frame, budget_bytes, format }
    }

    #[inline]
    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    #[inline]
    pub fn fixed<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(DecodeError::Truncated)?;
        self.rest = rest;
        Ok(*bytes)
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], DecodeError> {
        self.rest.split_off(..len).ok_or(DecodeError::Truncated)
    }

    /// Turns what `take` gave into a slice that keeps the frame alive.
    #[inline]
    pub fn share(&self, taken: &[u8]) -> Bytes {
        self.frame.slice_ref(taken)
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u32, DecodeError> {
        let mut value = 0;
        for index in 0..5 {
            let [byte] = self.fixed()?;
            value |= u32::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(DecodeError::BadVarint)
    }

    /// The length of an array or of bytes; `None` for null.
    #[inline]
    pub fn length(&mut self) -> Result<Option<usize>, DecodeError> {
        Ok(match self.format.flexible {
            true => (self.varint()? as usize).checked_sub(1),
            false => usize::try_from(i32::from_be_bytes(self.fixed()?)).ok(),
        })
    }

    #[inline]
    pub fn string_length(&mut self) -> Result<Option<usize>, DecodeError> {
        match self.format.flexible {
            true => self.length(),
            false => Ok(usize::try_from(i16::from_be_bytes(self.fixed()?)).ok()),
        }
    }

    /// To be called before allocating.
    #[inline]
    pub fn charge(&mut self, bytes: usize) -> Result<(), DecodeError> {
        let left = self.budget_bytes.checked_sub(bytes);
        self.budget_bytes = left.ok_or(DecodeError::TooManyElements)?;
        Ok(())
    }

    /// Calls `visit` with each tag and a reader that ends where that field does.
    #[inline]
    pub fn tagged_fields(
        &mut self,
        mut visit: impl FnMut(u32, &mut Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        for _ in 0..self.varint()? {
            let tag = self.varint()?;
            let len = self.varint()? as usize;
            let field = self.take(len)?;
            let after = std::mem::replace(&mut self.rest, field);
            visit(tag, self)?;
            self.rest = after;
        }
        Ok(())
    }

    #[inline]
    pub fn skip_tagged_fields(&mut self) -> Result<(), DecodeError> {
        self.tagged_fields(|_, _| Ok(()))
    }
}
