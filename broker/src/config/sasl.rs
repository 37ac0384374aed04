//! From the SASL settings, with their prefixes for a listener and a mechanism, to a node's logins.

use super::{
    Config, ConfigError, Role, SaslSettings, Secret, per_listener, setting::items, table,
    values::Values,
};
use crate::security::sasl::{Credentials, Gate, Logins, Mechanism, Offer, SettingError};

const MECHANISMS: &str = "sasl.enabled.mechanisms";
const JAAS: &str = "sasl.jaas.config";

/// The settings of one listener, or of one of its mechanisms.
struct Scope {
    prefix: String,
    values: Values,
}

impl Scope {
    fn of_listener(config: &Config, listener: &str) -> Result<Self, ConfigError> {
        let prefix = per_listener::prefix(listener);
        Ok(Self { values: config.values.overlaid(&prefix)?, prefix })
    }

    fn for_mechanism(&self, mechanism: Mechanism) -> Result<Self, ConfigError> {
        let prefix = format!("{}{}.", self.prefix, mechanism.name().to_lowercase());
        Ok(Self { values: self.values.overlaid(&prefix)?, prefix })
    }

    fn mechanism(&self, key: &'static str, name: &str) -> Result<Mechanism, ConfigError> {
        Mechanism::from_setting(key, name).map_err(|error| self.refuse(error))
    }

    fn get(&self, key: &str) -> Option<String> {
        table::broker_setting(key).and_then(|_| self.values.get(key)).map(String::from)
    }

    fn refuse(&self, SettingError { key, problem }: SettingError) -> ConfigError {
        let (prefix, origin) = (&self.prefix, self.values.origin(key));
        // An address may hold a password too.
        let is_secret = key == JAAS || key.ends_with(".url");
        let problem = match self.get(key) {
            None => format!("{prefix}{key} is not set: {problem}"),
            Some(_) if is_secret => format!("{prefix}{key}={}: {problem}", Secret::SHOWN),
            Some(value) => format!("{key}={value}: {problem}"),
        };
        ConfigError { origin, problem }
    }

    fn gate(&self) -> Result<Gate, ConfigError> {
        let mut offers = Vec::new();
        for name in items(self.values.get(MECHANISMS).unwrap_or_default()) {
            let mechanism = self.mechanism(MECHANISMS, name)?;
            let scope = self.for_mechanism(mechanism)?;
            let offer = Offer::new(mechanism, &SaslSettings::read(&scope.values));
            offers.push(offer.map_err(|error| scope.refuse(error))?);
        }
        match offers.is_empty() {
            true => Err(self.values.refuse(MECHANISMS, "name at least one")),
            false => Ok(Gate::new(offers, &SaslSettings::read(&self.values))),
        }
    }

    /// `key` names the mechanism. A node that has the listener too must offer it there.
    fn credentials(
        &self,
        key: &'static str,
        own: Option<&Gate>,
    ) -> Result<Credentials, ConfigError> {
        let mechanism = self.mechanism(key, self.values.get(key).unwrap_or_default())?;
        if own.is_some_and(|gate| !gate.offers(mechanism)) {
            let problem = format!("add it to {}{MECHANISMS}, or choose from those", self.prefix);
            return Err(self.values.refuse(key, problem));
        }
        let scope = self.for_mechanism(mechanism)?;
        Credentials::for_mechanism(mechanism, &|key| scope.get(key)).map_err(|it| scope.refuse(it))
    }
}

impl Config {
    /// Does no I/O.
    pub(crate) fn logins(&self) -> Result<Logins, ConfigError> {
        let has_sasl = |listener: &str| self.security_protocol(listener).has_sasl();
        let mut logins = Logins::default();
        for listener in self.listeners.iter().filter(|listener| has_sasl(&listener.name)) {
            logins.guard(&listener.name, Scope::of_listener(self, &listener.name)?.gate()?);
        }
        let is_broker = self.process_roles.contains(&Role::Broker);
        for (key, listener, is_called) in [
            ("sasl.mechanism.inter.broker.protocol", self.inter_broker_listener(), is_broker),
            ("sasl.mechanism.controller.protocol", self.controller_listener_name(), true),
        ] {
            if is_called && has_sasl(listener) {
                let own = logins.gate(listener).map(|gate| &**gate);
                let credentials = Scope::of_listener(self, listener)?.credentials(key, own)?;
                logins.call_with(listener, credentials);
            }
        }
        Ok(logins)
    }
}

/// Whether `key` is read behind a listener's prefix.
pub(super) fn is_per_listener(key: &str) -> bool {
    const FOR_ALL_MECHANISMS: [&str; 4] = [
        MECHANISMS,
        "sasl.server.max.receive.size",
        "sasl.server.login.timeout.ms",
        "connection.failed.authentication.delay.ms",
    ];
    let is_per_mechanism = |key: &str| {
        let is_ours = key.starts_with("sasl.") && table::broker_setting(key).is_some();
        (is_ours && !FOR_ALL_MECHANISMS.contains(&key)) || key == "connections.max.reauth.ms"
    };
    let is_mechanism = |name| Mechanism::ALL.iter().any(|it| it.name().to_lowercase() == name);
    match key.split_once('.') {
        Some((name, key)) if is_mechanism(name) => {
            is_per_mechanism(key) && !key.starts_with("sasl.mechanism.")
        }
        _ => {
            is_per_mechanism(key)
                || FOR_ALL_MECHANISMS.contains(&key)
                || key == "principal.builder.class"
        }
    }
}

pub(super) fn check(config: &Config, warnings: &mut Vec<String>) -> Result<(), ConfigError> {
    const TOKEN_KEY: &str = "delegation.token.secret.key";
    if config.values.get(TOKEN_KEY).is_some_and(|key| !key.is_empty()) {
        return Err(config
            .values
            .refuse(TOKEN_KEY, "Corelane has no delegation tokens; remove it"));
    }
    let (guarded, open): (Vec<_>, Vec<_>) = (config.listeners_in_use().into_iter())
        .partition(|listener| config.security_protocol(listener).has_sasl());
    for listener in guarded.iter().chain(&open) {
        Scope::of_listener(config, listener)?;
    }
    open.into_iter().try_for_each(|listener| refuse_own_settings(config, listener))?;
    // Not an error, since one file may serve nodes whose roles give them different listeners.
    if guarded.is_empty() {
        let keys = table::broker_settings().map(|row| row.name).filter(|key| needs_sasl(key));
        warnings.extend(keys.filter(|key| config.is_given(key)).map(|key| {
            let origin = config.values.origin(key);
            format!("{origin}: {key} is ignored: no listener uses SASL_PLAINTEXT or SASL_SSL")
        }));
    }
    config.logins().map(drop)
}

fn needs_sasl(key: &str) -> bool {
    key.starts_with("sasl.") || key.contains(".sasl.") || key.ends_with("connections.max.reauth.ms")
}

/// Whoever gives a listener users takes it to be closed to all others.
fn refuse_own_settings(config: &Config, listener: &str) -> Result<(), ConfigError> {
    let prefix = per_listener::prefix(listener);
    let mut own = config.values.with_prefix(&prefix);
    let Some((key, _, origin)) = own.find(|(key, ..)| is_per_listener(key) && needs_sasl(key))
    else {
        return Ok(());
    };
    let problem = format!(
        "{prefix}{key} cannot be honoured, since {listener} uses {}, which asks for no login; \
         change that in listener.security.protocol.map, or remove the setting",
        config.security_protocol(listener).name()
    );
    Err(ConfigError { origin: origin.clone(), problem })
}

#[cfg(test)]
mod tests {
    use super::is_per_listener;

    #[test]
    fn a_misspelt_mechanism_or_key_does_not_count_as_read() {
        for key in ["sasl.jaas.config", "scram-sha-512.connections.max.reauth.ms"] {
            assert!(is_per_listener(key), "{key}");
        }
        for key in [
            "plain.sasl.jaas.confg",
            "PLAIN.sasl.jaas.config",
            "scram.connections.max.reauth.ms",
            "plain.sasl.enabled.mechanisms",
            "gssapi.sasl.jaas.config",
        ] {
            assert!(!is_per_listener(key), "{key}");
        }
    }
}
