//! A non-blocking socket that makes no system call which is sure to find nothing to do.

use std::io::{self, ErrorKind, Read, Write};

use anyhow::Result;
use bytes::{Bytes, BytesMut};
use mio::event::Event;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};

use crate::cluster::{Connection, MAX_REPLY_BYTES};
use crate::tls::Channel;

const SIZE_PREFIX: usize = 4;
const FIRST_INBOX_BYTES: usize = 16 << 10;

pub struct Socket {
    stream: Channel<TcpStream>,
    readable: bool,
    writable: bool,
    peer_closed: bool,
    /// Kept at its full length so that it is zeroed only once; `filled` bytes are in use.
    inbox: BytesMut,
    filled: usize,
}

impl Socket {
    pub fn register(connection: Connection, registry: &Registry, token: Token) -> Result<Self> {
        let mut stream = connection.into_nonblocking()?;
        registry.register(stream.socket(), token, Interest::READABLE | Interest::WRITABLE)?;
        let inbox = BytesMut::zeroed(FIRST_INBOX_BYTES);
        Ok(Self { stream, readable: false, writable: true, peer_closed: false, inbox, filled: 0 })
    }

    /// Makes room for replies of `bytes`, and touches it, before any reply has to wait for that.
    pub fn with_inbox_of(mut self, bytes: usize) -> Self {
        self.inbox.resize(bytes, u8::MAX);
        self
    }

    pub fn note(&mut self, event: &Event) {
        self.peer_closed |= event.is_read_closed() || event.is_error();
        self.readable |= event.is_readable() || self.peer_closed;
        self.writable |= event.is_writable();
    }

    /// Writes what fits of `bytes`, and says how much that was.
    pub fn send(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.writable && self.stream.is_encrypted() {
            return self.send_encrypted(bytes);
        } else if !self.writable || bytes.is_empty() {
            return Ok(0);
        }
        let sent = match self.stream.write(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            result => result?,
        };
        self.writable = sent == bytes.len();
        Ok(sent)
    }

    fn send_encrypted(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut sent = 0;
        let mut write_all = || {
            while sent < bytes.len() {
                sent += self.stream.write(&bytes[sent..])?;
            }
            self.stream.flush()
        };
        match write_all() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.writable = false,
            outcome => outcome?,
        }
        Ok(sent)
    }

    /// Reads what has arrived, and hands each whole frame, without its size, to `on_frame`.
    pub fn receive<E: From<io::Error>>(
        &mut self,
        mut on_frame: impl FnMut(Bytes) -> Result<(), E>,
    ) -> Result<(), E> {
        while self.readable {
            let space = &mut self.inbox[self.filled..];
            let read = match self.stream.read(space) {
                Ok(0) => Err(io::Error::other("the broker closed the connection"))?,
                Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
                result => result?,
            };
            // A short read emptied the socket, but an end of stream raises no second event.
            self.readable = read == space.len()
                || (read > 0 && (self.peer_closed || self.stream.is_encrypted()));
            self.filled += read;
            self.deliver(&mut on_frame)?;
        }
        Ok(())
    }

    fn deliver<E: From<io::Error>>(
        &mut self,
        on_frame: &mut impl FnMut(Bytes) -> Result<(), E>,
    ) -> Result<(), E> {
        let inbox = std::mem::take(&mut self.inbox).freeze();
        let mut start = 0;
        let mut needed = 0;
        while let Some(size) = inbox[start..self.filled].first_chunk() {
            needed = SIZE_PREFIX + u32::from_be_bytes(*size) as usize;
            if needed > MAX_REPLY_BYTES {
                Err(io::Error::other(format!("a reply claims to be {needed} bytes long")))?;
            }
            if start + needed > self.filled {
                break;
            }
            on_frame(inbox.slice(start + SIZE_PREFIX..start + needed))?;
            start += needed;
        }
        self.inbox = inbox.into();
        if start > 0 {
            self.inbox.copy_within(start..self.filled, 0);
            self.filled -= start;
        }
        if needed >= self.inbox.len() {
            self.inbox.resize(needed + needed / 4, 0);
        }
        Ok(())
    }
}
