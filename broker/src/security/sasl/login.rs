//! The client's side of one login: frames in, frames out.

use std::{io, time::Duration};

use bytes::Bytes;
use corelane_protocol::{
    Encoder, ErrorCode, Request, frame,
    messages::{sasl_authenticate::*, sasl_handshake::*},
};
use corelane_quorum::scram::ScramHash;

use super::{Credentials, Mechanism, oauth, plain, scram};
use crate::config::Secret;

/// Tells a renewal's answers from the others on a connection.
pub(super) const CORRELATION_ID: i32 = i32::MAX;
const CLIENT_ID: &str = "corelane";
/// Of both APIs: the first that wraps the messages, and the first that tells the session's lifetime.
const VERSION: i16 = 1;

pub(super) struct Login {
    mechanism: Mechanism,
    secret: Secret,
    first: Bytes,
    awaits: Awaits,
}

enum Awaits {
    Handshake,
    Challenge(ScramHash),
    Signature(Vec<u8>),
    Verdict,
    Refusal,
}

#[derive(Debug, PartialEq)]
pub(super) enum Progress {
    Send(Bytes),
    /// With how long the session lasts, unless it has no end.
    LoggedIn(Option<Duration>),
}

impl Login {
    /// `secret` is the password or token. Returns the first frame to send.
    pub fn begin(credentials: &Credentials, secret: Secret, random: [u8; 16]) -> (Self, Bytes) {
        let Credentials { mechanism, user, extensions, .. } = credentials;
        let first = match mechanism {
            Mechanism::Plain => plain::message(user, secret.expose()),
            Mechanism::Scram(_) => scram::client::first(user, &scram::printable(random)).into(),
            Mechanism::OauthBearer => oauth::message(secret.expose(), extensions),
        };
        let (mechanism, first) = (*mechanism, first.into());
        let handshake = encode(&SaslHandshakeRequest { mechanism: mechanism.name().into() });
        (Self { mechanism, secret, first, awaits: Awaits::Handshake }, handshake)
    }

    /// Whether the next answer takes milliseconds of hashing.
    pub fn is_slow(&self) -> bool {
        matches!(self.awaits, Awaits::Challenge(_))
    }

    /// Takes an answer without its size. A refusal is `PermissionDenied`.
    pub fn receive(&mut self, answer: Bytes) -> io::Result<Progress> {
        self.advance(answer).map_err(|problem| {
            let text = format!("cannot log in with {}: {}", self.mechanism, problem.escape_debug());
            io::Error::new(io::ErrorKind::PermissionDenied, text.replace("\\'", "'"))
        })
    }

    fn advance(&mut self, answer: Bytes) -> Result<Progress, String> {
        let send = |auth_bytes| Ok(Progress::Send(encode(&SaslAuthenticateRequest { auth_bytes })));
        if let Awaits::Handshake = self.awaits {
            check_handshake(&decode::<SaslHandshakeRequest>(answer)?)?;
            self.awaits = match self.mechanism {
                Mechanism::Scram(hash) => Awaits::Challenge(hash),
                _ => Awaits::Verdict,
            };
            return send(self.first.clone());
        }
        let SaslAuthenticateResponse { error_code, error_message, auth_bytes, session_lifetime_ms } =
            decode::<SaslAuthenticateRequest>(answer)?;
        if error_code != ErrorCode::NONE {
            return Err(error_message.map_or_else(|| error_code.to_string(), |it| it.to_string()));
        }
        match &self.awaits {
            Awaits::Challenge(hash) => {
                let first = String::from_utf8_lossy(&self.first);
                let (last, signature) =
                    scram::client::prove(*hash, self.secret.expose(), &first, &auth_bytes)?;
                self.awaits = Awaits::Signature(signature);
                return send(last.into());
            }
            Awaits::Signature(expected) => scram::client::check_signature(expected, &auth_bytes)?,
            Awaits::Verdict
                if self.mechanism == Mechanism::OauthBearer && !auth_bytes.is_empty() =>
            {
                self.awaits = Awaits::Refusal;
                return send(Bytes::from_static(b"\x01"));
            }
            Awaits::Verdict => {}
            Awaits::Refusal | Awaits::Handshake => return Err("the token is refused".into()),
        }
        let lifetime = u64::try_from(session_lifetime_ms).ok().filter(|ms| *ms > 0);
        Ok(Progress::LoggedIn(lifetime.map(Duration::from_millis)))
    }
}

fn check_handshake(response: &SaslHandshakeResponse) -> Result<(), String> {
    match response.error_code {
        ErrorCode::NONE => Ok(()),
        ErrorCode::UNSUPPORTED_SASL_MECHANISM => {
            let offered: Vec<&str> = response.mechanisms.iter().map(|name| &**name).collect();
            Err(format!("the listener offers only {}", offered.join(", ")))
        }
        ErrorCode::ILLEGAL_SASL_STATE => Err("the listener asks for no login".into()),
        other => Err(other.to_string()),
    }
}

fn encode<R: Request>(request: &R) -> Bytes {
    let mut encoder = Encoder::new();
    frame::encode_request(&mut encoder, CORRELATION_ID, CLIENT_ID, VERSION, request);
    encoder.take().0
}

fn decode<R: Request>(answer: Bytes) -> Result<R::Response, &'static str> {
    match frame::decode_response::<R>(answer, VERSION) {
        Ok((CORRELATION_ID, response)) => Ok(response),
        _ => Err("the answer is not in Kafka's protocol"),
    }
}
