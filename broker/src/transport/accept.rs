//! The start of every connection that a listener takes.

use std::{io, sync::Arc};

use super::{Stream, Transport};
use crate::{
    platform::{Io, Socket},
    security::Peer,
};

impl Transport {
    /// On a SASL listener, the peer has yet to log in.
    pub(crate) async fn accept(
        &self,
        _io: &Io,
        listener: Arc<str>,
        socket: Socket,
    ) -> io::Result<(Stream, Peer)> {
        let peer = Peer::anonymous(listener, socket.peer_addr());
        Ok((Stream::plain(socket), peer))
    }
}
