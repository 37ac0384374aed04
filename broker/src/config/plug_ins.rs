//! Java plug-ins that a node would be less protected without, so that they cannot be passed over.

use super::{Config, ConfigError, hints, setting::items, table};

const GUARDS: [&str; 3] = [
    "alter.config.policy.class.name",
    "client.quota.callback.class",
    "create.topic.policy.class.name",
];

pub(super) fn check(config: &Config) -> Result<(), ConfigError> {
    let values = &config.values;
    match GUARDS.into_iter().find(|key| values.given(key).is_some_and(|it| !it.is_empty())) {
        Some(key) => {
            Err(values.refuse(key, "Corelane loads no Java class; use ACLs or quotas instead"))
        }
        None => refuse_placeholders(config),
    }
}

/// Left as it is, the text `${file:/etc/secrets:admin}` would itself be the password.
fn refuse_placeholders(Config { values, .. }: &Config) -> Result<(), ConfigError> {
    let providers = values.layers.applied.iter().rfind(|it| it.key == "config.providers");
    for provider in providers.into_iter().flat_map(|it| items(&it.value)) {
        let start = format!("${{{provider}:");
        let rows = table::broker_settings()
            .filter_map(|row| Some((row.name, values.given(row.name)?, values.origin(row.name))));
        let prefixed = values.with_prefix("").map(|(key, value, at)| (key, value, at.clone()));
        let found = (rows.into_iter().find(|(_, value, _)| value.contains(&start)))
            .or_else(|| prefixed.into_iter().find(|(_, value, _)| value.contains(&start)));
        if let Some((key, _, origin)) = found {
            let problem = format!(
                "{} has a placeholder for config.providers, which only a JVM can fill in; \
                 write the value itself",
                hints::shortened(key).escape_debug()
            );
            return Err(ConfigError { origin, problem });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_class_stops_the_start() {
        for key in GUARDS {
            let error = Config::from_text(&format!("{key}=a.B")).unwrap_err().to_string();
            assert!(error.contains(key) && error.contains("no Java class"), "{error}");
            Config::from_text(&format!("{key}=")).unwrap();
        }
    }

    #[test]
    fn a_placeholder_never_becomes_a_password() {
        let jaas = "org.apache.kafka.common.security.plain.PlainLoginModule required \
                    user_ann=\"${env:ANN}\" user_bob=\"hunter2\";";
        for key in ["sasl.jaas.config", "listener.name.sasl_plaintext.plain.sasl.jaas.config"] {
            let load = |providers| {
                Config::from_text(&format!(
                    "listeners=PLAINTEXT://:1,SASL_PLAINTEXT://:2\nsasl.enabled.mechanisms=PLAIN\n\
                     {key}={jaas}\nconfig.providers={providers}"
                ))
            };

            let error = load("file, env").unwrap_err().to_string();
            assert!(error.contains(&format!("line 3: {key} has a placeholder")), "{error}");
            assert!(!error.contains("hunter2"));
            load("file").unwrap();
        }
    }
}
