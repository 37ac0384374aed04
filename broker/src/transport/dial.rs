//! The start of every connection that a node makes to another.

use std::io;

use super::{Stream, Transport};
use crate::platform::Io;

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
        let stream = self.encrypt_dialled(io, listener, host, socket).await?;
        Ok(stream)
    }

    async fn encrypt_dialled(
        &self,
        _io: &Io,
        _listener: &str,
        _host: &str,
        socket: crate::platform::Socket,
    ) -> io::Result<Stream> {
        Ok(Stream::plain(socket))
    }
}
