//! OAUTHBEARER (RFC 7628): one message with a signed token.

mod endpoint;
mod jwks;
mod jwt;
mod keys;
mod token;

pub(super) use self::{
    endpoint::{Endpoint, Timeouts},
    jwt::{Expected, Rejection, Token},
    keys::Keys,
    token::{Grant, TokenSource},
};
use super::scram::split_header;

const SEPARATOR: char = '\x01';
/// The server's challenge for a token that it does not take.
pub(super) const REFUSAL: &str = r#"{"status":"invalid_token"}"#;

pub(super) fn message(token: &str, extensions: &[(String, String)]) -> Vec<u8> {
    let extensions = extensions.iter().map(|(key, value)| format!("{key}={value}{SEPARATOR}"));
    let extensions: String = extensions.collect();
    format!("n,,{SEPARATOR}auth=Bearer {token}{SEPARATOR}{extensions}{SEPARATOR}").into_bytes()
}

/// Returns whom the client asks to act as, and its token. Extensions are passed over.
pub(super) fn parse_message(message: &[u8]) -> Option<(String, &str)> {
    let (acts_as, rest) = split_header(str::from_utf8(message).ok()?)?;
    let pairs = rest.strip_prefix(SEPARATOR)?.strip_suffix("\x01\x01")?;
    let auth = pairs.split(SEPARATOR).find_map(|pair| pair.strip_prefix("auth="))?;
    let (scheme, token) = auth.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| (acts_as, token.trim_start_matches(' ')))
}
