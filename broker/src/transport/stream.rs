//! A connection's bytes, encrypted or not.

use std::{io, net::SocketAddr};

use bytes::{Bytes, BytesMut};

use crate::platform::{File, Io, Socket};

/// It takes one receive and one send at a time, and may move to another core while it has neither.
/// After one of them has failed or was dropped, it is only good for closing.
pub(crate) struct Stream {
    socket: Socket,
}

impl Stream {
    pub(crate) fn plain(socket: Socket) -> Self {
        Self { socket }
    }

    /// For ending the connection from elsewhere. Bytes must go through the stream.
    pub(crate) fn socket(&self) -> &Socket {
        &self.socket
    }

    pub(crate) fn peer_addr(&self) -> SocketAddr {
        self.socket.peer_addr()
    }

    pub(crate) fn shutdown(&self) {
        self.socket.shutdown();
    }

    /// Appends to `buffer`, which grows if a TLS record needs it to. A count of 0 means closed.
    pub(crate) async fn recv(&self, io: &Io, buffer: BytesMut) -> (io::Result<usize>, BytesMut) {
        io.recv(&self.socket, buffer).await
    }

    /// Sends all of `pieces` and leaves it empty. With `more`, some may wait for the next send.
    pub(crate) async fn send(
        &self,
        io: &Io,
        pieces: &mut Vec<Bytes>,
        more: bool,
    ) -> io::Result<()> {
        io.send(&self.socket, pieces, more).await
    }

    pub(crate) async fn send_file(
        &self,
        io: &Io,
        file: &File,
        position: u64,
        len: usize,
    ) -> io::Result<()> {
        io.send_file(&self.socket, file, position, len).await
    }
}
