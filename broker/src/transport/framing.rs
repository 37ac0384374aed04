//! Reads size-prefixed frames where no memory budget applies: logins, and answers from other nodes.

use std::io;

use bytes::{Buf, Bytes, BytesMut};

use super::Stream;
use crate::platform::Io;

const READ_BYTES: usize = 2048;

/// Fails with `FileTooLarge` above `max_bytes`.
pub(crate) fn frame_size(prefix: [u8; 4], max_bytes: usize) -> io::Result<usize> {
    let size = Some(u32::from_be_bytes(prefix) as usize).filter(|size| *size <= max_bytes);
    let problem = "a frame is too large; does the other end use TLS?";
    size.ok_or_else(|| io::Error::new(io::ErrorKind::FileTooLarge, problem))
}

impl Stream {
    /// Memory follows the bytes that arrive, not the size that is claimed.
    pub(crate) async fn read_frame(
        &self,
        io: &Io,
        unread: &mut BytesMut,
        max_bytes: usize,
    ) -> io::Result<Bytes> {
        loop {
            let size = unread.first_chunk().map(|size| frame_size(*size, max_bytes)).transpose()?;
            if let Some(size) = size.filter(|size| unread.len() >= 4 + size) {
                unread.advance(4);
                return Ok(unread.split_to(size).freeze());
            }
            unread.reserve(READ_BYTES);
            let received;
            (received, *unread) = self.recv(io, std::mem::take(unread)).await;
            if received? == 0 {
                let problem = "the connection was closed";
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, problem));
            }
        }
    }
}
