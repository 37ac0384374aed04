//! A client's own token: from a file, or from the issuer by the client-credentials grant.

use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use base64::prelude::*;
use serde_json::Value;

use super::{Endpoint, jwt::claimed_expiry_ms};
use crate::{
    config::Secret,
    platform::{Instant, Io},
};

/// Between two requests to the issuer, and between two looks at one that is under way.
const FETCH_PAUSE: Duration = Duration::from_millis(500);
const WAITING_PAUSE: Duration = Duration::from_millis(10);

/// What the issuer is asked.
pub(in crate::security::sasl) struct Grant {
    authorization: Secret,
    form: String,
}

impl Grant {
    /// RFC 6749 wants the id and secret encoded. Few issuers do, so it is a choice.
    pub fn new(id: &str, secret: &str, scope: Option<&str>, encodes_header: bool) -> Self {
        let [id, secret] =
            [id, secret].map(|it| if encodes_header { form_encode(it) } else { it.to_owned() });
        let basic = BASE64_STANDARD.encode(format!("{id}:{secret}"));
        let scope = scope.map(|scope| format!("&scope={}", form_encode(scope))).unwrap_or_default();
        Self {
            authorization: Secret::new(format!("Basic {basic}")),
            form: format!("grant_type=client_credentials{scope}"),
        }
    }
}

fn form_encode(text: &str) -> String {
    let encode = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._*".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(encode).collect()
}

/// One token serves all of a node's connections, and one request at a time renews it.
pub(in crate::security::sasl) struct TokenSource {
    endpoint: Endpoint,
    /// `None` for a file.
    grant: Option<Grant>,
    /// The share of a token's life after which another is fetched.
    refresh_factor: f64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    token: Option<Secret>,
    refresh_at_ms: i64,
    expires_ms: i64,
    next_fetch_at: Instant,
}

impl TokenSource {
    pub fn new(endpoint: Endpoint, grant: Option<Grant>, refresh_factor: f64) -> Arc<Self> {
        Arc::new(Self { endpoint, grant, refresh_factor, state: Mutex::default() })
    }

    pub async fn current(self: &Arc<Self>, io: &Io) -> io::Result<Secret> {
        loop {
            let (now, now_ms) = (io.now(), io.wall_ms());
            if self.claim_fetch(now, now_ms) {
                let source = self.clone();
                // The helper also stores the outcome, since this future may be dropped.
                let fetched = io.run_blocking(move || source.renew(now, now_ms)).await.flatten();
                return fetched.or_else(|error| {
                    tracing::warn!("cannot get a new token for OAUTHBEARER: {error}");
                    self.unexpired(io.wall_ms()).ok_or(error)
                });
            }
            match self.unexpired(now_ms) {
                Some(token) => return Ok(token),
                None => io.sleep(WAITING_PAUSE).await,
            }
        }
    }

    /// A server has refused the token, perhaps because its key was withdrawn.
    pub fn doubt(&self) {
        self.state.lock().unwrap().refresh_at_ms = i64::MIN;
    }

    fn unexpired(&self, now_ms: i64) -> Option<Secret> {
        let state = self.state.lock().unwrap();
        state.token.clone().filter(|_| now_ms < state.expires_ms)
    }

    fn claim_fetch(&self, now: Instant, now_ms: i64) -> bool {
        let mut state = self.state.lock().unwrap();
        let is_due = now_ms >= state.refresh_at_ms && now >= state.next_fetch_at;
        if is_due {
            state.next_fetch_at = now + self.endpoint.patience();
        }
        is_due
    }

    fn renew(&self, now: Instant, now_ms: i64) -> io::Result<Secret> {
        let fetched = self.fetch_blocking();
        let mut state = self.state.lock().unwrap();
        state.next_fetch_at = now + FETCH_PAUSE;
        let token = fetched?;
        let expires_ms = claimed_expiry_ms(token.expose()).filter(|at| *at > now_ms);
        let problem = "its token has expired, or is no JWT with an expiry";
        state.expires_ms = expires_ms.ok_or_else(|| self.endpoint.unusable(problem))?;
        let fresh_ms = (state.expires_ms - now_ms) as f64 * self.refresh_factor;
        state.refresh_at_ms = now_ms.saturating_add(fresh_ms as i64);
        Ok(state.token.insert(token).clone())
    }

    pub fn fetch_blocking(&self) -> io::Result<Secret> {
        let Some(grant) = &self.grant else {
            return Ok(Secret::new(String::from_utf8_lossy(&self.endpoint.get()?).trim()));
        };
        let reply = self.endpoint.post(&grant.authorization, &grant.form)?;
        let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
        let token = reply["access_token"].as_str().or(reply["id_token"].as_str());
        token.map(Secret::new).ok_or_else(|| self.endpoint.unusable("it sent no access_token"))
    }
}
