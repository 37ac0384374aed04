//! Whoever has connected to the controller listener, with its login if the listener has SASL.

use std::{io, time::Duration};

use bytes::Bytes;
use corelane_protocol::{ApiKey, Encoder};
use corelane_quorum::scram::ScramUsers;

use super::{
    Network,
    wire::{MAX_STRANGERS_FRAME_BYTES, MAX_TOOLS_FRAME_BYTES, PEER_API, Reader},
};
use crate::{
    api,
    controller::ControllerClient,
    security::{
        Operation, Peer, Resource,
        sasl::{Answer, Door, Mechanism, Session},
    },
    transport::Stream,
};

const CATCH_UP_POLL: Duration = Duration::from_millis(20);

pub(super) struct Caller {
    pub peer: Peer,
    session: Option<Box<Session>>,
    /// What a SCRAM login was checked against, if this node had yet to catch up. The quorum could
    /// never form if such logins had to wait.
    stale_users: Option<ScramUsers>,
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
            return Some(Self { peer, session: None, stale_users: None });
        };
        let io = &network.io;
        let stale_users = (!network.authorizer.is_loaded()).then(|| network.users.borrow().clone());
        let list_versions = async |header, body| {
            let access = network.authorizer.access(&peer, ApiKey::API_VERSIONS);
            let mut out = Encoder::new();
            api::answer_on_controller(io, client, access, &header, body, &mut out).await.ok()?;
            Some(out.take().0)
        };
        let session;
        (session, reader.buffer) = door(network, &peer).admit(gate, stream, list_versions).await?;
        let is_scram = matches!(session.mechanism(), Some(Mechanism::Scram(_)));
        Some(Self {
            peer: Peer { principal: session.principal(), ..peer },
            session: Some(session),
            stale_users: stale_users.filter(|_| is_scram),
        })
    }

    /// Fails if this node has caught up, and found the login's credential changed or deleted.
    pub fn recheck_login(&mut self, network: &Network) -> io::Result<()> {
        if let Some(stale) = self.stale_users.take_if(|_| network.authorizer.is_loaded())
            && let Some(session) = &self.session
            && let (Some(Mechanism::Scram(hash)), Some(user)) =
                (session.mechanism(), session.user())
            && stale.credential(hash, user) != network.users.borrow().credential(hash, user)
        {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Ok(())
    }

    /// Waits until the login is known to have rested on a current credential.
    pub async fn confirm_login(&mut self, network: &Network) -> io::Result<()> {
        loop {
            self.recheck_login(network)?;
            match self.stale_users {
                Some(_) => network.io.sleep(CATCH_UP_POLL).await,
                None => return Ok(()),
            }
        }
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
        let session = self.session.as_mut().filter(|it| it.intercepts(frame, network.io.now()))?;
        Some(door(network, &self.peer).answer(session, frame).await)
    }
}

fn door<'a>(network: &'a Network, peer: &'a Peer) -> Door<'a, impl Fn() -> ScramUsers> {
    let users = || network.users.borrow().clone();
    Door { io: &network.io, audit: &network.authorizer.audit, peer, users }
}
