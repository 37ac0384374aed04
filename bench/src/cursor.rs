//! Walks a message in place, where decoding it would allocate for each request.

use bytes::Buf;

/// Every method gives `None` if the message ends too soon.
pub struct Cursor<'a> {
    pub rest: &'a [u8],
    pub flexible: bool,
}

impl<'a> Cursor<'a> {
    pub fn take(&mut self, bytes: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..bytes)
    }

    fn varint(&mut self) -> Option<usize> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            let byte = self.rest.try_get_u8().ok()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    /// The length of an array or of bytes.
    pub fn array_len(&mut self) -> Option<usize> {
        match self.flexible {
            true => self.varint()?.checked_sub(1),
            false => self.rest.try_get_i32().ok()?.try_into().ok(),
        }
    }

    /// Null is taken as empty.
    pub fn string(&mut self) -> Option<&'a [u8]> {
        let len = match self.flexible {
            true => self.varint()?.saturating_sub(1),
            false => self.rest.try_get_i16().ok()?.max(0) as usize,
        };
        self.take(len)
    }

    pub fn skip_tags(&mut self) -> Option<()> {
        if self.flexible {
            for _ in 0..self.varint()? {
                let (_tag, len) = (self.varint()?, self.varint()?);
                self.take(len)?;
            }
        }
        Some(())
    }
}
