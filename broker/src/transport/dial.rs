//! The start of every connection that a node makes to another.

use std::{io, sync::atomic::Ordering::Relaxed};

use super::{Stream, Transport};
use crate::platform::{Io, Socket};

const WARN_AT_MOST_EVERY_MS: u64 = 10_000;

/// Which of the other node's listeners is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Plane {
    Brokers,
    Controllers,
}

impl Transport {
    /// Protects the connection by this node's own settings for that listener. The caller sets the
    /// deadline.
    pub(crate) async fn dial(
        &self,
        io: &Io,
        plane: Plane,
        host: &str,
        port: u16,
    ) -> io::Result<Stream> {
        let listener = match plane {
            Plane::Brokers => self.config.inter_broker_listener(),
            Plane::Controllers => self.config.controller_listener_name(),
        };
        let socket = io.connect(host, port).await?;
        let mut stream = self.encrypt_dialled(io, listener, host, socket).await?;
        self.logins.log_in(io, listener, &mut stream).await?;
        Ok(stream)
    }

    async fn encrypt_dialled(
        &self,
        io: &Io,
        listener: &str,
        host: &str,
        socket: Socket,
    ) -> io::Result<Stream> {
        let Some(tls) = self.certificates.of(listener) else { return Ok(Stream::plain(socket)) };
        let session = Box::pin(tls.connect(io, &socket, host)).await.inspect_err(|error| {
            if error.kind() == io::ErrorKind::InvalidData && self.is_warning_due(io) {
                let port = socket.peer_addr().port();
                tracing::warn!("the TLS handshake with {listener}://{host}:{port} failed: {error}");
            }
        })?;
        Ok(Stream::encrypted(socket, session))
    }

    /// Callers try again at once, and would repeat it many times a second.
    fn is_warning_due(&self, io: &Io) -> bool {
        let now = io.wall_ms();
        let is_due = |last: i64| (now.abs_diff(last) >= WARN_AT_MOST_EVERY_MS).then_some(now);
        self.warned_at_ms.fetch_update(Relaxed, Relaxed, is_due).is_ok()
    }
}
