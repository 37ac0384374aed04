//! Socket operations on a simulated core. As on the ring, each begins at the core's next visit.

use std::{
    future::poll_fn,
    io::{self, ErrorKind},
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex},
};

use bytes::{Bytes, BytesMut};

use super::{
    DiskFault, OpenFile, SimCore, lock,
    network::{Address, Chunk, EndId, Network},
};

const MIN_BUFFER_BYTES: usize = 1024;

pub(in crate::platform) struct OpenListener {
    pub local_addr: SocketAddr,
    network: Arc<Mutex<Network>>,
    address: Address,
    id: u64,
}

impl Drop for OpenListener {
    fn drop(&mut self) {
        lock(&self.network).stop_listening(self.address, self.id);
    }
}

pub(in crate::platform) struct OpenSocket {
    pub local_addr: SocketAddr,
    pub peer_addr: SocketAddr,
    network: Arc<Mutex<Network>>,
    end: EndId,
}

impl OpenSocket {
    fn new(network: &Arc<Mutex<Network>>, end: EndId) -> Arc<Self> {
        let ends = &lock(network).ends;
        let [local_addr, peer_addr] = [ends[&end].local, ends[&end].peer].map(socket_addr);
        Arc::new(Self { local_addr, peer_addr, network: network.clone(), end })
    }

    pub fn shutdown(&self) {
        lock(&self.network).shutdown(self.end);
    }

    pub fn set_buffer_sizes(&self, send: Option<usize>, recv: Option<usize>) -> io::Result<()> {
        if let Some(end) = lock(&self.network).ends.get_mut(&self.end) {
            end.send_buffer_bytes = send.unwrap_or(end.send_buffer_bytes).max(MIN_BUFFER_BYTES);
            end.recv_buffer_bytes = recv.unwrap_or(end.recv_buffer_bytes).max(MIN_BUFFER_BYTES);
        }
        Ok(())
    }
}

impl Drop for OpenSocket {
    fn drop(&mut self) {
        lock(&self.network).close(self.end);
    }
}

fn ip_of(host: usize) -> IpAddr {
    Ipv4Addr::from_bits(0x0a00_0001 + host as u32).into()
}

fn socket_addr((host, port): Address) -> SocketAddr {
    SocketAddr::new(ip_of(host), port)
}

impl SimCore {
    /// A host has one interface, which its name, its address and every local name stand for.
    fn resolve(&self, name: &str) -> io::Result<usize> {
        let ip = name.parse::<IpAddr>().ok();
        let is_local = ip.is_some_and(|ip| ip.is_loopback() || ip.is_unspecified());
        if is_local || name.is_empty() || name == "localhost" {
            return Ok(self.machine.index);
        }
        let machines = self.world.machines.borrow();
        let found =
            machines.iter().position(|host| host.name == name || ip == Some(ip_of(host.index)));
        found.ok_or_else(|| io::Error::new(ErrorKind::NotFound, format!("{name} has no address")))
    }

    pub async fn listen(&self, host: &str, port: u16) -> io::Result<Arc<OpenListener>> {
        if self.resolve(host)? != self.machine.index {
            return Err(ErrorKind::AddrNotAvailable.into());
        }
        let network = self.world.network.clone();
        let (address, id) = lock(&network).listen((self.machine.index, port))?;
        Ok(Arc::new(OpenListener { local_addr: socket_addr(address), network, address, id }))
    }

    pub async fn accept(&self, listener: &Arc<OpenListener>) -> io::Result<Arc<OpenSocket>> {
        let network = &listener.network;
        let end = poll_fn(|cx| lock(network).poll_accept(listener.address, cx.waker())).await?;
        Ok(OpenSocket::new(network, end))
    }

    /// It waits for as long as the host is off or the link is blocked.
    pub async fn connect(&self, host: &str, port: u16) -> io::Result<Arc<OpenSocket>> {
        self.scheduler.visited.notified().await;
        let (network, peer) = (&self.world.network, (self.resolve(host)?, port));
        let end = lock(network).connect(self.machine.index, peer);
        let socket = OpenSocket::new(network, end);
        poll_fn(|cx| lock(network).poll_connected(end, cx.waker())).await?;
        Ok(socket)
    }

    pub async fn recv(
        &self,
        socket: &Arc<OpenSocket>,
        mut buffer: BytesMut,
    ) -> (io::Result<usize>, BytesMut) {
        self.scheduler.visited.notified().await;
        let count =
            poll_fn(|cx| lock(&socket.network).poll_recv(socket.end, &mut buffer, cx.waker()));
        (count.await, buffer)
    }

    pub async fn send(
        &self,
        socket: &Arc<OpenSocket>,
        pieces: &mut Vec<Bytes>,
        _more: bool,
    ) -> io::Result<()> {
        let mut rest = Bytes::from(std::mem::take(pieces).concat());
        self.scheduler.visited.notified().await;
        while !rest.is_empty() {
            let mut fill = |room: usize| Chunk::Bytes(rest.split_to(room.min(rest.len())));
            poll_fn(|cx| lock(&socket.network).poll_send(socket.end, cx.waker(), &mut fill))
                .await?;
        }
        Ok(())
    }

    pub async fn send_file(
        &self,
        socket: &Arc<OpenSocket>,
        file: &Arc<OpenFile>,
        mut position: u64,
        mut left: usize,
    ) -> io::Result<()> {
        while left > 0 {
            self.disk_delay().await;
            self.machine.disk.check(&[DiskFault::Read], &file.path)?;
            let in_file = lock(&file.inode).read(position, left).len();
            if in_file == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            let mut len = 0;
            let mut fill = |room: usize| {
                len = room.min(in_file);
                Chunk::File { inode: file.inode.clone(), position, len }
            };
            poll_fn(|cx| lock(&socket.network).poll_send(socket.end, cx.waker(), &mut fill))
                .await?;
            (position, left) = (position + len as u64, left - len);
        }
        Ok(())
    }
}
