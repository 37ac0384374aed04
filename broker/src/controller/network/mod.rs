//! The tasks that make and take connections on the controller listener.
//!
//! Every node keeps a connection to every controller that it knows of. So a new leader can reach
//! everyone at once, and a process that dies is missed by all.

mod accept;
mod caller;
mod guests;
mod link;
mod wire;

use std::{
    cell::{Cell, RefCell},
    io,
    net::SocketAddr,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use corelane_protocol::{RequestHeader, Uuid};
use corelane_quorum::{
    peer::{Frame, Hello},
    scram::ScramUsers,
    seal, unseal,
};
use futures_lite::future;

pub(super) use self::link::{Link, LinkId};
use self::wire::{MAX_STRANGERS_FRAME_BYTES, PEER_API, Reader};
use super::Event;
use crate::{
    config::Address,
    platform::{
        Io, ReplyTo, Sender,
        sync::{Permit, Semaphore},
    },
    security::{Authorizer, Peer},
    transport::{Plane, Stream, Transport},
};

const HELLO_VERSION: i16 = 1;
const MAX_UNREAD_BYTES: usize = 16 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// Both ends log each refusal.
const RETRY_OTHER_RELEASE: Duration = Duration::from_secs(5);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) enum NetworkEvent {
    Opened {
        peer: Hello,
        link: Link,
        was_dialled: bool,
    },
    Received {
        from: Uuid,
        link: LinkId,
        frame: Box<Frame>,
        _room: Permit,
    },
    Closed {
        from: Uuid,
        link: LinkId,
    },
    /// A configured address has answered, with this incarnation.
    Reached {
        address: Address,
        peer: Uuid,
    },
    /// Nothing listens where this incarnation did, or another one does.
    Dead(Hello),
    /// Nothing listens where the broker with this incarnation takes clients.
    Refused(Uuid),
}

/// Ends its task when dropped.
pub(super) struct Task {
    _keep_alive: ReplyTo<()>,
}

pub(super) struct Network {
    pub io: Io,
    pub me: Hello,
    /// Those of the newest image, or those that the node was formatted with.
    pub users: RefCell<ScramUsers>,
    transport: Arc<Transport>,
    session_timeout: Duration,
    events: Sender<Event>,
    unread: Semaphore,
    links_opened: Cell<u64>,
    authorizer: Rc<Authorizer>,
}

impl Network {
    pub fn new(
        io: Io,
        transport: Arc<Transport>,
        me: Hello,
        session_timeout: Duration,
        events: Sender<Event>,
        authorizer: Rc<Authorizer>,
    ) -> Rc<Self> {
        let (unread, links_opened) = (Semaphore::new(MAX_UNREAD_BYTES), Cell::new(0));
        Rc::new(Self {
            io,
            me,
            users: RefCell::default(),
            transport,
            session_timeout,
            events,
            unread,
            links_opened,
            authorizer,
        })
    }

    /// Keeps a link to whichever controller is at `address`.
    pub fn dial(self: &Rc<Self>, address: Address) -> Task {
        let network = self.clone();
        self.spawn(async move { network.keep_dialling(&address).await })
    }

    /// Finds out whether a broker is gone. A killed process holds its port a moment longer than
    /// its connections, so one success proves nothing.
    pub fn probe(self: &Rc<Self>, broker: Uuid, address: Address) -> Task {
        let network = self.clone();
        self.spawn(async move {
            let mut pause = FIRST_PAUSE;
            while pause < 2 * LONGEST_PAUSE {
                let connecting = network.io.connect(&address.host, address.port);
                if network
                    .within(CONNECT_TIMEOUT, connecting)
                    .await
                    .is_err_and(|it| is_refusal(&it))
                {
                    return network.report(NetworkEvent::Refused(broker));
                }
                network.io.sleep(pause).await;
                pause *= 2;
            }
        })
    }

    fn spawn(&self, work: impl Future<Output = ()> + 'static) -> Task {
        let (keep_alive, dropped) = self.io.reply();
        self.io.spawn(future::or(async { dropped.await.unwrap_or_default() }, work));
        Task { _keep_alive: keep_alive }
    }

    fn report(&self, event: NetworkEvent) {
        self.events.send(Event::Network(event));
    }

    async fn keep_dialling(self: &Rc<Self>, address: &Address) {
        let (mut last_peer, mut pause) = (None::<Hello>, FIRST_PAUSE);
        loop {
            match self.greet(address).await {
                Ok((stream, reader, peer)) => {
                    let former = last_peer.replace(peer.clone());
                    if let Some(former) = former.filter(|it| it.incarnation != peer.incarnation) {
                        self.report(NetworkEvent::Dead(former));
                    }
                    let (incarnation, opened_at) = (peer.incarnation, self.io.now());
                    self.report(NetworkEvent::Reached {
                        address: address.clone(),
                        peer: incarnation,
                    });
                    if incarnation == self.me.incarnation {
                        return;
                    }
                    let is_understood = self.me.levels.newest_shared_with(peer.levels).is_ok();
                    // A task of its own, so that its end is reported even if this one is dropped.
                    let (network, (end, ended)) = (self.clone(), self.io.reply::<()>());
                    self.io.spawn(async move {
                        if let Err(error) = link::run(&network, &stream, reader, peer, None).await {
                            log_failure(stream.peer_addr(), &error);
                        }
                        drop(end);
                    });
                    ended.await;
                    if !is_understood {
                        self.io.sleep(RETRY_OTHER_RELEASE).await;
                    } else if self.io.now() > opened_at + pause {
                        pause = FIRST_PAUSE;
                        continue;
                    }
                }
                Err(error) if is_refusal(&error) => {
                    last_peer.take().into_iter().for_each(|it| self.report(NetworkEvent::Dead(it)));
                }
                Err(error) => tracing::debug!("cannot reach the controller at {address}: {error}"),
            }
            self.io.sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn greet(&self, address: &Address) -> io::Result<(Rc<Stream>, Reader, Hello)> {
        let dialling =
            self.transport.dial(&self.io, Plane::Controllers, &address.host, address.port);
        let stream = Rc::new(self.within(CONNECT_TIMEOUT, dialling).await?);
        let mut reader = Reader::new(&self.io, &stream);
        self.send_hello(&stream).await?;
        let answer = reader.next(MAX_STRANGERS_FRAME_BYTES);
        let (header, body) = self.within(self.session_timeout, answer).await?;
        Ok((stream, reader, read_hello(&header, &body)?))
    }

    async fn send_hello(&self, stream: &Stream) -> io::Result<()> {
        stream.send(&self.io, &mut vec![wire::encode(HELLO_VERSION, &seal(&self.me))], false).await
    }

    fn check_node(&self, caller: &Peer) -> io::Result<()> {
        let is_node = self.authorizer.access(caller, PEER_API).is_node();
        if is_node { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
    }

    async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = io::Result<T>>,
    ) -> io::Result<T> {
        let outcome = self.io.timeout_at(self.io.now() + limit, work).await;
        outcome.unwrap_or_else(|| Err(io::ErrorKind::TimedOut.into()))
    }
}

fn read_hello(header: &RequestHeader, body: &Bytes) -> io::Result<Hello> {
    if (header.api_key, header.api_version) != (PEER_API, HELLO_VERSION) {
        return Err(wire::invalid("it does not greet as a Corelane node does"));
    }
    let hello: Hello = unseal(body).map_err(wire::invalid)?;
    if hello.id.node.0 < 0 {
        return Err(wire::invalid("its greeting has an invalid node id"));
    }
    Ok(hello)
}

fn is_refusal(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::ConnectionRefused
}

fn log_failure(address: SocketAddr, error: &io::Error) {
    if error.kind() == io::ErrorKind::InvalidData {
        tracing::warn!("closing the controller connection with {address}: {error}");
    }
}
