//! Logins: SASL PLAIN, SCRAM and OAUTHBEARER.
//!
//! `session` and `login` are the server's and the client's state machine, without I/O. `admit` and
//! `dialling` run them over connections. `gate` and `credentials` hold their settings, and `node`
//! has those of all listeners.

mod admit;
mod credentials;
mod dialling;
#[cfg(any(test, feature = "fuzz"))]
mod fuzzing;
mod gate;
mod jaas;
mod login;
mod node;
mod oauth;
mod plain;
mod scram;
mod session;
#[cfg(test)]
mod tests;

use std::fmt;

use corelane_quorum::scram::ScramHash;

#[cfg(any(test, feature = "fuzz"))]
pub(crate) use self::fuzzing::TARGET as FUZZ_TARGET;
pub(crate) use self::{
    admit::{Answer, Door},
    credentials::{Credentials, LOGIN_HANDLERS, TOKEN_RETRIEVERS},
    dialling::{Lease, Renewal},
    gate::{Gate, Offer},
    node::Logins,
    scram::{ITERATIONS, credential_from_salted, parse_first_user},
    session::Session,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mechanism {
    Plain,
    Scram(ScramHash),
    OauthBearer,
}

impl Mechanism {
    pub(crate) const ALL: [Self; 4] = [
        Self::Plain,
        Self::Scram(ScramHash::Sha256),
        Self::Scram(ScramHash::Sha512),
        Self::OauthBearer,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(ScramHash::Sha256) => "SCRAM-SHA-256",
            Self::Scram(ScramHash::Sha512) => "SCRAM-SHA-512",
            Self::OauthBearer => "OAUTHBEARER",
        }
    }

    fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mechanism| mechanism.name() == name)
    }

    /// Reads the value of the setting `key`.
    pub(crate) fn from_setting(key: &'static str, name: &str) -> Result<Self, SettingError> {
        Self::named(name).ok_or_else(|| {
            let unknown = if name == "GSSAPI" { "Kerberos (GSSAPI)" } else { name };
            let known = Self::ALL.map(Self::name).join(", ");
            SettingError::new(key, format!("Corelane has no {unknown}; choose from {known}"))
        })
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// It never quotes a secret.
#[derive(Debug, thiserror::Error)]
#[error("{key}: {problem}")]
pub(crate) struct SettingError {
    pub key: &'static str,
    pub problem: String,
}

impl SettingError {
    fn new(key: &'static str, problem: impl Into<String>) -> Self {
        Self { key, problem: problem.into() }
    }
}

/// Why a login failed. This is for the audit log: the client learns none of it.
#[derive(Debug, PartialEq, Eq)]
struct Failure {
    /// Whom the client claimed to be.
    user: Option<String>,
    cause: &'static str,
}

impl Failure {
    const MALFORMED: Self = Self::because("the message is malformed");

    const fn because(cause: &'static str) -> Self {
        Self { user: None, cause }
    }

    fn of(user: &str, cause: &'static str) -> Self {
        Self { user: Some(user.to_owned()), cause }
    }
}

/// SASL lets a client ask to act as somebody else. Kafka allows that only for oneself.
fn check_acts_as(user: &str, acts_as: &str) -> Result<(), Failure> {
    match acts_as.is_empty() || acts_as == user {
        true => Ok(()),
        false => Err(Failure::of(user, "it asks to act as another user")),
    }
}
