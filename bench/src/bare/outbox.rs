//! A connection's unsent replies: bytes, with parts of files between them.

use std::collections::VecDeque;
use std::io;

use mio::net::TcpStream;
use rustix::io::Errno;
use rustix::net::{SendFlags, send, sockopt::set_tcp_cork};

use super::store::Extent;

#[derive(Default)]
pub struct Outbox {
    bytes: Vec<u8>,
    sent: usize,
    /// Each goes before the byte with this index.
    extents: VecDeque<(usize, Extent)>,
}

impl Outbox {
    /// For appending to.
    pub fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    pub fn push_extent(&mut self, extent: Extent) {
        self.extents.push_back((self.bytes.len(), extent));
    }

    /// Sends as much as the socket takes.
    pub fn send(&mut self, socket: &TcpStream) -> io::Result<()> {
        // Without the cork, each piece would be a packet and a wake-up of its own.
        let has_pieces = !self.extents.is_empty();
        if has_pieces {
            set_tcp_cork(socket, true)?;
        }
        match self.send_pieces(socket) {
            Ok(()) | Err(Errno::AGAIN) => {}
            Err(error) => return Err(error.into()),
        }
        if has_pieces {
            set_tcp_cork(socket, false)?;
        }
        Ok(())
    }

    fn send_pieces(&mut self, socket: &TcpStream) -> Result<(), Errno> {
        loop {
            let until = self.extents.front().map_or(self.bytes.len(), |&(at, _)| at);
            while self.sent < until {
                self.sent += send(socket, &self.bytes[self.sent..until], SendFlags::NOSIGNAL)?;
            }
            let Some((_, Extent { file, range })) = self.extents.front_mut() else { break };
            while !range.is_empty() {
                let len = (range.end - range.start) as usize;
                if rustix::fs::sendfile(socket, &**file, Some(&mut range.start), len)? == 0 {
                    return Err(Errno::NODATA);
                }
            }
            self.extents.pop_front();
        }
        self.bytes.clear();
        self.sent = 0;
        Ok(())
    }
}
