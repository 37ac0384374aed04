//! The other end of a connection.

use std::{fmt, net::SocketAddr, sync::Arc};

/// A user, as ACLs and quotas name it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Principal(Arc<str>);

impl Principal {
    const TYPE: &str = "User:";

    pub(crate) fn user(name: &str) -> Self {
        Self(format!("{}{name}", Self::TYPE).into())
    }

    /// Whoever has neither logged in nor shown a certificate.
    pub(crate) fn anonymous() -> Self {
        Self::user("ANONYMOUS")
    }

    /// With its type, as in `User:ANONYMOUS`.
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn name(&self) -> &str {
        &self.0[Self::TYPE.len()..]
    }
}

/// Escaped, since the peer chose the name.
impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.escape_debug().fmt(f)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Peer {
    /// The name of the listener that it connected to.
    pub listener: Arc<str>,
    pub address: SocketAddr,
    pub principal: Principal,
}

impl Peer {
    pub(crate) fn anonymous(listener: Arc<str>, address: SocketAddr) -> Self {
        Self { listener, address, principal: Principal::anonymous() }
    }
}
