//! The node's roles and the controller quorum that it belongs to.

use std::{collections::BTreeSet, net::IpAddr, time::Duration};

use corelane_protocol::BrokerId;
use corelane_quorum::Endpoint;

use super::{Address, Config, ConfigError, Listener};

const ROLES: &str = "process.roles";
const VOTERS: &str = "controller.quorum.voters";
const SERVERS: &str = "controller.quorum.bootstrap.servers";
const LISTENER_NAMES: &str = "controller.listener.names";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Broker,
    Controller,
}

impl Role {
    pub(super) fn parse(text: &str) -> Option<Self> {
        match text {
            "broker" => Some(Self::Broker),
            "controller" => Some(Self::Controller),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Voter {
    pub id: BrokerId,
    pub address: Address,
}

impl Voter {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (id, address) = text.split_once('@')?;
        let id = id.parse().ok().filter(|id| *id >= 0)?;
        Some(Self { id: BrokerId(id), address: parse_server(address)? })
    }
}

/// Reads `host:port`. As in Kafka, a `NAME://` before it is allowed and means nothing.
pub(super) fn parse_server(text: &str) -> Option<Address> {
    let address = text.split_once("://").map_or(text, |(_, address)| address);
    Address::parse(address).filter(|address| !address.host.is_empty())
}

pub(super) fn check(config: &Config) -> Result<(), ConfigError> {
    let Config { values, node_id, controller_quorum_voters: voters, .. } = config;
    if config.process_roles.is_empty() {
        return Err(values.refuse(ROLES, "a node needs a role; set it to broker,controller"));
    }
    let ids: BTreeSet<_> = voters.iter().map(|voter| voter.id).collect();
    if ids.len() != voters.len() {
        return Err(values.refuse(VOTERS, "an id appears twice; give each voter its own"));
    }
    if !config.process_roles.contains(&Role::Controller) {
        if ids.contains(node_id) {
            let problem = format!(
                "node {node_id} is named as a voter, but it is only a broker; give it another \
                 node.id, or add the controller role to {ROLES}"
            );
            return Err(values.refuse(VOTERS, problem));
        }
        if voters.is_empty() && config.controller_quorum_bootstrap_servers.is_empty() {
            let problem = format!(
                "a broker needs a controller quorum, and neither {VOTERS} nor {SERVERS} names \
                 one; for a node that runs alone, set {ROLES}=broker,controller"
            );
            return Err(values.refuse(ROLES, problem));
        }
        return Ok(());
    }
    if !voters.is_empty() && !ids.contains(node_id) {
        let problem = format!("a controller must be among the voters, but node.id is {node_id}");
        return Err(values.refuse(VOTERS, problem));
    }
    if config.controller_listener_names.is_empty() && !config.runs_alone() {
        let problem = format!(
            "a controller in a cluster needs a listener of its own; add one like \
             CONTROLLER://:9093 to listeners, and name it in {LISTENER_NAMES}"
        );
        return Err(values.refuse(if voters.is_empty() { SERVERS } else { VOTERS }, problem));
    }
    if let Some(listener) = config.broker_listeners().next()
        && !config.process_roles.contains(&Role::Broker)
    {
        let problem = format!(
            "{} is not in {LISTENER_NAMES}, and a node that is only a controller serves no \
             clients; remove it, or add the broker role to {ROLES}",
            listener.name
        );
        return Err(values.refuse("listeners", problem));
    }
    let is_listening = |name: &&String| config.listeners.iter().any(|l| l.name == **name);
    match config.controller_listener_names.iter().find(|name| !is_listening(name)) {
        None => Ok(()),
        Some(name) => Err(values.refuse(
            LISTENER_NAMES,
            format!("listeners has none named {name}; add one like {name}://localhost:9093"),
        )),
    }
}

impl Config {
    /// Whether the settings name no controller but this node.
    pub(crate) fn runs_alone(&self) -> bool {
        let names_no_other = match (
            &self.controller_quorum_voters[..],
            &self.controller_quorum_bootstrap_servers[..],
        ) {
            ([], []) | ([_], _) => true,
            ([], [only]) => is_own_controller(self, only),
            _ => false,
        };
        names_no_other && self.process_roles.contains(&Role::Controller)
    }

    /// The configured controllers, this one among them. A node that runs alone looks for none.
    pub(crate) fn seed_addresses(&self) -> impl Iterator<Item = &Address> {
        let voters = &self.controller_quorum_voters;
        let servers = self.controller_quorum_bootstrap_servers.iter().filter(|_| voters.is_empty());
        voters.iter().map(|voter| &voter.address).chain(servers).filter(|_| !self.runs_alone())
    }

    /// The listener on which this node serves as a controller.
    pub(crate) fn controller_listener(&self) -> Option<&Listener> {
        let name = self.controller_listener_names.first()?;
        let listener = self.listeners.iter().find(|listener| listener.name == *name);
        listener.filter(|_| self.process_roles.contains(&Role::Controller))
    }

    /// Where other nodes reach that listener, now that it has `bound_port` on `host_name`.
    pub(crate) fn controller_endpoint(&self, bound_port: u16, host_name: &str) -> Option<Endpoint> {
        let listener = self.controller_listener()?;
        let name = listener.name.clone();
        if let Some(me) =
            self.controller_quorum_voters.iter().find(|voter| voter.id == self.node_id)
        {
            return Some(Endpoint { name, host: me.address.host.clone(), port: me.address.port });
        }
        let told = self.advertised(&name, bound_port, host_name);
        let told = told.unwrap_or_else(|| Listener { port: bound_port, ..listener.clone() });
        let is_anywhere = told.host.is_empty() || told.is_wildcard_address();
        let host = if is_anywhere { host_name.to_owned() } else { told.host };
        Some(Endpoint { name, host, port: told.port })
    }

    pub(crate) fn session_timeout(&self) -> Duration {
        Duration::from_millis(self.broker_session_timeout_ms)
    }

    /// A session outlasts three heartbeats, whatever the settings say.
    pub(crate) fn heartbeat_interval(&self) -> Duration {
        Duration::from_millis(self.broker_heartbeat_interval_ms).min(self.session_timeout() / 3)
    }

    pub(crate) fn rebalance_interval(&self) -> Duration {
        Duration::from_secs(self.leader_imbalance_check_interval_seconds)
    }
}

fn is_own_controller(config: &Config, server: &Address) -> bool {
    let own = || config.listeners.iter().chain(&config.advertised_listeners);
    let is_own_host = server.host.eq_ignore_ascii_case("localhost")
        || server.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        || own().any(|listener| listener.host.eq_ignore_ascii_case(&server.host));
    is_own_host && own().any(|l| config.is_for_controller(l) && [0, server.port].contains(&l.port))
}
