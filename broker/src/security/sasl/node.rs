//! All of a node's logins: those that its listeners ask for, and its own at other nodes.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{Credentials, Gate, Lease};
use crate::{
    platform::{Instant, Io},
    transport::Stream,
};

const WARN_AT_MOST_EVERY: Duration = Duration::from_secs(10);

/// Both maps are by listener, and hold only those with SASL.
#[derive(Default)]
pub(crate) struct Logins {
    gates: BTreeMap<String, Arc<Gate>>,
    own: BTreeMap<String, Arc<Credentials>>,
    quiet_until: Mutex<Instant>,
}

impl Logins {
    pub(crate) fn guard(&mut self, listener: &str, gate: Gate) {
        self.gates.insert(listener.to_owned(), Arc::new(gate));
    }

    pub(crate) fn call_with(&mut self, listener: &str, credentials: Credentials) {
        self.own.insert(listener.to_owned(), Arc::new(credentials));
    }

    pub(crate) fn gate(&self, listener: &str) -> Option<&Arc<Gate>> {
        self.gates.get(listener)
    }

    /// Fetches the keys for tokens, and has this core keep them fresh.
    pub(crate) async fn start(&self, io: &Io) -> io::Result<()> {
        for keys in self.gates.values().filter_map(|gate| gate.keys()) {
            keys.start(io).await?;
        }
        Ok(())
    }

    /// Logs in on a new connection to another node's `listener`, if that has SASL.
    pub(crate) async fn log_in(
        &self,
        io: &Io,
        listener: &str,
        stream: &mut Stream,
    ) -> io::Result<()> {
        let Some(credentials) = self.own.get(listener) else { return Ok(()) };
        let outcome = Box::pin(credentials.log_in(io, stream)).await;
        if let Err(error) = &outcome
            && error.kind() == io::ErrorKind::PermissionDenied
            && self.may_warn(io.now())
        {
            tracing::warn!("{listener} at {} turns this node away: {error}", stream.peer_addr());
        }
        stream.lease = outcome?
            .map(|pause| Lease { credentials: credentials.clone(), renew_at: io.now() + pause });
        Ok(())
    }

    fn may_warn(&self, now: Instant) -> bool {
        let mut quiet_until = self.quiet_until.lock().unwrap();
        let is_due = now >= *quiet_until;
        if is_due {
            *quiet_until = now + WARN_AT_MOST_EVERY;
        }
        is_due
    }
}
