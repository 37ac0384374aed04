//! Cuts a connection's bytes into frames, which are used where they were received.

use std::io::{ErrorKind, Read};

use anyhow::{Result, ensure};

const SIZE_PREFIX: usize = 4;
const MAX_FRAME_BYTES: usize = 128 << 20;
/// More would leave the CPU's cache before it is written.
const READ_BYTES: usize = 256 << 10;
/// What is read beyond a frame that has begun. It may have to be moved, so it is kept small.
const OVERSHOOT_BYTES: usize = 4 << 10;

pub struct Inbox {
    buffer: Vec<u8>,
    filled: usize,
}

impl Inbox {
    pub fn new() -> Self {
        Self { buffer: vec![0; READ_BYTES], filled: 0 }
    }

    /// Empties the socket, and hands each whole frame, without its size, to `on_frame`.
    pub fn receive(
        &mut self,
        socket: &mut impl Read,
        mut on_frame: impl FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        loop {
            let end = self.frame_end(0)?.map_or(READ_BYTES, |end| end + OVERSHOOT_BYTES);
            if self.buffer.len() < end {
                self.buffer.resize(end, 0);
            }
            match socket.read(&mut self.buffer[self.filled..end]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                read => self.filled += read?,
            }
            let is_emptied = self.filled < end;
            let mut start = 0;
            while let Some(end) = self.frame_end(start)?.filter(|&end| end <= self.filled) {
                on_frame(&mut self.buffer[start + SIZE_PREFIX..end])?;
                start = end;
            }
            if start > 0 {
                self.buffer.copy_within(start..self.filled, 0);
                self.filled -= start;
            }
            if is_emptied {
                return Ok(());
            }
        }
    }

    /// Where the frame at `start` ends, if its size has come.
    fn frame_end(&self, start: usize) -> Result<Option<usize>> {
        let Some(size) = self.buffer[start..self.filled].first_chunk() else { return Ok(None) };
        let size = u32::from_be_bytes(*size) as usize;
        ensure!(size <= MAX_FRAME_BYTES, "a request claims to be {size} bytes long");
        Ok(Some(start + SIZE_PREFIX + size))
    }
}
