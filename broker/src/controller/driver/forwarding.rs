//! This node's requests, on their way to the active controller and back.
//!
//! One is sent again when its outcome is unknown. So a change that was made just before a failover
//! can be answered as a repeat, such as "the topic already exists".

use std::{collections::BTreeMap, time::Duration};

use corelane_protocol::Uuid;
use corelane_quorum::{
    Request,
    peer::{Answer, Frame},
};

use super::{
    super::client::{Asker, Command},
    ControllerError, Driver,
};
use crate::platform::Instant;

const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// A leader's term, and its incarnation unless it is this node.
type Route = (u64, Option<Uuid>);

struct Ask {
    request: Request,
    /// With its deadline. This broker's registration has neither.
    asker: Option<(Asker, Instant)>,
    sent: Option<Route>,
}

/// Askers hold queue slots, which bounds the number.
#[derive(Default)]
pub(super) struct Asks {
    open: BTreeMap<u64, Ask>,
    next_id: u64,
    /// A deposed leader that has yet to learn of it would answer from stale metadata.
    highest_term: u64,
    pub retry_at: Option<Instant>,
}

impl Asks {
    pub fn push(&mut self, request: Request, asker: Option<(Asker, Instant)>) {
        self.next_id += 1;
        self.open.insert(self.next_id, Ask { request, asker, sent: None });
    }

    pub fn forget_route(&mut self, peer: Uuid) {
        for ask in self.open.values_mut() {
            ask.sent = ask.sent.filter(|(_, to)| *to != Some(peer));
        }
    }
}

impl Driver {
    pub(super) fn queue_ask(&mut self, Command { request, deadline, asker }: Command) {
        self.asks.push(request, Some((asker, deadline)));
    }

    pub(super) fn route(&self) -> Option<Route> {
        let here = self.node.leads().then(|| (self.node.term(), None));
        let leaders = (self.peers.iter())
            .filter_map(|peer| Some((peer.status.leading_term?, Some(peer.hello.incarnation))));
        leaders.chain(here).max().filter(|(term, _)| *term >= self.asks.highest_term)
    }

    pub(super) fn send_asks(&mut self) -> Result<(), ControllerError> {
        let (now, route, asks) = (self.io.now(), self.route(), &mut self.asks);
        asks.open.retain(|_, ask| ask.asker.as_ref().is_none_or(|(_, deadline)| now < *deadline));
        asks.retry_at = asks.retry_at.filter(|at| now < *at);
        let Some((term, leader)) = route.filter(|_| asks.retry_at.is_none()) else { return Ok(()) };
        asks.highest_term = term;
        let unsent = asks.open.iter_mut().filter(|(_, ask)| ask.sent != route).map(|(id, ask)| {
            ask.sent = route;
            (*id, ask.request.clone())
        });
        for (id, request) in unsent.collect::<Vec<_>>() {
            match leader.and_then(|leader| self.peers.get(leader)) {
                Some(peer) => peer.send(&Frame::Ask { id, request }),
                None => self.decide(None, id, &request)?,
            }
        }
        Ok(())
    }

    pub(super) fn take_answer(
        &mut self,
        from: Option<Uuid>,
        id: u64,
        answer: Answer,
    ) -> Result<(), ControllerError> {
        let is_awaited = |ask: &&mut Ask| ask.sent.is_some_and(|(_, to)| to == from);
        let Some(ask) = self.asks.open.get_mut(&id).filter(is_awaited) else { return Ok(()) };
        let Answer::Decided { version, reply } = answer else {
            ask.sent = None;
            self.asks.retry_at = Some(self.io.now() + RETRY_PAUSE);
            return Ok(());
        };
        match self.asks.open.remove(&id).and_then(|ask| ask.asker) {
            Some((asker, _)) => self.published.reply_once_applied(version, asker, reply),
            None => self.take_registration(reply)?,
        }
        Ok(())
    }
}
