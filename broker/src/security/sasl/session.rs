//! The server's side of one connection's logins, the first and each renewal: frames in, frames out.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use corelane_protocol::{
    ApiKey, Encoder, ErrorCode, Message, Request, RequestHeader, Str, Uuid, frame,
    messages::{sasl_authenticate::*, sasl_handshake::*},
};
use corelane_quorum::scram::ScramUsers;

use super::{
    Failure, Gate, Mechanism, check_acts_as,
    gate::Check,
    oauth::{self, Rejection, Token},
    scram::{self, server::Challenge},
};
use crate::{platform::Instant, security::Principal};

pub(crate) struct Session {
    pub(super) gate: Arc<Gate>,
    /// The place of its mechanism among the gate's offers. A renewal has to keep it.
    offer: Option<usize>,
    /// Who has logged in. A renewal has to keep that too.
    user: Option<String>,
    ends_at: Instant,
    turn: Turn,
    /// After a handshake of version 0, a frame is the mechanism's message and nothing else.
    is_bare: bool,
}

/// What the client is to send next.
enum Turn {
    Handshake,
    First,
    Proof(Box<Challenge>),
    /// The client has to acknowledge that its token was refused before it is told that it failed.
    Acknowledgement,
}

#[derive(Clone, Copy)]
pub(super) struct Facts<'a> {
    pub now: Instant,
    pub wall_ms: i64,
    pub random: Uuid,
    pub users: &'a ScramUsers,
    pub has_searched_keys: bool,
}

/// Replies come with their size, and may be empty.
#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Reply(Bytes),
    LoggedIn(Bytes),
    /// The issuer may have new keys. Look for them, and give the same frame again.
    SearchKeys,
    Failed {
        reply: Bytes,
        failure: Failure,
        closes: bool,
    },
    /// The last reply of a login that has already failed.
    Close(Bytes),
}

/// What a mechanism makes of a message.
enum Verdict {
    Challenge(Turn, String),
    Passed { user: String, reply: String, expires_ms: Option<i64> },
    SearchKeys,
    BadToken(Failure),
}

impl Session {
    pub(super) fn new(gate: Arc<Gate>) -> Self {
        let (turn, ends_at) = (Turn::Handshake, Instant::ZERO);
        Self { gate, offer: None, user: None, ends_at, turn, is_bare: false }
    }

    pub(crate) fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    pub(crate) fn principal(&self) -> Principal {
        Principal::user(self.user().expect("only a session that has logged in is handed out"))
    }

    /// Whether a frame after the login renews the session, or comes too late to be served. As in
    /// Kafka, a session without an end cannot be renewed.
    pub(crate) fn intercepts(&self, frame: &[u8], now: Instant) -> bool {
        match frame.first_chunk().map(|key| ApiKey(i16::from_be_bytes(*key))) {
            _ if now >= self.ends_at => true,
            Some(ApiKey::SASL_HANDSHAKE) => self.ends_at != Instant::MAX,
            Some(ApiKey::SASL_AUTHENTICATE) => !self.awaits_handshake(),
            _ => false,
        }
    }

    pub(crate) fn mechanism(&self) -> Option<Mechanism> {
        self.offer.map(|offer| self.gate.offers[offer].mechanism)
    }

    pub(super) fn awaits_handshake(&self) -> bool {
        matches!(self.turn, Turn::Handshake)
    }

    pub(super) fn receive(&mut self, frame: &Bytes, facts: Facts<'_>) -> Step {
        let step = match self.is_bare {
            true => Ok(self.exchange(None, frame, facts)),
            false => self.receive_request(frame, facts),
        };
        let step = step.unwrap_or_else(|failure| failed(Bytes::new(), failure));
        if matches!(step, Step::Failed { .. } | Step::Close(_)) {
            self.ends_at = Instant::ZERO;
        }
        step
    }

    fn receive_request(&mut self, frame: &Bytes, facts: Facts<'_>) -> Result<Step, Failure> {
        let (header, body) =
            RequestHeader::decode(frame.clone()).map_err(|_| Failure::MALFORMED)?;
        let (error_code, out_of_turn) =
            (ErrorCode::ILLEGAL_SASL_STATE, Failure::because("a request came out of turn"));
        match (header.api_key, self.awaits_handshake()) {
            (ApiKey::SASL_HANDSHAKE, true) => {
                Ok(self.shake_hands(&header, &decode(&header, body)?))
            }
            (ApiKey::SASL_AUTHENTICATE, false) => {
                let request: SaslAuthenticateRequest = decode(&header, body)?;
                Ok(self.exchange(Some(&header), &request.auth_bytes, facts))
            }
            (ApiKey::SASL_HANDSHAKE, false) => {
                decode::<SaslHandshakeRequest>(&header, body)?;
                Ok(failed(self.handshake_reply(&header, error_code), out_of_turn))
            }
            (ApiKey::SASL_AUTHENTICATE, true) => {
                decode::<SaslAuthenticateRequest>(&header, body)?;
                let reply = refusal(Some(&header), error_code, "Send SaslHandshake first.".into());
                Ok(failed(reply, out_of_turn))
            }
            _ if self.user.is_some() => Err(Failure::because("its session has ended unrenewed")),
            _ => Err(Failure::because("it sent a request without logging in")),
        }
    }

    fn shake_hands(&mut self, header: &RequestHeader, request: &SaslHandshakeRequest) -> Step {
        let offers = &self.gate.offers;
        let offer = offers.iter().position(|it| it.mechanism.name() == &*request.mechanism);
        let (code, cause) = if offer.is_none() {
            (ErrorCode::UNSUPPORTED_SASL_MECHANISM, "its mechanism is not enabled")
        } else if self.user.is_some() && (offer != self.offer || header.api_version == 0) {
            (ErrorCode::ILLEGAL_SASL_STATE, "a renewal must keep its mechanism and use version 1")
        } else {
            (self.offer, self.turn, self.is_bare) = (offer, Turn::First, header.api_version == 0);
            return Step::Reply(self.handshake_reply(header, ErrorCode::NONE));
        };
        failed(self.handshake_reply(header, code), Failure::because(cause))
    }

    fn handshake_reply(&self, header: &RequestHeader, error_code: ErrorCode) -> Bytes {
        let names = self.gate.offers.iter().map(|offer| Str::from_static(offer.mechanism.name()));
        let response = SaslHandshakeResponse { error_code, mechanisms: names.collect() };
        encode::<SaslHandshakeRequest>(header, &response)
    }

    /// `header` is `None` for a bare message.
    fn exchange(&mut self, header: Option<&RequestHeader>, message: &[u8], facts: Facts) -> Step {
        let offer = &self.gate.offers[self.offer.expect("a handshake has chosen the mechanism")];
        let fail = |text: &str| {
            let text = format!("Authentication with {} failed: {text}", offer.mechanism);
            refusal(header, ErrorCode::SASL_AUTHENTICATION_FAILED, text)
        };
        let verdict = match &self.turn {
            Turn::Acknowledgement => return Step::Close(fail(oauth::REFUSAL)),
            Turn::Proof(challenge) => (challenge.verify(message))
                .map(|(user, reply)| Verdict::Passed { user, reply, expires_ms: None }),
            Turn::First | Turn::Handshake => begin(&offer.check, message, facts),
        };
        match verdict {
            Err(failure) => failed(fail("the credentials are not valid."), failure),
            Ok(Verdict::SearchKeys) => Step::SearchKeys,
            Ok(Verdict::BadToken(failure)) => {
                self.turn = Turn::Acknowledgement;
                Step::Failed { reply: answer(header, oauth::REFUSAL, None), failure, closes: false }
            }
            Ok(Verdict::Challenge(turn, reply)) => {
                self.turn = turn;
                Step::Reply(answer(header, &reply, None))
            }
            Ok(Verdict::Passed { user, .. }) if self.user().is_some_and(|it| it != user) => {
                let failure = Failure::of(&user, "another user has logged in on this connection");
                failed(fail("a renewal cannot change the user."), failure)
            }
            Ok(Verdict::Passed { user, reply, expires_ms }) => {
                // At least 1 ms, since 0 tells the client that the session has no end.
                let left = |at: i64| at.saturating_sub(facts.wall_ms).max(1).unsigned_abs();
                let token_life = expires_ms.map(|at| Duration::from_millis(left(at)));
                let lifetime = token_life.into_iter().chain(offer.max_session).min();
                self.ends_at = lifetime.map_or(Instant::MAX, |lifetime| facts.now + lifetime);
                (self.user, self.turn, self.is_bare) = (Some(user), Turn::Handshake, false);
                Step::LoggedIn(answer(header, &reply, lifetime))
            }
        }
    }
}

fn begin(check: &Check, message: &[u8], facts: Facts<'_>) -> Result<Verdict, Failure> {
    let passed = |user, expires_ms| Verdict::Passed { user, reply: String::new(), expires_ms };
    Ok(match check {
        Check::Plain(passwords) => passed(passwords.check(message)?, None),
        Check::Scram(hash) => {
            let nonce = scram::printable(facts.random.0);
            let (challenge, reply) = Challenge::new(*hash, message, facts.users, &nonce)?;
            Verdict::Challenge(Turn::Proof(Box::new(challenge)), reply)
        }
        Check::Token(expected, keys) => {
            let (acts_as, token) = oauth::parse_message(message).ok_or(Failure::MALFORMED)?;
            match expected.check(token, &keys.current(), facts.wall_ms) {
                Ok(Token { user, expires_ms }) => {
                    check_acts_as(&user, &acts_as)?;
                    passed(user, Some(expires_ms))
                }
                Err(Rejection::Signature) if !facts.has_searched_keys => Verdict::SearchKeys,
                Err(Rejection::Signature) => {
                    Verdict::BadToken(Failure::because("no key of the issuer verifies the token"))
                }
                Err(Rejection::Other(failure)) => Verdict::BadToken(failure),
            }
        }
    })
}

fn failed(reply: Bytes, failure: Failure) -> Step {
    Step::Failed { reply, failure, closes: true }
}

fn decode<R: Request>(header: &RequestHeader, body: Bytes) -> Result<R, Failure> {
    let is_known = R::VERSIONS.contains(&header.api_version);
    let request = is_known.then(|| <R as Message>::decode(body, header.api_version).ok());
    request.flatten().ok_or(Failure::MALFORMED)
}

fn encode<R: Request>(header: &RequestHeader, response: &R::Response) -> Bytes {
    let mut encoder = Encoder::new();
    frame::encode_response::<R>(&mut encoder, header.correlation_id, header.api_version, response);
    encoder.take().0
}

fn answer(header: Option<&RequestHeader>, message: &str, lifetime: Option<Duration>) -> Bytes {
    /// Java turns the lifetime into nanoseconds, which must not overflow.
    const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);
    let Some(header) = header else {
        return [&(message.len() as u32).to_be_bytes(), message.as_bytes()].concat().into();
    };
    let response = SaslAuthenticateResponse {
        error_code: ErrorCode::NONE,
        error_message: None,
        auth_bytes: Bytes::copy_from_slice(message.as_bytes()),
        session_lifetime_ms: lifetime.map_or(0, |it| it.min(LONGEST).as_millis() as i64),
    };
    encode::<SaslAuthenticateRequest>(header, &response)
}

/// A client that sends bare messages can only be told by the connection's end.
fn refusal(header: Option<&RequestHeader>, error_code: ErrorCode, text: String) -> Bytes {
    let error_message = Some(text.into());
    let response = SaslAuthenticateResponse { error_code, error_message, ..Default::default() };
    header.map(|header| encode::<SaslAuthenticateRequest>(header, &response)).unwrap_or_default()
}
