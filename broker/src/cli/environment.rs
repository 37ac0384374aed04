//! Settings from the variables that the Apache Kafka container image takes.

#![expect(clippy::disallowed_methods, reason = "they are read before there is a platform")]

use std::{env, fs, io, path::PathBuf};

use corelane_protocol::Uuid;

use super::format::parse_uuid;
use crate::config::Variable;

const PREFIX: &str = "KAFKA_";
const SECRETS_FOLDER: &str = "/etc/kafka/secrets";

/// Each names a file in the secrets folder: a store, or one that holds a password.
const STORES: [(&str, &str); 2] = [
    ("SSL_KEYSTORE_FILENAME", "ssl.keystore.location"),
    ("SSL_TRUSTSTORE_FILENAME", "ssl.truststore.location"),
];
const PASSWORDS: [(&str, &str); 3] = [
    ("SSL_KEY_CREDENTIALS", "ssl.key.password"),
    ("SSL_KEYSTORE_CREDENTIALS", "ssl.keystore.password"),
    ("SSL_TRUSTSTORE_CREDENTIALS", "ssl.truststore.password"),
];

#[derive(Debug, thiserror::Error)]
pub(super) enum BadVariable {
    #[error("cannot read {path}, which {variable} names: {source}")]
    Secret { variable: String, path: PathBuf, source: io::Error },
    #[error("CLUSTER_ID is wrong: {0}")]
    ClusterId(&'static str),
}

#[derive(Debug, PartialEq)]
enum Meaning {
    Setting(String),
    Store(&'static str),
    Password(&'static str),
    ForTheJvm,
}

fn meaning(name: &str) -> Option<Meaning> {
    let rest = name.strip_prefix(PREFIX)?;
    let key_in =
        |table: &[(&str, &'static str)]| table.iter().find(|row| row.0 == rest).map(|row| row.1);
    let is_for_the_jvm = rest == "VERSION"
        || rest.ends_with("OPTS")
        || rest.starts_with("JMX_")
        || rest.contains("LOG4J");
    let special = key_in(&STORES).map(Meaning::Store).or(key_in(&PASSWORDS).map(Meaning::Password));
    Some(special.or(is_for_the_jvm.then_some(Meaning::ForTheJvm)).unwrap_or_else(|| {
        // One underscore stands for a dot, two for an underscore, and three for a dash.
        Meaning::Setting(
            rest.to_lowercase().replace('_', ".").replace("...", "-").replace("..", "_"),
        )
    }))
}

pub(super) fn variables() -> Result<Vec<Variable>, BadVariable> {
    let mut variables = Vec::new();
    for (name, value) in env::vars_os() {
        let [name, value] = [name, value].map(|text| text.to_string_lossy().into_owned());
        let path = PathBuf::from(SECRETS_FOLDER).join(&value);
        let (key, value) = match meaning(&name) {
            None => continue,
            Some(Meaning::ForTheJvm) => {
                tracing::warn!("{name} is ignored: it is for Kafka's JVM");
                continue;
            }
            Some(Meaning::Setting(key)) => (key, value),
            Some(Meaning::Store(key)) => (key.to_owned(), path.display().to_string()),
            Some(Meaning::Password(key)) => match fs::read_to_string(&path) {
                Ok(password) => {
                    (key.to_owned(), password.trim_end_matches(['\r', '\n']).to_owned())
                }
                Err(source) => return Err(BadVariable::Secret { variable: name, path, source }),
            },
        };
        variables.push(Variable { name, key, value });
    }
    variables.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(variables)
}

pub(super) fn cluster_id() -> Result<Option<Uuid>, BadVariable> {
    let given = env::var("CLUSTER_ID").ok().filter(|id| !id.is_empty());
    given.map(|id| parse_uuid(&id).map_err(BadVariable::ClusterId)).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_turn_into_keys_as_in_the_apache_image() {
        let setting = |key: &str| Some(Meaning::Setting(key.to_owned()));
        for (name, expected) in [
            ("KAFKA_NODE_ID", setting("node.id")),
            (
                "KAFKA_LISTENER_NAME_SASL__SSL_SCRAM___SHA___256_SASL_JAAS_CONFIG",
                setting("listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config"),
            ),
            ("KAFKA_SSL_KEY_CREDENTIALS", Some(Meaning::Password("ssl.key.password"))),
            ("KAFKA_SSL_KEYSTORE_FILENAME", Some(Meaning::Store("ssl.keystore.location"))),
            ("KAFKA_HEAP_OPTS", Some(Meaning::ForTheJvm)),
            ("KAFKA_LOG4J_LOGGERS", Some(Meaning::ForTheJvm)),
            ("KAFKAESQUE", None),
        ] {
            assert_eq!(meaning(name), expected, "{name}");
        }
    }
}
