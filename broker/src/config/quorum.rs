//! The node's roles and the controller quorum that it belongs to.

use std::{collections::BTreeSet, net::IpAddr};

use corelane_protocol::BrokerId;

use super::{Address, Config, ConfigError};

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
    let is_listening = |name: &&String| config.listeners.iter().any(|l| l.name == **name);
    match config.controller_listener_names.iter().find(|name| !is_listening(name)) {
        None => Ok(()),
        Some(name) => Err(values.refuse(
            LISTENER_NAMES,
            format!("listeners has none named {name}; add one like {name}://localhost:9093"),
        )),
    }
}

/// Refuses every setup but one node that is its own quorum.
pub(super) fn refuse_cluster(config: &Config) -> Result<(), ConfigError> {
    let refuse = |key, fix| {
        Err(config.values.refuse(key, format!("Corelane runs only as a single node so far; {fix}")))
    };
    let servers = &config.controller_quorum_bootstrap_servers;
    if ![Role::Broker, Role::Controller].iter().all(|role| config.process_roles.contains(role)) {
        return refuse(ROLES, "set it to broker,controller");
    }
    match config.controller_quorum_voters.len() {
        0 if servers.iter().all(|server| is_own_controller(config, server)) => Ok(()),
        0 => refuse(SERVERS, "name only this node's controller listener, or remove the setting"),
        1 => Ok(()),
        _ => refuse(VOTERS, "name only this node, or remove the setting"),
    }
}

fn is_own_controller(config: &Config, server: &Address) -> bool {
    let own = || config.listeners.iter().chain(&config.advertised_listeners);
    let is_own_host = server.host.eq_ignore_ascii_case("localhost")
        || server.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        || own().any(|listener| listener.host.eq_ignore_ascii_case(&server.host));
    is_own_host && own().any(|l| config.is_for_controller(l) && [0, server.port].contains(&l.port))
}
