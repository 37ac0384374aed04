//! One client connection: requests in, replies out in the same order.

mod affinity;
mod frames;
mod login;
mod registry;
mod replies;
mod reply_memory;

use std::{io, rc::Rc, sync::Arc};

use bytes::{Bytes, BytesMut};
use corelane_protocol::{ApiKey, BrokerId, DecodeError, RequestHeader, Uuid};
use corelane_quorum::{FormatError, client_quota::Measure};

use self::{
    affinity::Affinity,
    frames::{Frames, Sender},
    replies::Replies,
};
pub(crate) use self::{
    registry::Connections,
    replies::{Output, Pending},
};
use crate::{
    api::{self, Call, FetchSessions},
    client_quota::{Admission, Throttle},
    platform::Socket,
    replication::{self, wire},
    security::{Peer, Principal, sasl::Session},
    shard::{CoreId, Shard},
    transport::Stream,
};

const MAY_PARK: [ApiKey; 3] = [ApiKey::FETCH, ApiKey::JOIN_GROUP, ApiKey::SYNC_GROUP];

/// Everything that a connection takes along when it moves to another core.
pub(crate) struct Connection {
    stream: Stream,
    peer: Peer,
    /// Only on a SASL listener.
    session: Option<Box<Session>>,
    unread: BytesMut,
    fetch_sessions: FetchSessions,
    dealt_to: CoreId,
    throttle: Throttle,
    /// Set once the other end has shown itself to be a leader, with the answer to its greeting.
    leader: Option<(BrokerId, Bytes)>,
    _slot: Admission,
}

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Closed {
    #[error("the client closed it")]
    ByClient,
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error(
        "a request claims {size} bytes, but socket.request.max.bytes is {limit}; is the client using TLS, or another protocol?"
    )]
    FrameSize { size: i32, limit: usize },
    #[error("a request is malformed: {0}")]
    Malformed(#[from] DecodeError),
    #[error("version {version} of API {key:?} is not served")]
    Unsupported { key: ApiKey, version: i16 },
    #[error("a produce with acks=0 failed, and closing is the only way to say so")]
    UnacknowledgedFailure,
    #[error("a message from another node cannot be read: {0}")]
    Unreadable(#[from] FormatError),
    #[error(
        "a leader is looking for node {node} of cluster {cluster} here; check advertised.listeners"
    )]
    WrongNode { node: i32, cluster: Uuid },
    #[error(
        "a leader has called on a listener for clients; give all brokers the same inter.broker.listener.name"
    )]
    NotInterBroker,
    #[error("it acts as a leader, but {0} lacks ClusterAction; add the nodes to super.users")]
    NotANode(Principal),
    #[error("its SASL session has ended, and was not renewed")]
    LoggedOut,
}

impl Connection {
    /// Takes a socket through its listener's handshake on this core, and then serves it.
    pub(crate) fn admit(shard: &Rc<Shard>, socket: Socket, listener: Arc<str>, slot: Admission) {
        let owner = shard.clone();
        shard.io.spawn(async move {
            let accepted = owner
                .node
                .transport
                .accept(&owner.io, &owner.authorizer.audit, listener, socket)
                .await;
            let Ok((stream, peer)) = accepted else { return };
            let mut connection = Self {
                stream,
                peer,
                session: None,
                unread: BytesMut::new(),
                fetch_sessions: FetchSessions::default(),
                dealt_to: owner.core,
                throttle: Throttle::default(),
                leader: None,
                _slot: slot,
            };
            if connection.log_in(&owner).await {
                connection.start_on(&owner);
            } else {
                connection.stream.close(&owner.io).await;
            }
        });
    }

    fn start_on(mut self, shard: &Rc<Shard>) {
        let owner = shard.clone();
        shard.io.spawn(async move {
            let served = match self.leader.take() {
                Some((leader, welcome)) => {
                    Box::pin(self.serve_leader(&owner, leader, welcome)).await
                }
                None => self.serve(&owner).await,
            };
            match served {
                Ok(core) => return owner.node.cores.post(core, |shard| self.start_on(shard)),
                Err(Closed::ByClient | Closed::Io(_)) => {}
                Err(why) => tracing::info!(
                    "closing the connection from {:?}: {why}",
                    self.stream.peer_addr()
                ),
            }
            self.stream.close(&owner.io).await;
        });
    }

    async fn serve_leader(
        &mut self,
        shard: &Rc<Shard>,
        leader: BrokerId,
        welcome: Bytes,
    ) -> Result<CoreId, Closed> {
        let activity = Connections::register(shard, self.stream.socket());
        let mut frames =
            Frames::new(shard, &self.stream, &activity, std::mem::take(&mut self.unread));
        let mut replies = Replies::new(&shard.io, &self.stream, &activity, None);
        replies.output.pieces.push(welcome);
        replies.flush().await?;
        loop {
            replies.make_room().await?;
            let (frame, _) = replies.sending_during(frames.next(Sender::Leader)).await??;
            if let Some(session) = &mut self.session
                && session.intercepts(&frame, shard.io.now())
            {
                Box::pin(login::renew(shard, &self.peer, session, frame, &mut replies)).await?;
                continue;
            }
            let (header, body) = RequestHeader::decode(frame)?;
            check_node(shard, &self.peer, &header)?;
            replies.push(replication::begin_pushes(shard, leader, &header, body)?);
        }
    }

    /// Serves requests until the connection ends, or belongs on the core that is returned.
    async fn serve(&mut self, shard: &Rc<Shard>) -> Result<CoreId, Closed> {
        let activity = Connections::register(shard, self.stream.socket());
        let mut frames =
            Frames::new(shard, &self.stream, &activity, std::mem::take(&mut self.unread));
        let reply_memory = Some(&shard.connections.replies);
        let mut replies = Replies::new(&shard.io, &self.stream, &activity, reply_memory);
        let mut affinity = Affinity::new(shard.core, self.dealt_to);
        let ended = async {
            loop {
                replies.make_room().await?;
                if let Some(until) = self.throttle.muted_until(shard.io.now()) {
                    activity.last_progress.set(until);
                    replies.sending_during(shard.io.sleep_until(until)).await?;
                }
                let sender = if replies.is_empty() { Sender::QuietClient } else { Sender::Client };
                let (frame, memory) = replies.sending_during(frames.next(sender)).await??;
                if let Some(session) = &mut self.session
                    && session.intercepts(&frame, shard.io.now())
                {
                    drop(memory);
                    Box::pin(login::renew(shard, &self.peer, session, frame, &mut replies)).await?;
                    continue;
                }
                let (header, body) = RequestHeader::decode(frame)?;
                self.throttle.begin_request(shard, &self.peer, &header);
                shard.io.name_task(header.api_key.name());
                let only_core = if header.api_key == ApiKey::PRODUCE {
                    self.throttle.charge(shard, Measure::ProducedBytes, body.len() as f64);
                    let begin = || api::begin_produce(shard, &self.peer, &header, body, memory);
                    let (mut produce, only_core) = self.throttle.timed(shard, begin)?;
                    produce.throttle_time_ms = self.throttle.time_ms(shard.io.now());
                    if let Some(held) = produce.held.take() {
                        // Later requests stay unread meanwhile, which keeps them in order.
                        replies.sending_during(Box::pin(held.release(shard))).await?;
                    }
                    let has_grown = produce.has_grown;
                    replies.push(produce);
                    if has_grown {
                        replies.drain().await?;
                    }
                    only_core
                } else if header.api_key == wire::HELLO {
                    if *self.peer.listener != *shard.node.config.inter_broker_listener() {
                        return Err(Closed::NotInterBroker);
                    }
                    check_node(shard, &self.peer, &header)?;
                    let (leader, core, welcome) = replication::check_hello(shard, body)?;
                    self.leader = Some((leader, welcome));
                    return Ok(core);
                } else {
                    let began = shard.io.now();
                    // As in Kafka, any other request sees the effects of all before it.
                    replies.drain().await?;
                    // A parked request must not keep memory from others.
                    let memory = memory.filter(|_| !MAY_PARK.contains(&header.api_key));
                    let call = Call::new(shard, &self.peer, &self.throttle, &header);
                    let sessions = &mut self.fetch_sessions;
                    let only_core = answer(&call, &header, body, sessions, &mut replies).await?;
                    shard.requests.record(header.api_key, shard.io.precise_now() - began);
                    // The header keeps the whole frame in memory.
                    drop((memory, header));
                    replies.flush().await?;
                    only_core
                };
                if let Some(core) = affinity.observe(only_core) {
                    return Ok(core);
                }
            }
        };
        let ended = ended.await;
        // Requests that were accepted get their replies, whatever came after them.
        if !matches!(ended, Err(Closed::Io(_) | Closed::UnacknowledgedFailure)) {
            replies.drain().await?;
        }
        self.unread = frames.into_unread();
        ended
    }
}

/// Answers any request but a produce, within the memory for replies.
async fn answer(
    call: &Call<'_>,
    header: &RequestHeader,
    mut body: Bytes,
    sessions: &mut FetchSessions,
    replies: &mut Replies<'_, impl Pending>,
) -> Result<Option<CoreId>, Closed> {
    let mut again = api::is_listing(header.api_key).then(|| body.clone());
    loop {
        let answering = api::answer(call, header, body, sessions, &mut replies.output);
        let only_core = Box::pin(answering).await?;
        match again.take() {
            Some(kept) if replies.postpone_if_too_large().await => body = kept,
            _ => return Ok(only_core),
        }
    }
}

/// Asked for each of a leader's requests, so that a link does not outlive its right.
fn check_node(shard: &Shard, peer: &Peer, header: &RequestHeader) -> Result<(), Closed> {
    let is_node = shard.authorizer.access(peer, header.api_key).is_node();
    if is_node { Ok(()) } else { Err(Closed::NotANode(peer.principal.clone())) }
}
