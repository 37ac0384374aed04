//! The wires and every host's TCP stack: ordered streams, bounded buffers, and links that fail.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    io::{self, ErrorKind},
    task::{Poll, Waker},
    time::Duration,
};

use bytes::{Buf, Bytes, BytesMut};

use super::{inode::SharedInode, latency, lock, mix};
use crate::platform::{Instant, sync::remember};

const WIRE_LATENCY_US: u64 = 30;
const DEFAULT_BUFFER_BYTES: usize = 128 * 1024;
const FIRST_FREE_PORT: u16 = 32_768;

/// A host's index, and a port.
pub(super) type Address = (usize, u16);
/// The two ends of a connection differ in their last bit.
pub(super) type EndId = u64;

pub(super) enum Chunk {
    Bytes(Bytes),
    /// Read only when the peer receives it, as the pages that `sendfile` lends are.
    File {
        inode: SharedInode,
        position: u64,
        len: usize,
    },
}

impl Chunk {
    fn len(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::File { len, .. } => *len,
        }
    }

    fn move_into(&mut self, buffer: &mut BytesMut, count: usize) {
        match self {
            Self::Bytes(bytes) => {
                buffer.extend_from_slice(&bytes[..count]);
                bytes.advance(count);
            }
            Self::File { inode, position, len } => {
                let end = buffer.len() + count;
                buffer.extend_from_slice(lock(inode).read(*position, count));
                buffer.resize(end, 0); // what was cut off meanwhile reads as zeroes
                (*position, *len) = (*position + count as u64, *len - count);
            }
        }
    }
}

enum Payload {
    Connect,
    Accepted,
    Data(Chunk),
    Close,
    Reset,
}

struct Packet {
    from: Address,
    to: Address,
    end: EndId,
    payload: Payload,
}

#[derive(Default)]
pub(super) struct Link {
    pub delay: Duration,
    pub blocked: bool,
}

/// One end of a connection.
#[derive(Default)]
pub(super) struct End {
    pub local: Address,
    pub peer: Address,
    pub send_buffer_bytes: usize,
    pub recv_buffer_bytes: usize,
    connected: bool,
    shut_down: bool,
    peer_closed: bool,
    reset: bool,
    received: VecDeque<Chunk>,
    /// Sent from here and not yet read by the peer.
    unread_bytes: usize,
    /// Keeps the stream in order.
    last_arrival: Instant,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

impl End {
    fn new(local: Address, peer: Address) -> Self {
        let (send_buffer_bytes, recv_buffer_bytes) = (DEFAULT_BUFFER_BYTES, DEFAULT_BUFFER_BYTES);
        Self { local, peer, send_buffer_bytes, recv_buffer_bytes, ..Self::default() }
    }

    fn wake(&mut self) {
        self.reader.take().into_iter().chain(self.writer.take()).for_each(Waker::wake);
    }
}

struct Listening {
    id: u64,
    backlog: VecDeque<EndId>,
    acceptors: Vec<Waker>,
}

pub(super) struct Network {
    pub trace: u64,
    pub ends: BTreeMap<EndId, End>,
    pub connects_by_port: BTreeMap<u16, usize>,
    now: Instant,
    rng: fastrand::Rng,
    last_id: u64,
    listeners: BTreeMap<Address, Listening>,
    links: BTreeMap<(usize, usize), Link>,
    powered_off: BTreeSet<usize>,
    in_flight: BTreeMap<(Instant, u64), Packet>,
    /// Packets that met a blocked link or a host without power.
    held: BTreeMap<(Instant, u64), Packet>,
}

/// The wires.
impl Network {
    pub fn new(rng: fastrand::Rng, now: Instant) -> Self {
        Self {
            trace: 0,
            ends: BTreeMap::new(),
            connects_by_port: BTreeMap::new(),
            now,
            rng,
            last_id: 0,
            listeners: BTreeMap::new(),
            links: BTreeMap::new(),
            powered_off: BTreeSet::new(),
            in_flight: BTreeMap::new(),
            held: BTreeMap::new(),
        }
    }

    /// Even, so that it can name a connection's first end.
    fn new_id(&mut self) -> u64 {
        self.last_id += 2;
        self.last_id
    }

    fn launch(&mut self, packet: Packet, not_before: Instant) -> Instant {
        let link = self.links.get(&(packet.from.0, packet.to.0));
        let delay = link.map_or(Duration::ZERO, |link| link.delay);
        let arrival = not_before.max(self.now + delay + latency(&mut self.rng, WIRE_LATENCY_US));
        let order = self.new_id();
        self.in_flight.insert((arrival, order), packet);
        arrival
    }

    fn send_from(&mut self, id: EndId, payload: Payload) {
        let Some(end) = self.ends.get(&id) else { return };
        let packet = Packet { from: end.local, to: end.peer, end: id ^ 1, payload };
        let arrival = self.launch(packet, end.last_arrival);
        self.ends.entry(id).and_modify(|end| end.last_arrival = arrival);
    }

    pub fn next_arrival(&self) -> Option<Instant> {
        self.in_flight.first_key_value().map(|(key, _)| key.0)
    }

    pub fn advance_to(&mut self, now: Instant) {
        self.now = now;
        while self.next_arrival().is_some_and(|arrival| arrival <= now)
            && let Some((key, packet)) = self.in_flight.pop_first()
        {
            let (from, to) = (packet.from.0, packet.to.0);
            let is_blocked = self.links.get(&(from, to)).is_some_and(|link| link.blocked);
            if is_blocked || self.powered_off.contains(&from) || self.powered_off.contains(&to) {
                self.held.insert(key, packet);
            } else {
                let time = key.0.duration_since(Instant::ZERO).as_nanos() as u64;
                self.trace = mix(mix(self.trace, time), packet.end);
                self.deliver(packet);
            }
        }
    }

    fn deliver(&mut self, Packet { from, to, end: id, payload }: Packet) {
        if let (Payload::Connect, Some(listening)) = (&payload, self.listeners.get_mut(&to)) {
            listening.backlog.push_back(id);
            listening.acceptors.drain(..).for_each(Waker::wake);
            self.ends.insert(id, End { connected: true, ..End::new(to, from) });
            return self.send_from(id, Payload::Accepted);
        }
        match (self.ends.get_mut(&id), payload) {
            (None, Payload::Close | Payload::Reset) => {}
            (None, _) | (_, Payload::Connect) => {
                let reset = Packet { from: to, to: from, end: id ^ 1, payload: Payload::Reset };
                // It must not overtake what the closed end sent before.
                let earlier = self.in_flight.iter().rfind(|(_, packet)| packet.end == reset.end);
                self.launch(reset, earlier.map_or(self.now, |(key, _)| key.0));
            }
            (Some(end), Payload::Data(_)) if end.shut_down => self.send_from(id, Payload::Reset),
            (Some(end), payload) => {
                match payload {
                    Payload::Data(chunk) if !end.reset => end.received.push_back(chunk),
                    Payload::Accepted => end.connected = true,
                    Payload::Close if !end.reset => end.peer_closed = true,
                    _ => end.reset = true,
                }
                end.wake();
            }
        }
    }
}

/// Faults.
impl Network {
    pub fn change_link(&mut self, from: usize, to: usize, change: impl FnOnce(&mut Link)) {
        change(self.links.entry((from, to)).or_default());
        self.in_flight.append(&mut self.held);
    }

    pub fn reset_between(&mut self, one: usize, other: usize) {
        for end in self.ends.values_mut() {
            if [(one, other), (other, one)].contains(&(end.local.0, end.peer.0)) {
                end.reset = true;
                end.wake();
            }
        }
    }

    pub fn drop_sockets_of(&mut self, host: usize) {
        self.listeners.retain(|address, _| address.0 != host);
        // What has arrived elsewhere no longer depends on this host's files.
        let peers = self.ends.values_mut().filter(|end| end.peer.0 == host);
        for chunk in peers.flat_map(|end| &mut end.received) {
            let mut bytes = BytesMut::new();
            chunk.move_into(&mut bytes, chunk.len());
            *chunk = Chunk::Bytes(bytes.freeze());
        }
        let ends = self.ends.iter().filter(|(_, end)| end.local.0 == host);
        for id in ends.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.send_from(id, Payload::Reset);
            self.ends.remove(&id);
        }
    }

    /// What the host had sent but not delivered is lost, and turns into resets for when it is back.
    pub fn power_off(&mut self, host: usize) {
        self.powered_off.insert(host);
        let packets = self.in_flight.values_mut().chain(self.held.values_mut());
        packets
            .filter(|packet| packet.from.0 == host)
            .for_each(|lost| lost.payload = Payload::Reset);
    }

    pub fn power_on(&mut self, host: usize) {
        self.powered_off.remove(&host);
        self.in_flight.append(&mut self.held);
    }
}

/// What sockets do.
impl Network {
    /// Returns the address with its port chosen, and the listener's id.
    pub fn listen(&mut self, (host, port): Address) -> io::Result<(Address, u64)> {
        let mut ports = if port == 0 { FIRST_FREE_PORT..=u16::MAX } else { port..=port };
        let port = ports.find(|&port| !self.listeners.contains_key(&(host, port)));
        let (address, id) = ((host, port.ok_or(ErrorKind::AddrInUse)?), self.new_id());
        self.listeners.insert(address, Listening { id, backlog: [].into(), acceptors: vec![] });
        Ok((address, id))
    }

    pub fn stop_listening(&mut self, address: Address, id: u64) {
        if self.listeners.get(&address).is_some_and(|listening| listening.id == id)
            && let Some(listening) = self.listeners.remove(&address)
        {
            for id in listening.backlog {
                self.send_from(id, Payload::Reset);
                self.ends.remove(&id);
            }
        }
    }

    pub fn poll_accept(&mut self, address: Address, waker: &Waker) -> Poll<io::Result<EndId>> {
        let listening =
            self.listeners.get_mut(&address).ok_or(io::Error::from(ErrorKind::InvalidInput))?;
        if let Some(id) = listening.backlog.pop_front() {
            return Poll::Ready(Ok(id));
        }
        if !listening.acceptors.iter().any(|known| known.will_wake(waker)) {
            listening.acceptors.push(waker.clone());
        }
        Poll::Pending
    }

    pub fn connect(&mut self, host: usize, peer: Address) -> EndId {
        *self.connects_by_port.entry(peer.1).or_default() += 1;
        let id = self.new_id();
        let port = u16::MAX - (id / 2 % 16_384) as u16;
        self.ends.insert(id, End::new((host, port), peer));
        self.send_from(id, Payload::Connect);
        id
    }

    fn end(&mut self, id: EndId) -> io::Result<&mut End> {
        self.ends.get_mut(&id).ok_or_else(|| ErrorKind::NotConnected.into())
    }

    pub fn poll_connected(&mut self, id: EndId, waker: &Waker) -> Poll<io::Result<()>> {
        let end = self.end(id)?;
        match (end.connected, end.reset) {
            (true, _) => Poll::Ready(Ok(())),
            (false, true) => Poll::Ready(Err(ErrorKind::ConnectionRefused.into())),
            (false, false) => {
                remember(&mut end.writer, waker);
                Poll::Pending
            }
        }
    }

    pub fn poll_recv(
        &mut self,
        id: EndId,
        buffer: &mut BytesMut,
        waker: &Waker,
    ) -> Poll<io::Result<usize>> {
        let (is_short, chance) = (self.rng.u8(..8) == 0, self.rng.usize(..));
        let end = self.end(id)?;
        let Some(first) = end.received.front() else {
            if end.peer_closed || end.shut_down {
                return Poll::Ready(Ok(0));
            } else if end.reset {
                return Poll::Ready(Err(ErrorKind::ConnectionReset.into()));
            }
            remember(&mut end.reader, waker);
            return Poll::Pending;
        };
        let (start, spare) = (buffer.len(), buffer.capacity() - buffer.len());
        let full = start + if is_short { 1 + chance % spare.min(first.len()) } else { spare };
        while buffer.len() < full
            && let Some(chunk) = end.received.front_mut()
        {
            chunk.move_into(buffer, chunk.len().min(full - buffer.len()));
            end.received.pop_front_if(|chunk| chunk.len() == 0);
        }
        let count = buffer.len() - start;
        self.trace = mix(self.trace, corelane_protocol::crc32c(&buffer[start..]).into());
        if let Some(sender) = self.ends.get_mut(&(id ^ 1)) {
            sender.unread_bytes -= count;
            sender.writer.take().into_iter().for_each(Waker::wake);
        }
        Poll::Ready(Ok(count))
    }

    /// Sends the chunk that `fill` makes, given how many bytes there is room for.
    pub fn poll_send(
        &mut self,
        id: EndId,
        waker: &Waker,
        fill: impl FnOnce(usize) -> Chunk,
    ) -> Poll<io::Result<()>> {
        let peer_buffer_bytes = self.ends.get(&(id ^ 1)).map_or(0, |peer| peer.recv_buffer_bytes);
        let end = self.end(id)?;
        if end.reset || end.shut_down {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        let room = (end.send_buffer_bytes + peer_buffer_bytes).saturating_sub(end.unread_bytes);
        if room == 0 {
            remember(&mut end.writer, waker);
            return Poll::Pending;
        }
        let chunk = fill(room);
        end.unread_bytes += chunk.len();
        self.send_from(id, Payload::Data(chunk));
        Poll::Ready(Ok(()))
    }

    pub fn shutdown(&mut self, id: EndId) {
        if let Some(end) = self.ends.get_mut(&id)
            && !std::mem::replace(&mut end.shut_down, true)
        {
            end.wake();
            self.send_from(id, Payload::Close);
        }
    }

    /// As in TCP, closing with data unread resets the connection.
    pub fn close(&mut self, id: EndId) {
        let has_unread = self.ends.get(&id).is_some_and(|end| !end.received.is_empty());
        self.send_from(id, if has_unread { Payload::Reset } else { Payload::Close });
        self.ends.remove(&id);
    }
}
