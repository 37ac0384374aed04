//! Whoever has connected to the controller listener, with its login if the listener has SASL.

use std::io;

use bytes::Bytes;
use corelane_protocol::{ApiKey, Encoder};

use super::{
    Network,
    wire::{MAX_STRANGERS_FRAME_BYTES, MAX_TOOLS_FRAME_BYTES, PEER_API, Reader},
};
use crate::{
    api,
    controller::ControllerClient,
    security::{
        Operation, Peer, Resource,
        sasl::{Answer, Door, Session},
    },
    transport::Stream,
};

pub(super) struct Caller {
    pub peer: Peer,
    session: Option<Box<Session>>,
}

impl Caller {
    /// `None` if it fails to log in.
    pub async fn admit(
        network: &Network,
        client: &ControllerClient,
        peer: Peer,
        stream: &Stream,
        reader: &mut Reader,
    ) -> Option<Self> {
        let Some(gate) = network.transport.logins.gate(&peer.listener) else {
            return Some(Self { peer, session: None });
        };
        let (io, users) = (&network.io, &|| network.users.borrow().clone());
        let door = Door { io, audit: &network.authorizer.audit, peer: &peer, users };
        let list_versions = async |header, body| {
            let access = network.authorizer.access(&peer, ApiKey::API_VERSIONS);
            let mut out = Encoder::new();
            api::answer_on_controller(io, client, access, &header, body, &mut out).await.ok()?;
            Some(out.take().0)
        };
        let session;
        (session, reader.buffer) = door.admit(gate, stream, list_versions).await?;
        Some(Self { peer: Peer { principal: session.principal(), ..peer }, session: Some(session) })
    }

    pub fn has_logged_in(&self) -> bool {
        self.session.is_some()
    }

    /// Its size is limited by the rights that the caller has when it begins to arrive.
    pub async fn next_frame(&self, network: &Network, reader: &mut Reader) -> io::Result<Bytes> {
        reader.until_a_frame_begins().await?;
        let access = network.authorizer.access(&self.peer, PEER_API);
        let is_tool = [Operation::Describe, Operation::Alter]
            .into_iter()
            .any(|operation| access.may_quietly(operation, Resource::Cluster));
        let limit = if is_tool { MAX_TOOLS_FRAME_BYTES } else { MAX_STRANGERS_FRAME_BYTES };
        reader.next_frame(limit).await
    }

    /// `None` for a frame that is to be served as usual.
    pub async fn renew(&mut self, network: &Network, frame: &Bytes) -> Option<Answer> {
        let (io, users) = (&network.io, &|| network.users.borrow().clone());
        let session = self.session.as_mut().filter(|it| it.intercepts(frame, io.now()))?;
        let door = Door { io, audit: &network.authorizer.audit, peer: &self.peer, users };
        Some(door.answer(session, frame).await)
    }
}
