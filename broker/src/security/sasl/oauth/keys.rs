//! An issuer's current keys, shared by all cores and fetched on helper threads.

use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{Endpoint, jwks::KeySet};
use crate::{
    config::SaslSettings,
    platform::{Instant, Io},
};

/// Reading a file troubles nobody, so it is done at least this often.
const FILE_INTERVAL: Duration = Duration::from_secs(2);
const WAITING_PAUSE: Duration = Duration::from_millis(10);

pub(in crate::security::sasl) struct Keys {
    endpoint: Endpoint,
    refresh: Duration,
    first_pause: Duration,
    longest_pause: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    keys: Arc<KeySet>,
    /// Fetches are numbered as they begin, so that a slow one cannot bring back withdrawn keys.
    last_begun: u64,
    last_stored: u64,
    /// Strangers can send tokens with unknown keys, so those cause no fetch before this.
    next_search_at: Instant,
    /// While a search is under way: when it gives up.
    searching_until: Instant,
}

impl State {
    fn begin_fetch(&mut self) -> u64 {
        self.last_begun += 1;
        self.last_begun
    }

    fn store(&mut self, fetch: u64, keys: KeySet) {
        if fetch > self.last_stored {
            (self.last_stored, self.keys) = (fetch, Arc::new(keys));
        }
    }
}

impl Keys {
    pub fn new(endpoint: Endpoint, settings: &SaslSettings) -> Arc<Self> {
        let limit = if endpoint.is_file() { FILE_INTERVAL } else { Duration::MAX };
        let span = |ms| Duration::from_millis(ms).min(limit);
        Arc::new(Self {
            refresh: span(settings.jwks_refresh_ms),
            first_pause: span(settings.jwks_retry_backoff_ms),
            longest_pause: span(settings.jwks_retry_backoff_max_ms),
            endpoint,
            state: Mutex::default(),
        })
    }

    pub fn current(&self) -> Arc<KeySet> {
        self.state.lock().unwrap().keys.clone()
    }

    /// Gets the first keys, and then keeps them fresh for as long as this core runs.
    pub async fn start(self: &Arc<Self>, io: &Io) -> io::Result<()> {
        let (mut pause, give_up_at) = (self.first_pause, io.now() + self.longest_pause);
        while let Err(error) = self.fetch(io).await {
            if self.endpoint.is_file() || io.now() + pause > give_up_at {
                return Err(error);
            }
            io.sleep(pause).await;
            pause *= 2;
        }
        if self.current().is_empty() {
            let problem = "it has no RSA, P-256, P-384 or Ed25519 key for signatures";
            return Err(self.endpoint.unusable(problem));
        }
        io.spawn(self.clone().keep_fresh(io.clone()));
        Ok(())
    }

    async fn keep_fresh(self: Arc<Self>, io: Io) {
        loop {
            io.sleep(self.refresh).await;
            let mut pause = self.first_pause;
            while let Err(error) = self.fetch(&io).await {
                if pause == self.first_pause {
                    tracing::warn!("keeping the keys for OAUTHBEARER as they are: {error}");
                }
                io.sleep(pause.min(self.longest_pause)).await;
                pause = pause.saturating_mul(2);
            }
        }
    }

    /// For a token that no key verifies: fetches the keys, or waits for the login that does.
    pub async fn search(self: &Arc<Self>, io: &Io) {
        if self.claim_search(io.now()) {
            let keys = self.clone();
            // The helper also ends the search, since this future may be dropped.
            let search = io.run_blocking(move || {
                let fetched = keys.fetch_blocking();
                keys.state.lock().unwrap().searching_until = Instant::ZERO;
                fetched
            });
            if let Err(error) = search.await.flatten() {
                tracing::warn!("cannot look for a new key for OAUTHBEARER: {error}");
            }
        }
        while io.now() < self.state.lock().unwrap().searching_until {
            io.sleep(WAITING_PAUSE).await;
        }
    }

    fn claim_search(&self, now: Instant) -> bool {
        let mut state = self.state.lock().unwrap();
        let is_due = now >= state.next_search_at.max(state.searching_until);
        if is_due {
            state.next_search_at = now + self.longest_pause;
            state.searching_until = now + self.endpoint.patience();
        }
        is_due
    }

    async fn fetch(self: &Arc<Self>, io: &Io) -> io::Result<()> {
        let keys = self.clone();
        io.run_blocking(move || keys.fetch_blocking()).await?
    }

    fn fetch_blocking(&self) -> io::Result<()> {
        let number = self.state.lock().unwrap().begin_fetch();
        let keys = KeySet::parse(&self.endpoint.get()?).map_err(|it| self.endpoint.unusable(it))?;
        self.state.lock().unwrap().store(number, keys);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fetch_that_is_overtaken_does_not_bring_back_a_withdrawn_key() {
        let mut state = State::default();
        let (slow, later) = (state.begin_fetch(), state.begin_fetch());

        state.store(later, KeySet::default());
        state.store(slow, KeySet::parse(include_bytes!("rsa-signatures.json")).unwrap());

        assert!(state.keys.is_empty());
    }
}
