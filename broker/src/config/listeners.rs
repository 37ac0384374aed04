//! Where the node listens, and what it tells clients to connect to.

use std::collections::BTreeSet;

use corelane_quorum::{Broker, Endpoint};

use super::{
    Config, ConfigError, Listener, Role, SecurityProtocol, address::parse_mapping, setting::items,
};

const MAP: &str = "listener.security.protocol.map";
const INTER_BROKER_NAME: &str = "inter.broker.listener.name";
const INTER_BROKER_PROTOCOL: &str = "security.inter.broker.protocol";

impl Config {
    /// The listeners that serve clients: all but the controller's.
    pub(crate) fn broker_listeners(&self) -> impl Iterator<Item = &Listener> {
        self.listeners.iter().filter(|listener| !self.is_for_controller(listener))
    }

    /// What to tell the clients of the listener `name`, now that it has `bound_port` on the
    /// machine `host_name`. `None` if `advertised.listeners` leaves it out.
    pub(crate) fn advertised(
        &self,
        name: &str,
        bound_port: u16,
        host_name: &str,
    ) -> Option<Listener> {
        let Listener { name, host, port } = named(&self.advertised_listeners, name)?;
        Some(Listener {
            name: name.clone(),
            host: if host.is_empty() { host_name } else { host }.to_owned(),
            port: if *port == 0 { bound_port } else { *port },
        })
    }

    /// Where this node reaches another broker.
    pub(crate) fn inter_broker_endpoint<'a>(&self, broker: &'a Broker) -> Option<&'a Endpoint> {
        broker.endpoints.iter().find(|endpoint| endpoint.name == self.inter_broker_listener())
    }

    /// The name of the listener on which brokers call each other. Where the settings name none
    /// and there is no PLAINTEXT, it is the first.
    pub(crate) fn inter_broker_listener(&self) -> &str {
        let by_protocol = || self.values.get(INTER_BROKER_PROTOCOL).unwrap_or_default();
        let wanted = self.inter_broker_listener_name.as_deref().unwrap_or_else(by_protocol);
        let named = self.broker_listeners().find(|it| it.name.eq_ignore_ascii_case(wanted));
        named.or(self.broker_listeners().next()).map_or(wanted, |listener| &listener.name)
    }

    /// The name of the listener on which controllers are called, also on a node that has none.
    pub(crate) fn controller_listener_name(&self) -> &str {
        self.controller_listener_names.first().map_or("CONTROLLER", String::as_str)
    }

    /// Every listener that this node opens or calls has been checked to have one.
    pub(crate) fn security_protocol(&self, listener: &str) -> SecurityProtocol {
        self.mapped_protocol(listener).unwrap_or(SecurityProtocol::Plaintext)
    }

    /// The names of the listeners that this node opens, or calls on other nodes.
    pub(crate) fn listeners_in_use(&self) -> BTreeSet<&str> {
        let opened = self.listeners.iter().map(|listener| listener.name.as_str());
        opened.chain(self.controller_listener_names.first().map(String::as_str)).collect()
    }

    pub(crate) fn reads_from_nearest_replica(&self) -> bool {
        self.replica_selector_class.is_some()
    }

    pub(super) fn is_for_controller(&self, listener: &Listener) -> bool {
        self.controller_listener_names.contains(&listener.name)
    }

    fn mapped_protocol(&self, listener: &str) -> Option<SecurityProtocol> {
        let mapped = items(self.values.get(MAP)?)
            .filter_map(parse_mapping)
            .find(|(name, _)| name.eq_ignore_ascii_case(listener));
        // As in Kafka, a controller's listener is never open by omission beside a protected one.
        let is_plain_by_default = self.values.given(MAP).is_none()
            && self.controller_listener_names.iter().any(|name| name == listener)
            && self.listeners.iter().all(|it| {
                SecurityProtocol::parse(&it.name).is_none_or(|it| it == SecurityProtocol::Plaintext)
            });
        mapped
            .map(|(_, protocol)| protocol)
            .or(is_plain_by_default.then_some(SecurityProtocol::Plaintext))
    }
}

fn named<'a>(listeners: &'a [Listener], name: &str) -> Option<&'a Listener> {
    listeners.iter().find(|listener| listener.name == name)
}

fn first_pair(
    listeners: &[Listener],
    matches: impl Fn(&Listener, &Listener) -> bool,
) -> Option<(&Listener, &Listener)> {
    listeners.iter().enumerate().find_map(|(index, later)| {
        Some((listeners[..index].iter().find(|earlier| matches(earlier, later))?, later))
    })
}

pub(super) fn check(config: &Config) -> Result<(), ConfigError> {
    let Config { values, listeners, advertised_listeners, .. } = config;
    for (key, list) in [("listeners", listeners), ("advertised.listeners", advertised_listeners)] {
        if let Some((Listener { name, .. }, _)) = first_pair(list, |a, b| a.name == b.name) {
            return Err(values.refuse(key, format!("{name} appears twice; give each its own name")));
        }
    }
    if let Some((a, b)) = first_pair(listeners, Listener::collides_with) {
        let problem = format!("{} and {} share port {}; give each its own", a.name, b.name, a.port);
        return Err(values.refuse("listeners", problem));
    }
    check_inter_broker(config)?;
    match config.listeners_in_use().into_iter().find(|name| config.mapped_protocol(name).is_none())
    {
        None => Ok(()),
        Some(name) => Err(values.refuse(
            named(listeners, name).map_or("controller.listener.names", |_| "listeners"),
            format!("{name} has no security protocol; add {name}:PLAINTEXT or {name}:SSL to {MAP}"),
        )),
    }
}

fn check_inter_broker(config: &Config) -> Result<(), ConfigError> {
    let values = &config.values;
    let given = |key| Some((key, values.given(key).filter(|value| !value.is_empty())?));
    let (key, name) = match (given(INTER_BROKER_NAME), given(INTER_BROKER_PROTOCOL)) {
        (None, None) => return Ok(()),
        (Some(one), None) | (None, Some(one)) => one,
        (Some(_), Some(_)) => {
            let problem = format!("{INTER_BROKER_NAME} is set too; keep only one of them");
            return Err(values.refuse(INTER_BROKER_PROTOCOL, problem));
        }
    };
    let protocol = config.security_protocol(name).name();
    if !config.inter_broker_listener().eq_ignore_ascii_case(name) {
        Err(values.refuse(key, format!("listeners has no broker listener named {name}")))
    } else if key == INTER_BROKER_PROTOCOL && protocol != name {
        Err(values.refuse(key, format!("{MAP} makes that listener {protocol}")))
    } else {
        Ok(())
    }
}

pub(super) fn check_advertised(
    config: &Config,
    warnings: &mut Vec<String>,
) -> Result<(), ConfigError> {
    let values = &config.values;
    let is_given = values.given("advertised.listeners").is_some();
    let key = if is_given { "advertised.listeners" } else { "listeners" };
    for advertised in &config.advertised_listeners {
        let Listener { name, host, port } = advertised;
        if named(&config.listeners, name).is_none() && !config.is_for_controller(advertised) {
            return Err(values.refuse(key, format!("listeners has none named {name}")));
        }
        if advertised.is_wildcard_address() && (is_given || !config.is_for_controller(advertised)) {
            let problem = format!(
                "this advertises {host}, to which no client can connect; give advertised.listeners \
                 an address that clients reach, like {name}://localhost:{port}"
            );
            return Err(values.refuse(key, problem));
        }
    }
    let (advertised, hidden): (Vec<_>, Vec<_>) = config
        .broker_listeners()
        .partition(|listener| named(&config.advertised_listeners, &listener.name).is_some());
    if advertised.is_empty() && config.process_roles.contains(&Role::Broker) {
        let problem = "no listener is left for clients; \
                       add one that controller.listener.names does not name";
        return Err(values.refuse(key, problem));
    }
    warnings.extend(hidden.iter().map(|Listener { name, .. }| {
        format!("{}: {key} leaves out {name}, so its clients find no broker", values.origin(key))
    }));
    Ok(())
}
