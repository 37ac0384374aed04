//! Listens for clients, and deals their connections out to the cores.

use std::{cell::RefCell, fmt, io, sync::Arc, time::Duration};

use corelane_quorum::Endpoint;
use futures_util::future::join_all;

use super::NodeError;
use crate::{
    client_quota::Gate,
    config::{self, Config},
    connection::Connection,
    metrics::events,
    platform::{Io, Listener},
    shard::{Cores, View},
};

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);
const WARN_AT_MOST_EVERY: Duration = Duration::from_secs(10);
const LONGEST_WAIT_FOR_PORT: Duration = Duration::from_secs(2);
const PORT_RETRY: Duration = Duration::from_millis(5);

pub(super) async fn bind(io: &Io, wanted: &config::Listener) -> Result<Listener, NodeError> {
    let address = format!("{}:{}", wanted.host, wanted.port);
    let listener = listen_once_free(io, &wanted.host, wanted.port).await;
    listener.map_err(|source| NodeError::Listen { address, source })
}

/// The kernel takes a killed node's rings apart in the background, and they hold its port until then.
pub(crate) async fn listen_once_free(io: &Io, host: &str, port: u16) -> io::Result<Listener> {
    let deadline = io.now() + LONGEST_WAIT_FOR_PORT;
    loop {
        match io.listen(host, port).await {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && io.now() < deadline => {
                io.sleep(PORT_RETRY).await;
            }
            outcome => return outcome,
        }
    }
}

/// The listeners that serve clients, by name.
pub(super) struct Listeners(Vec<(Arc<str>, Listener)>);

impl Listeners {
    pub(super) async fn bind(io: &Io, config: &Config) -> Result<Self, NodeError> {
        let mut bound = Vec::new();
        for wanted in config.broker_listeners() {
            bound.push((wanted.name.as_str().into(), bind(io, wanted).await?));
        }
        Ok(Self(bound))
    }

    pub(super) fn advertised(&self, io: &Io, config: &Config) -> Vec<Endpoint> {
        let endpoints = self.0.iter().filter_map(|(name, bound)| {
            let told = config.advertised(name, bound.local_addr().port(), &io.host_name())?;
            Some(Endpoint { name: told.name, host: told.host, port: told.port })
        });
        endpoints.collect()
    }

    /// Accepts up to `capacity` connections at a time, within the limits of the latest `view`.
    /// Dropping the future stops the listening.
    pub(super) async fn accept(
        self,
        io: &Io,
        view: &RefCell<Arc<View>>,
        cores: &Cores,
        capacity: usize,
    ) {
        let gate = RefCell::new(Gate::new(capacity));
        let accept = async |(name, listener): &(Arc<str>, Listener)| {
            let mut quiet_until = io.now();
            let mut warn = |problem: &dyn fmt::Display| {
                if io.now() >= quiet_until {
                    quiet_until = io.now() + WARN_AT_MOST_EVERY;
                    tracing::warn!("{name} turns connections away: {problem}");
                }
            };
            let mut config = view.borrow().config.clone();
            let mut limits = config.connection_limits(name);
            for core in cores.in_turn() {
                let socket = match io.accept(listener).await {
                    Ok(socket) => socket,
                    Err(error) => {
                        warn(&error);
                        io.sleep(PAUSE_AFTER_ERROR).await;
                        continue;
                    }
                };
                let view = view.borrow().clone();
                if !Arc::ptr_eq(&config, &view.config) {
                    config = view.config.clone();
                    limits = config.connection_limits(name);
                }
                let caller = (&**name, socket.peer_addr().ip().to_canonical());
                let admitted =
                    gate.borrow_mut().admit(caller, &limits, view.image.client_quotas(), io.now());
                let Ok((admission, pause)) = admitted.inspect_err(|why| warn(why)) else {
                    events::CONNECTIONS_REFUSED.add(1);
                    continue;
                };
                events::CONNECTIONS_ACCEPTED.add(1);
                // A socket that refuses a size keeps the kernel's, which works as well.
                _ = socket.set_buffer_sizes(
                    config.socket_send_buffer_bytes,
                    config.socket_receive_buffer_bytes,
                );
                let name = name.clone();
                cores.post(core, |shard| Connection::admit(shard, socket, name, admission));
                if !pause.is_zero() {
                    io.sleep(pause).await;
                }
            }
        };
        join_all(self.0.iter().map(accept)).await;
    }
}

impl fmt::Display for Listeners {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each: Vec<_> = self
            .0
            .iter()
            .map(|(name, listener)| format!("{name}://{}", listener.local_addr()))
            .collect();
        f.write_str(&each.join(", "))
    }
}
