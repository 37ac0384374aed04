//! Kafka requests to other brokers, over connections that are kept for the next request.

use std::{cell::RefCell, io, rc::Rc, time::Duration};

use bytes::{Bytes, BytesMut};
use corelane_protocol::{ApiKey, BrokerId, Encoder, Request, frame};
use corelane_quorum::Broker;
use futures_lite::future;
use rustc_hash::FxHashMap;

use super::Shard;
use crate::{
    platform::{Io, sync::Semaphore},
    transport::{Plane, Stream},
};

/// For each peer and API. A broker answers one request at a time on a connection. Each request
/// that waits for its turn stands for a client's connection or for a transactional id.
const MAX_CONNECTIONS: usize = 32;
const MAX_REPLY_BYTES: usize = 16 << 20;
const CLIENT_ID: &str = "corelane-broker";

/// APIs have pools of their own, since a request to add partitions may be waiting for markers.
#[derive(Default)]
pub(super) struct Calls(RefCell<FxHashMap<(BrokerId, ApiKey), Rc<Pool>>>);

struct Pool {
    idle: RefCell<Vec<Stream>>,
    turns: Semaphore,
}

impl Shard {
    /// Gives up at the timeout, or once the peer is fenced. The request may still take effect.
    pub(crate) async fn call_broker<R: Request>(
        &self,
        peer: BrokerId,
        request: &R,
        timeout: Duration,
    ) -> Option<R::Response> {
        let live_peer = || {
            self.with_view(|view| view.image.broker(peer).filter(|broker| !broker.fenced).cloned())
        };
        let broker = live_peer()?;
        let new_pool =
            || Rc::new(Pool { idle: RefCell::default(), turns: Semaphore::new(MAX_CONNECTIONS) });
        let pool = self.calls.0.borrow_mut().entry((peer, R::KEY)).or_insert_with(new_pool).clone();
        let (mut encoder, version) = (Encoder::new(), *R::VERSIONS.end());
        frame::encode_request(&mut encoder, 0, CLIENT_ID, version, request);
        let gone = async {
            while live_peer().is_some_and(|now| now.epoch == broker.epoch) {
                self.coordinators.next_view().await;
            }
            Err(io::ErrorKind::HostUnreachable.into())
        };
        let exchange = future::or(pool.exchange(self, &broker, encoder.take().0), gone);
        let reply = self.io.timeout_at(self.io.now() + timeout, Box::pin(exchange)).await?;
        let reply = reply.inspect_err(|error| tracing::debug!("broker {peer}: {error}")).ok()?;
        frame::decode_response::<R>(reply, version).ok().map(|(_, response)| response)
    }
}

impl Pool {
    async fn exchange(&self, shard: &Shard, peer: &Broker, request: Bytes) -> io::Result<Bytes> {
        let _turn = self.turns.acquire(1).await;
        // A new connection costs little more than renewing an idle one's login would.
        let is_due =
            |stream: &Stream| stream.lease.as_ref().is_some_and(|it| it.is_due(shard.io.now()));
        let kept = std::iter::from_fn(|| self.idle.borrow_mut().pop()).find(|it| !is_due(it));
        if let Some(stream) = kept {
            match self.exchange_on(&shard.io, stream, request.clone()).await {
                Ok(reply) => return Ok(reply),
                // The peer has restarted or found it idle, and so it will be with the others.
                Err(_) => self.idle.borrow_mut().clear(),
            }
        }
        let endpoint = shard.node.config.inter_broker_endpoint(peer);
        let endpoint = endpoint.ok_or(io::ErrorKind::AddrNotAvailable)?;
        let (transport, host) = (&shard.node.transport, &endpoint.host);
        let stream = transport.dial(&shard.io, Plane::Brokers, host, endpoint.port).await?;
        self.exchange_on(&shard.io, stream, request).await
    }

    async fn exchange_on(&self, io: &Io, stream: Stream, request: Bytes) -> io::Result<Bytes> {
        stream.send(io, &mut vec![request], false).await?;
        let reply = stream.read_frame(io, &mut BytesMut::new(), MAX_REPLY_BYTES).await?;
        self.idle.borrow_mut().push(stream);
        Ok(reply)
    }
}
