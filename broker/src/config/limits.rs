//! What the settings allow clients.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use super::{Config, ConfigError, setting::items, table::quotas::QuotaSettings, values::Field};

const MAX_CONNECTIONS: &str = "max.connections";
const CREATION_RATE: &str = "max.connection.creation.rate";
const OVERRIDES: &str = "max.connections.per.ip.overrides";
const UNLIMITED: u32 = i32::MAX as u32;

/// The limits on the connections of one listener.
#[derive(Clone, Debug)]
pub(crate) struct ConnectionLimits {
    /// The limits for the whole broker do not hold between brokers, so clients cannot crowd them out.
    pub is_between_brokers: bool,
    pub in_all: usize,
    pub on_listener: usize,
    pub per_address: usize,
    pub overrides: BTreeMap<IpAddr, usize>,
    pub rate_in_all: Option<u32>,
    pub rate_on_listener: Option<u32>,
}

impl QuotaSettings {
    pub(crate) fn burst(&self) -> Duration {
        Duration::from_secs(
            u64::from(self.window_seconds) * u64::from(self.window_count - 1).max(1),
        )
    }
}

impl Config {
    pub(crate) fn connection_limits(&self, listener: &str) -> ConnectionLimits {
        limits(self, listener).expect("they were checked when the settings were read")
    }
}

pub(super) fn check(config: &Config) -> Result<(), ConfigError> {
    config.listeners.iter().try_for_each(|listener| limits(config, &listener.name).map(drop))
}

fn limits(config: &Config, listener: &str) -> Result<ConnectionLimits, ConfigError> {
    let own = config.values.overlaid(&format!("listener.name.{}.", listener.to_lowercase()))?;
    // A value that the listener only inherits is the limit for all listeners together.
    let own_value = |key| {
        let is_own =
            own.origin(key) != config.values.origin(key) || own.get(key) != config.values.get(key);
        if is_own { u32::read(key, own.get(key)) } else { UNLIMITED }
    };
    let overrides = items(&config.quotas.per_ip_overrides).map(|item| {
        let (address, count) = item.rsplit_once(':')?;
        let address: IpAddr = address.trim().trim_matches(['[', ']']).parse().ok()?;
        Some((address.to_canonical(), count.trim().parse().ok()?))
    });
    let overrides: BTreeMap<_, _> = overrides.collect::<Option<_>>().ok_or_else(|| {
        config.values.refuse(OVERRIDES, "write each as IP-address:count, like 10.0.0.1:500")
    })?;
    if config.quotas.max_connections_per_ip == 0 && overrides.is_empty() {
        let problem = format!("nobody could connect; raise it, or set {OVERRIDES}");
        return Err(config.values.refuse("max.connections.per.ip", problem));
    }
    Ok(ConnectionLimits {
        is_between_brokers: config.controller_listener().is_some_and(|it| it.name == listener)
            || (listener == config.inter_broker_listener()
                && config.broker_listeners().count() > 1),
        in_all: config.max_connections,
        on_listener: own_value(MAX_CONNECTIONS) as usize,
        per_address: config.quotas.max_connections_per_ip,
        overrides,
        rate_in_all: Some(config.quotas.connection_rate).filter(|rate| *rate < UNLIMITED),
        rate_on_listener: Some(own_value(CREATION_RATE)).filter(|rate| *rate < UNLIMITED),
    })
}
