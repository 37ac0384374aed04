//! Where a codec puts what it inflates: counted against a limit, and passed on as it comes.

use crate::batch::BatchError;

/// Small enough to be read back from the CPU's cache.
pub(super) const PIECE_BYTES: usize = 128 << 10;

/// Says how many bytes it is done with. It is shown the others again, with more after them.
pub(in crate::batch) type Consumer<'a> = &'a mut dyn FnMut(&[u8]) -> Result<usize, BatchError>;

pub(super) struct Window<'a> {
    /// Never shortened, so that it is zeroed once and not for each batch.
    buffer: &'a mut Vec<u8>,
    filled: usize,
    total: usize,
    limit: usize,
    consume: Consumer<'a>,
}

impl<'a> Window<'a> {
    pub fn new(buffer: &'a mut Vec<u8>, limit: usize, consume: Consumer<'a>) -> Self {
        Self { buffer, filled: 0, total: 0, limit, consume }
    }

    /// How many more bytes the limit allows.
    pub fn allowance(&self) -> usize {
        self.limit - self.total
    }

    pub fn ensure_allowed(&self, len: usize) -> Result<(), BatchError> {
        match len <= self.allowance() {
            true => Ok(()),
            false => Err(BatchError::InflatesTooFar(self.limit)),
        }
    }

    /// Space to inflate into; `commit` then says how much of it was used.
    pub fn room(&mut self, len: usize) -> &mut [u8] {
        let end = self.filled + len;
        if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        &mut self.buffer[self.filled..end]
    }

    pub fn commit(&mut self, len: usize) -> Result<(), BatchError> {
        self.ensure_allowed(len)?;
        self.total += len;
        self.filled += len;
        if self.filled >= PIECE_BYTES {
            self.pass_on()?;
        }
        Ok(())
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<(), BatchError> {
        self.room(bytes.len()).copy_from_slice(bytes);
        self.commit(bytes.len())
    }

    /// Returns how many bytes the consumer never took.
    pub fn finish(mut self) -> Result<usize, BatchError> {
        self.pass_on()?;
        Ok(self.filled)
    }

    fn pass_on(&mut self) -> Result<(), BatchError> {
        let consumed = (self.consume)(&self.buffer[..self.filled])?;
        if consumed > 0 {
            self.buffer.copy_within(consumed..self.filled, 0);
            self.filled -= consumed;
        }
        Ok(())
    }
}
