//! A connection's login on a SASL listener, and its renewals.

use std::rc::Rc;

use bytes::Bytes;
use corelane_quorum::scram::ScramUsers;

use super::{Closed, Connection, Output, Pending, replies::Replies};
use crate::{
    api::{self, Call, FetchSessions},
    security::{
        Peer,
        sasl::{Door, Session},
    },
    shard::Shard,
};

impl Connection {
    /// Whether it may be served: it has logged in, or its listener does not ask for that.
    pub(super) async fn log_in(&mut self, shard: &Rc<Shard>) -> bool {
        let Some(gate) = shard.node.transport.logins.gate(&self.peer.listener) else { return true };
        let peer = &self.peer;
        let list_versions = async |header, body| {
            let (call, mut output) =
                (Call::new(shard, peer, &self.throttle, &header), Output::default());
            let sessions = &mut FetchSessions::default();
            api::answer(&call, &header, body, sessions, &mut output).await.ok()?;
            Some(output.encoder.take().0)
        };
        let admitted = Box::pin(door(shard, peer).admit(gate, &self.stream, list_versions)).await;
        let Some((session, unread)) = admitted else { return false };
        (self.peer.principal, self.unread) = (session.principal(), unread);
        self.session = Some(session);
        true
    }
}

/// Deals with a frame that the session intercepts.
pub(super) async fn renew<P: Pending>(
    shard: &Shard,
    peer: &Peer,
    session: &mut Session,
    frame: Bytes,
    replies: &mut Replies<'_, P>,
) -> Result<(), Closed> {
    let answer = door(shard, peer).answer(session, &frame).await;
    replies.drain().await?;
    replies.output.pieces.extend(Some(answer.reply).filter(|reply| !reply.is_empty()));
    replies.flush().await?;
    if answer.closes { Err(Closed::LoggedOut) } else { Ok(()) }
}

fn door<'a>(shard: &'a Shard, peer: &'a Peer) -> Door<'a, impl Fn() -> ScramUsers> {
    let users = || shard.with_view(|view| view.image.scram().clone());
    Door { io: &shard.io, audit: &shard.authorizer.audit, peer, users }
}
