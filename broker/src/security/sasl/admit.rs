//! Runs a [`Session`] on a connection: its limits before the login, its delays and its audit lines.

use std::{io, sync::Arc};

use bytes::{Bytes, BytesMut};
use corelane_protocol::{ApiKey, RequestHeader};
use corelane_quorum::scram::ScramUsers;

use super::{
    Failure, Gate, Mechanism, Session,
    session::{Facts, Step},
};
use crate::{
    metrics::events::{LOGINS, LOGINS_FAILED},
    platform::Io,
    security::{Audit, Peer, Quoted},
    transport::Stream,
};

/// What a login needs from the core that serves it.
pub(crate) struct Door<'a, Users> {
    pub io: &'a Io,
    pub audit: &'a Audit,
    pub peer: &'a Peer,
    pub users: Users,
}

pub(crate) struct Answer {
    /// With its size. It may be empty.
    pub reply: Bytes,
    pub closes: bool,
}

impl<Users: Fn() -> ScramUsers> Door<'_, Users> {
    /// Serves a new connection until it has logged in, and returns what it has sent beyond that.
    /// `list_versions` answers ApiVersions.
    pub(crate) async fn admit(
        &self,
        gate: &Arc<Gate>,
        stream: &Stream,
        list_versions: impl AsyncFn(RequestHeader, Bytes) -> Option<Bytes>,
    ) -> Option<(Box<Session>, BytesMut)> {
        let (mut session, mut unread) = (Box::new(Session::new(gate.clone())), BytesMut::new());
        let login = async {
            while session.user().is_none() {
                let frame = stream.read_frame(self.io, &mut unread, gate.max_frame_bytes).await?;
                let Answer { reply, closes } = match RequestHeader::decode(frame.clone()) {
                    Ok((header, body))
                        if header.api_key == ApiKey::API_VERSIONS && session.awaits_handshake() =>
                    {
                        let reply = list_versions(header, body).await.unwrap_or_default();
                        Answer { closes: reply.is_empty(), reply }
                    }
                    _ => self.answer(&mut session, &frame).await,
                };
                if !reply.is_empty() {
                    stream.send(self.io, &mut vec![reply], false).await?;
                }
                if closes {
                    return Err(io::ErrorKind::PermissionDenied.into());
                }
            }
            io::Result::Ok(())
        };
        let cause = match self.io.timeout_at(self.io.now() + gate.login_timeout, login).await {
            Some(Ok(())) => return Some((session, unread)),
            Some(Err(error)) if error.kind() == io::ErrorKind::FileTooLarge => {
                "a frame is over sasl.server.max.receive.size; is it using TLS, or another protocol?"
            }
            Some(Err(_)) => return None,
            None => "it did not log in within sasl.server.login.timeout.ms",
        };
        self.note(&session, &Failure::because(cause));
        None
    }

    /// For a frame before the login, or one that [`Session::intercepts`].
    pub(crate) async fn answer(&self, session: &mut Session, frame: &Bytes) -> Answer {
        let mut has_searched_keys = false;
        loop {
            let (now, wall_ms, random) = (self.io.now(), self.io.wall_ms(), self.io.random_uuid());
            let facts = Facts { now, wall_ms, random, users: &(self.users)(), has_searched_keys };
            let (reply, closes) = match session.receive(frame, facts) {
                Step::Reply(reply) => (reply, false),
                Step::Close(reply) => (reply, true),
                Step::LoggedIn(reply) => {
                    LOGINS.add(1);
                    (reply, false)
                }
                Step::Failed { reply, failure, closes } => {
                    self.note(session, &failure);
                    self.io.sleep(session.gate.failure_delay).await;
                    (reply, closes)
                }
                Step::SearchKeys => {
                    session.gate.keys().expect("only tokens have keys").search(self.io).await;
                    has_searched_keys = true;
                    continue;
                }
            };
            return Answer { reply, closes };
        }
    }

    fn note(&self, session: &Session, Failure { user, cause }: &Failure) {
        LOGINS_FAILED.add(1);
        let user = Quoted(user.as_deref().or(session.user()).unwrap_or_default());
        let mechanism = session.mechanism().map_or("none", Mechanism::name);
        let (host, listener) = (self.peer.address.ip().to_canonical(), &self.peer.listener);
        self.audit.note(format_args!(
            "login failed user={user} host={host} listener={listener} mechanism={mechanism}: {cause}"
        ));
    }
}
