//! One connection between two nodes, once they have greeted each other.

use std::{
    cell::{Cell, RefCell},
    io,
    rc::Rc,
};

use bytes::Bytes;
use corelane_quorum::{peer::Frame, seal, unseal};
use futures_lite::future;

use super::{
    Network, NetworkEvent,
    caller::Caller,
    wire::{self, MAX_PEERS_FRAME_BYTES, PEER_API, Reader},
};
use crate::{platform::sync::Notify, security::sasl::Renewal, transport::Stream};

/// A peer that falls this far behind in reading is cut off, and starts over when it reconnects.
const MAX_UNSENT_BYTES: usize = 64 << 20;

pub(in crate::controller) type LinkId = u64;

/// The sending end. Dropping it closes the connection.
pub(in crate::controller) struct Link {
    pub id: LinkId,
    version: i16,
    outbox: Rc<Outbox>,
}

#[derive(Default)]
struct Outbox {
    frames: RefCell<Vec<Bytes>>,
    bytes: Cell<usize>,
    filled: Notify,
    is_closed: Cell<bool>,
    closed: Notify,
}

impl Outbox {
    fn push(&self, frame: Bytes) {
        self.bytes.set(self.bytes.get() + frame.len());
        self.frames.borrow_mut().push(frame);
        self.filled.notify_all();
    }
}

impl Link {
    pub fn send(&self, frame: &Frame) {
        let (outbox, frame) = (&self.outbox, wire::encode(self.version, &seal(frame)));
        if outbox.bytes.get() > MAX_UNSENT_BYTES {
            return self.close();
        }
        outbox.push(frame);
    }

    pub fn close(&self) {
        self.outbox.is_closed.set(true);
        self.outbox.closed.notify_all();
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
    }
}

/// Runs until the connection breaks, its [`Link`] is closed, or `caller`, who dialled this node,
/// loses the right to be one.
pub(super) async fn run(
    network: &Network,
    stream: &Stream,
    mut reader: Reader,
    peer: corelane_quorum::peer::Hello,
    mut caller: Option<Caller>,
) -> io::Result<()> {
    let id = network.links_opened.replace(network.links_opened.get() + 1);
    let version = network.me.levels.newest_shared_with(peer.levels).map_err(wire::invalid)? as i16;
    let (outbox, from) = (Rc::new(Outbox::default()), peer.incarnation);
    let link = Link { id, version, outbox: outbox.clone() };
    network.report(NetworkEvent::Opened { peer, link, was_dialled: caller.is_none() });

    let renewal = Renewal::default();
    let read = async {
        loop {
            let frame = reader.next_frame(MAX_PEERS_FRAME_BYTES).await?;
            if let Some(caller) = &mut caller
                && let Some(answer) = caller.renew(network, &frame).await
            {
                if answer.closes || outbox.bytes.get() > MAX_UNSENT_BYTES {
                    return Err(io::ErrorKind::PermissionDenied.into());
                }
                outbox.push(answer.reply);
                continue;
            } else if renewal.takes(&frame) {
                continue;
            }
            let (header, body) = wire::decode(frame)?;
            if (header.api_key, header.api_version) != (PEER_API, version) {
                return Err(wire::invalid("a frame has the wrong API key or version"));
            }
            if let Some(caller) = &mut caller {
                caller.recheck_login(network)?;
                network.check_node(&caller.peer)?;
            }
            let room = network.unread.acquire(body.len()).await;
            let frame = Box::new(unseal(&body).map_err(wire::invalid)?);
            network.report(NetworkEvent::Received { from, link: id, frame, _room: room });
        }
    };
    let write = async {
        loop {
            let mut frames = outbox.frames.take();
            outbox.bytes.set(0);
            match frames.is_empty() {
                true => outbox.filled.notified().await,
                false => stream.send(&network.io, &mut frames, false).await?,
            }
        }
    };
    let closed = async {
        while !outbox.is_closed.get() {
            outbox.closed.notified().await;
        }
        Ok(())
    };
    let renew = renewal.run(&network.io, stream, |frame| outbox.push(frame));
    let outcome = future::or(closed, future::or(read, future::or(write, renew))).await;
    stream.shutdown();
    network.report(NetworkEvent::Closed { from, link: id });
    outcome
}
