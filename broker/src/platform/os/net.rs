//! TCP on the real engines. Every socket is non-blocking.

use std::{
    io::{self, ErrorKind},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, ToSocketAddrs},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI32},
    },
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use socket2::{Domain, SockAddr, Socket, Type};

use super::{Driver, Interest, OsCore, gather::Gather};
use crate::platform::Sleep;

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 4096;
/// A burst of clients is taken in a few turns, however busy the core is.
const ACCEPTS_PER_TURN: usize = 64;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub(in crate::platform) struct OpenSocket {
    pub(super) fd: Socket,
    pub local_addr: SocketAddr,
    pub peer_addr: SocketAddr,
    /// Whether the ring's last receive left nothing behind.
    pub(super) drained: AtomicBool,
    /// The epoll instance of the core that used this socket last.
    pub(super) last_epoll: AtomicI32,
}

/// Shows an IPv4 address as such, even on a dual-stack socket.
fn plain(address: Option<SockAddr>) -> SocketAddr {
    match address.and_then(|address| address.as_socket()) {
        Some(address) => SocketAddr::new(address.ip().to_canonical(), address.port()),
        None => (Ipv4Addr::UNSPECIFIED, 0).into(),
    }
}

impl OpenSocket {
    pub(super) fn new(fd: Socket) -> Arc<Self> {
        Self::with_peer(fd, None)
    }

    fn with_peer(fd: Socket, peer: Option<SockAddr>) -> Arc<Self> {
        Arc::new(Self {
            local_addr: plain(fd.local_addr().ok()),
            peer_addr: plain(peer),
            fd,
            drained: AtomicBool::new(false),
            last_epoll: AtomicI32::new(-1),
        })
    }

    pub fn shutdown(&self) {
        // It fails only if the connection has ended already.
        _ = self.fd.shutdown(Shutdown::Both);
    }

    pub fn set_buffer_sizes(&self, send: Option<usize>, recv: Option<usize>) -> io::Result<()> {
        send.map_or(Ok(()), |bytes| self.fd.set_send_buffer_size(bytes))?;
        recv.map_or(Ok(()), |bytes| self.fd.set_recv_buffer_size(bytes))
    }
}

fn tcp_socket(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?; // accepted sockets inherit it from their listener
    Ok(socket)
}

fn listen_on(address: SocketAddr) -> io::Result<Arc<OpenSocket>> {
    let socket = tcp_socket(address)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(OpenSocket::new(socket))
}

impl OsCore {
    /// At least one address, IPv4 first as in Java.
    async fn resolve(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        let host = host.trim_start_matches('[').trim_end_matches(']');
        if let Ok(ip) = host.parse::<IpAddr>() {
            return Ok(vec![(ip, port).into()]);
        }
        let name = (host.to_owned(), port);
        let mut addresses =
            self.off_core(move || name.to_socket_addrs().map(Vec::from_iter)).await?;
        addresses.sort_by_key(SocketAddr::is_ipv6);
        if addresses.is_empty() {
            return Err(io::Error::new(ErrorKind::NotFound, format!("{host} has no address")));
        }
        Ok(addresses)
    }

    pub async fn listen(&self, host: &str, port: u16) -> io::Result<Arc<OpenSocket>> {
        if !host.is_empty() {
            return listen_on(self.resolve(host, port).await?[0]);
        }
        match listen_on((Ipv6Addr::UNSPECIFIED, port).into()) {
            Err(error) if error.kind() != ErrorKind::AddrInUse => {
                listen_on((Ipv4Addr::UNSPECIFIED, port).into())
            }
            listening => listening,
        }
    }

    /// Takes connections straight from the kernel's backlog, which is thus the only queue.
    pub async fn accept(&self, listener: &Arc<OpenSocket>) -> io::Result<Arc<OpenSocket>> {
        let mut warned = false;
        loop {
            if self.accepted_this_turn.replace(self.accepted_this_turn.get() + 1)
                >= ACCEPTS_PER_TURN
            {
                self.scheduler.visited.notified().await;
            }
            let error = match listener.fd.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC) {
                Ok((socket, peer)) => return Ok(OpenSocket::with_peer(socket, Some(peer))),
                Err(error) => error,
            };
            match error.raw_os_error().unwrap_or_default() {
                libc::EAGAIN => self.until_ready(listener, Interest::Read).await?,
                libc::EMFILE | libc::ENFILE | libc::ENOBUFS | libc::ENOMEM => {
                    if !std::mem::replace(&mut warned, true) {
                        tracing::warn!(
                            "new connections must wait: {error}; raise the limit on open files"
                        );
                    }
                    Sleep::new(&self.scheduler, self.now() + ACCEPT_RETRY).await;
                }
                libc::EBADF | libc::EINVAL | libc::ENOTSOCK | libc::EPERM => return Err(error),
                // Linux reports here what went wrong with the one connection that was waiting.
                _ => {}
            }
        }
    }

    pub async fn connect(&self, host: &str, port: u16) -> io::Result<Arc<OpenSocket>> {
        let mut outcome = Err(ErrorKind::NotFound.into());
        for address in self.resolve(host, port).await? {
            outcome = self.connect_to(address).await;
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    async fn connect_to(&self, address: SocketAddr) -> io::Result<Arc<OpenSocket>> {
        let socket = tcp_socket(address)?;
        if let Err(error) = socket.connect(&address.into())
            && error.raw_os_error() != Some(libc::EINPROGRESS)
        {
            return Err(error);
        }
        let socket = OpenSocket::with_peer(socket, Some(address.into()));
        loop {
            self.until_ready(&socket, Interest::Write).await?;
            if let Some(error) = socket.fd.take_error()? {
                return Err(error);
            }
            if socket.fd.peer_addr().is_ok() {
                return Ok(socket);
            }
        }
    }

    /// Call it only right after an attempt that would have blocked.
    pub(super) async fn until_ready(
        &self,
        socket: &Arc<OpenSocket>,
        interest: Interest,
    ) -> io::Result<()> {
        match &self.driver {
            Driver::Ring(ring) => ring.until_ready(socket, interest).await,
            Driver::Epoll(epoll) => epoll.until_ready(socket, interest).await,
        }
    }

    pub async fn recv(
        &self,
        socket: &Arc<OpenSocket>,
        mut buffer: BytesMut,
    ) -> (io::Result<usize>, BytesMut) {
        match &self.driver {
            Driver::Ring(ring) => ring.recv(socket, buffer).await,
            Driver::Epoll(epoll) => {
                self.yield_if_turn_is_over().await;
                (epoll.recv(socket, &mut buffer).await, buffer)
            }
        }
    }

    pub async fn send(
        &self,
        socket: &Arc<OpenSocket>,
        pieces: &mut Vec<Bytes>,
        more: bool,
    ) -> io::Result<()> {
        let gather = Gather::new(std::mem::take(pieces));
        let sent = match &self.driver {
            Driver::Ring(ring) => ring.send(socket, gather, more).await?,
            Driver::Epoll(epoll) => {
                let sent = epoll.send(socket, gather, more).await?;
                self.yield_if_turn_is_over().await;
                sent
            }
        };
        *pieces = sent.into_empty();
        Ok(())
    }
}
