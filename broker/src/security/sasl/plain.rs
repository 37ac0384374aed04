//! PLAIN (RFC 4616): one message with the user's name and password.

use std::collections::BTreeMap;

use ring::digest::{Digest, SHA256, digest};
use subtle::ConstantTimeEq;

use super::{Failure, SettingError, check_acts_as, jaas};

/// Digests are all of one length, so comparing them tells nothing of a password's.
pub(super) struct Passwords(BTreeMap<String, Digest>);

impl Passwords {
    pub(super) fn new(options: &jaas::Options) -> Result<Self, SettingError> {
        let users = options.with_prefix("user_");
        let users = users.map(|(user, it)| (user.to_owned(), digest(&SHA256, it.as_bytes())));
        let users: BTreeMap<_, _> = users.collect();
        if users.is_empty() {
            let module = jaas::module_of(super::Mechanism::Plain);
            let problem =
                format!("PLAIN has no users; list them like {module} required user_NAME=\"...\";");
            return Err(SettingError::new(jaas::KEY, problem));
        }
        Ok(Self(users))
    }

    /// Returns the user's name.
    pub(super) fn check(&self, message: &[u8]) -> Result<String, Failure> {
        let text = str::from_utf8(message).map_err(|_| Failure::MALFORMED)?;
        let parts: Vec<_> = text.splitn(4, '\0').collect();
        let [acts_as, user, password] = parts[..] else { return Err(Failure::MALFORMED) };
        if user.is_empty() || password.is_empty() {
            return Err(Failure::MALFORMED);
        }
        let (given, known) = (digest(&SHA256, password.as_bytes()), self.0.get(user));
        let is_equal: bool = given.as_ref().ct_eq(known.unwrap_or(&given).as_ref()).into();
        match (known, is_equal) {
            (None, _) => Err(Failure::of(user, "there is no such user")),
            (_, false) => Err(Failure::of(user, "the password is wrong")),
            _ => check_acts_as(user, acts_as).map(|()| user.to_owned()),
        }
    }
}

pub(super) fn message(user: &str, password: &str) -> Vec<u8> {
    format!("\0{user}\0{password}").into_bytes()
}
