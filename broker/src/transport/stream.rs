//! A connection's bytes, encrypted or not.

use std::{io, net::SocketAddr};

use bytes::{Bytes, BytesMut};

use super::tls::{MAX_CONTENT_BYTES, MAX_RECORD_BYTES, Session};
use crate::{
    platform::{File, Io, Socket},
    security::sasl::Lease,
};

/// It takes one receive and one send at a time, and may move to another core while it has neither.
/// After one of them has failed or was dropped, it is only good for closing.
pub(crate) struct Stream {
    socket: Socket,
    /// Its futures are boxed, so that those of plain connections stay small.
    tls: Option<Box<Session>>,
    /// Set if this node has logged in on it for a limited time.
    pub(crate) lease: Option<Lease>,
}

impl Stream {
    pub(crate) fn plain(socket: Socket) -> Self {
        Self { socket, tls: None, lease: None }
    }

    pub(super) fn encrypted(socket: Socket, session: Box<Session>) -> Self {
        Self { socket, tls: Some(session), lease: None }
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

    /// Shuts down, after telling a TLS peer that this is meant.
    pub(crate) async fn close(&self, io: &Io) {
        if let Some(tls) = &self.tls {
            Box::pin(tls.say_goodbye(io, &self.socket)).await;
        }
        self.shutdown();
    }

    /// The room behind `len` bytes that lets a buffer take their last record without growing.
    pub(crate) fn overhang(&self, len: usize) -> usize {
        if self.tls.is_some() && len > MAX_CONTENT_BYTES { MAX_RECORD_BYTES } else { 0 }
    }

    /// Whether bytes are waiting for a send without `more`, even one of no pieces.
    pub(crate) fn has_unsent(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.has_unsent())
    }

    /// Appends to `buffer`, which grows if a TLS record needs it to. A count of 0 means closed.
    pub(crate) async fn recv(&self, io: &Io, buffer: BytesMut) -> (io::Result<usize>, BytesMut) {
        match &self.tls {
            None => io.recv(&self.socket, buffer).await,
            Some(tls) => Box::pin(tls.recv(io, &self.socket, buffer)).await,
        }
    }

    /// Sends all of `pieces` and leaves it empty. With `more`, some may wait for the next send.
    pub(crate) async fn send(
        &self,
        io: &Io,
        pieces: &mut Vec<Bytes>,
        more: bool,
    ) -> io::Result<()> {
        match &self.tls {
            None => io.send(&self.socket, pieces, more).await,
            Some(tls) => Box::pin(tls.send(io, &self.socket, pieces, more)).await,
        }
    }

    /// The end of the range may wait for the next send.
    pub(crate) async fn send_file(
        &self,
        io: &Io,
        file: &File,
        position: u64,
        len: usize,
    ) -> io::Result<()> {
        match &self.tls {
            None => io.send_file(&self.socket, file, position, len).await,
            Some(tls) => Box::pin(tls.send_file(io, &self.socket, file, position, len)).await,
        }
    }
}
