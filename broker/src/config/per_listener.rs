//! Keys of the form `listener.name.<name>.<key>`, which hold for that listener alone.

use super::{Config, ConfigError, hints, sasl, table};

const PREFIX: &str = "listener.name.";

/// Whether some feature reads `key` for each listener.
fn is_honoured(key: &str) -> bool {
    (key.starts_with("ssl.") && table::broker_setting(key).is_some())
        || sasl::is_per_listener(key)
        || ["max.connections", "max.connection.creation.rate"].contains(&key)
}

pub(super) fn prefix(listener: &str) -> String {
    format!("{PREFIX}{}.", listener.to_lowercase())
}

pub(super) fn check(config: &Config, warnings: &mut Vec<String>) -> Result<(), ConfigError> {
    let listeners = config.listeners_in_use();
    for (rest, _, origin) in config.values.with_prefix(PREFIX) {
        let shown = format!("{PREFIX}{}", hints::shortened(rest).escape_debug());
        let named = listeners.iter().filter_map(|listener| {
            let (name, key) = rest.split_at_checked(listener.len())?;
            Some((name, key.strip_prefix('.')?)).filter(|_| name.eq_ignore_ascii_case(listener))
        });
        let why = match named.max_by_key(|(name, _)| name.len()) {
            None => "this node uses no listener of that name",
            Some((_, key)) if !is_honoured(key) => "a listener has no such setting of its own",
            Some((name, _)) if name == name.to_lowercase() => continue,
            // Kafka passes over it in silence, and with it over the protection that it asks for.
            Some(_) => {
                let problem = format!("{shown}: write the listener's name in lower case");
                return Err(ConfigError { origin: origin.clone(), problem });
            }
        };
        warnings.push(format!("{origin}: {shown} is ignored: {why}"));
    }
    Ok(())
}
