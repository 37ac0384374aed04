//! Frames on the controller listener. Nodes use Kafka's request framing in both directions, with
//! a private API key and a sealed body.

use std::{io, rc::Rc};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use corelane_protocol::{ApiKey, RequestHeader};

use crate::{platform::Io, transport::Stream};

pub(super) const PEER_API: ApiKey = ApiKey(0x7C00);
/// A greeting, or a request from one who has no right on the cluster.
pub(super) const MAX_STRANGERS_FRAME_BYTES: usize = 64 << 10;
pub(super) const MAX_TOOLS_FRAME_BYTES: usize = 4 << 20;
/// A snapshot travels in one frame.
pub(super) const MAX_PEERS_FRAME_BYTES: usize = 1 << 30;
const SIZE_BYTES: usize = 4;
const HEADER_BYTES: usize = 10;
const MIN_READ_BYTES: usize = 4096;

pub(super) fn encode(version: i16, sealed: &[u8]) -> Bytes {
    let mut frame = BytesMut::with_capacity(SIZE_BYTES + HEADER_BYTES + sealed.len());
    frame.put_u32((HEADER_BYTES + sealed.len()) as u32);
    frame.put_i16(PEER_API.0);
    frame.put_i16(version);
    frame.put_i32(0); // the correlation id
    frame.put_i16(-1); // no client id
    frame.put_slice(sealed);
    frame.freeze()
}

pub(super) fn decode(frame: Bytes) -> io::Result<(RequestHeader, Bytes)> {
    RequestHeader::decode(frame).map_err(invalid)
}

pub(super) struct Reader {
    io: Io,
    stream: Rc<Stream>,
    pub buffer: BytesMut,
}

impl Reader {
    pub fn new(io: &Io, stream: &Rc<Stream>) -> Self {
        Self { io: io.clone(), stream: stream.clone(), buffer: BytesMut::new() }
    }

    pub async fn next(&mut self, max_bytes: usize) -> io::Result<(RequestHeader, Bytes)> {
        decode(self.next_frame(max_bytes).await?)
    }

    pub async fn until_a_frame_begins(&mut self) -> io::Result<()> {
        self.fill(SIZE_BYTES).await
    }

    pub async fn next_frame(&mut self, max_bytes: usize) -> io::Result<Bytes> {
        self.fill(SIZE_BYTES).await?;
        let size = self.buffer.get_u32() as usize;
        if size > max_bytes {
            return Err(invalid(format!("a frame claims {size} bytes, over {max_bytes}")));
        }
        self.fill(size).await?;
        let frame = self.buffer.split_to(size).freeze();
        if size > MIN_READ_BYTES {
            // Lets the large allocation go with the frame.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        Ok(frame)
    }

    /// Memory follows the bytes that arrive, not the size that is claimed.
    async fn fill(&mut self, len: usize) -> io::Result<()> {
        while self.buffer.len() < len {
            if self.buffer.capacity() - self.buffer.len() < MIN_READ_BYTES / 4 {
                self.buffer.reserve(self.buffer.len().max(MIN_READ_BYTES));
            }
            let (count, buffer) =
                self.stream.recv(&self.io, std::mem::take(&mut self.buffer)).await;
            self.buffer = buffer;
            if count? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }
}

pub(super) fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}
