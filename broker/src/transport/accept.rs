//! The start of every connection that a listener takes.

use std::{io, sync::Arc};

use super::{Stream, Transport};
use crate::{
    metrics::events,
    platform::{Io, Socket},
    security::{Audit, Peer, Quoted},
};

impl Transport {
    /// On a SASL listener, the peer has yet to log in.
    pub(crate) async fn accept(
        &self,
        io: &Io,
        audit: &Audit,
        listener: Arc<str>,
        socket: Socket,
    ) -> io::Result<(Stream, Peer)> {
        let peer = Peer::anonymous(listener, socket.peer_addr());
        let Some(tls) = self.certificates.of(&peer.listener) else {
            return Ok((Stream::plain(socket), peer));
        };
        match Box::pin(tls.accept(io, &socket)).await {
            Ok((session, principal)) => {
                events::TLS_HANDSHAKES.add(1);
                Ok((Stream::encrypted(socket, session), Peer { principal, ..peer }))
            }
            // Health checks connect and leave, which is not worth a line.
            Err(error) if error.kind() != io::ErrorKind::InvalidData => Err(error),
            Err(error) => {
                events::TLS_HANDSHAKES_FAILED.add(1);
                let (Peer { listener, address, .. }, reason) = (peer, error.to_string());
                let reason = Quoted(&reason);
                audit.note(format_args!(
                    "failed TLS handshake from {} on {listener}: {reason}",
                    address.ip()
                ));
                Err(error)
            }
        }
    }
}
