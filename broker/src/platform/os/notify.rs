//! systemd's readiness protocol.

use std::{
    env,
    ffi::OsStr,
    io,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
};

use super::OsCore;

impl OsCore {
    pub fn tell_service_manager(&self, state: &str) {
        if let Some(address) = env::var_os("NOTIFY_SOCKET")
            && let Err(error) = send(&address, state)
        {
            tracing::warn!("cannot send {state} to NOTIFY_SOCKET: {error}");
        }
    }
}

fn send(address: &OsStr, state: &str) -> io::Result<usize> {
    let address = match address.as_encoded_bytes().strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name),
        None => SocketAddr::from_pathname(address),
    };
    UnixDatagram::unbound()?.send_to_addr(state.as_bytes(), &address?)
}
