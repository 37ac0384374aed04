//! From a file, the environment and overrides to checked settings.

use std::{collections::BTreeMap, path::Path};

use super::{
    Config, ConfigError, cores, limits, listeners,
    live::{self, Layers},
    per_listener, plug_ins, properties, quorum, sasl,
    setting::items,
    table, tls, topic,
    values::{Assignment, Origin, Values},
};

pub(crate) struct SettingsFile<'a> {
    /// What messages call it.
    pub name: &'a str,
    pub content: &'a [u8],
}

/// A setting from the environment.
pub(crate) struct Variable {
    pub name: String,
    pub key: String,
    pub value: String,
}

impl Config {
    /// Adds to `warnings` even when it fails, since a misspelt key may be the cause.
    #[cfg(test)]
    pub(crate) fn load(
        file: Option<SettingsFile<'_>>,
        overrides: &[(String, String)],
        warnings: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        Self::load_with(file, Vec::new(), overrides, warnings)
    }

    /// The variables go over the file, and the overrides over both.
    pub(crate) fn load_with(
        file: Option<SettingsFile<'_>>,
        variables: Vec<Variable>,
        overrides: &[(String, String)],
        warnings: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let mut given = file.as_ref().map_or(Ok(Vec::new()), read_assignments)?;
        given.extend(variables.into_iter().map(|Variable { name, key, value }| Assignment {
            key,
            value,
            origin: Origin::Variable(name),
        }));
        given.extend(overrides.iter().cloned().map(|(key, value)| Assignment {
            key,
            value,
            origin: Origin::Override,
        }));
        Self::build(Layers::at_start(given, file.is_some()), warnings)
    }

    /// Runs again whenever settings change, so it does no I/O.
    pub(super) fn build(layers: Layers, warnings: &mut Vec<String>) -> Result<Self, ConfigError> {
        let mut values = Values::check(&layers.applied, warnings)?;
        values.layers = layers;
        if !values.layers.has_file {
            values.imply("listeners", "PLAINTEXT://localhost:9092");
        }
        imply_dependent_values(&mut values)?;

        let config = Self::read(values);
        plug_ins::check(&config)?;
        check_log_dirs(&config)?;
        check_groups(&config)?;
        cores::check(&config, warnings)?;
        live::warn_of_throttles(&config, warnings);
        table::admin::check(&config)?;
        listeners::check(&config)?;
        quorum::check(&config)?;
        table::access::check(&config, warnings)?;
        limits::check(&config)?;
        per_listener::check(&config, warnings)?;
        tls::check(&config, warnings)?;
        sasl::check(&config, warnings)?;
        listeners::check_advertised(&config, warnings)?;
        topic::check_defaults(&config, warnings)?;
        Ok(config)
    }

    /// Whether the user set the key, as against its default.
    pub(crate) fn is_given(&self, key: &str) -> bool {
        self.values.given(key).is_some()
    }

    /// Reads the text of a `server.properties`, dropping its warnings.
    #[cfg(test)]
    pub(crate) fn from_text(properties: &str) -> Result<Self, ConfigError> {
        let file = SettingsFile { name: "server.properties", content: properties.as_bytes() };
        Self::load(Some(file), &[], &mut Vec::new())
    }
}

fn read_assignments(file: &SettingsFile<'_>) -> Result<Vec<Assignment>, ConfigError> {
    let at = |line| Origin::File { name: file.name.to_owned(), line };
    let text = properties::decode(file.content);
    if let Some(line) = text.lines().position(|line| line.contains('\0')) {
        let problem = "this is not text; save the file as UTF-8 or ISO-8859-1".to_owned();
        return Err(ConfigError { origin: at(line + 1), problem });
    }
    let properties = properties::parse(&text)
        .map_err(|error| ConfigError { origin: at(error.line), problem: error.to_string() })?;
    let assignments = properties.into_iter().map(|property| Assignment {
        key: property.key,
        value: property.value,
        origin: at(property.line),
    });
    Ok(assignments.collect())
}

/// Fills in the settings whose default is another setting.
fn imply_dependent_values(values: &mut Values) -> Result<(), ConfigError> {
    let get = |values: &Values, name| values.get(name).unwrap_or_default().to_owned();
    if let Some(broker_id) = values.given("broker.id").filter(|id| *id != "-1").map(String::from) {
        values.imply("node.id", &broker_id);
        let node_id = get(values, "node.id");
        if node_id != broker_id {
            let problem = format!("node.id is {node_id}; make them equal, or remove one");
            return Err(values.refuse("broker.id", problem));
        }
    }
    values.imply("broker.id", get(values, "node.id"));
    values.imply("advertised.listeners", get(values, "listeners"));
    values.imply("log.dirs", get(values, "log.dir"));
    values.imply("metadata.log.dir", items(&get(values, "log.dirs")).next().unwrap_or_default());
    Ok(())
}

fn check_log_dirs(config: &Config) -> Result<(), ConfigError> {
    let mut seen = BTreeMap::new();
    for dir in &config.log_dirs {
        if let Some(first) = seen.insert(without_leading_dot(dir), dir) {
            let key = config.values.given("log.dirs").map_or("log.dir", |_| "log.dirs");
            let problem = format!("{} appears twice; list each folder once", first.display());
            return Err(config.values.refuse(key, problem));
        }
    }
    Ok(())
}

fn check_groups(config: &Config) -> Result<(), ConfigError> {
    let protocols = &config.group_coordinator_rebalance_protocols;
    let (key, problem) = if !protocols.iter().any(|protocol| protocol == "classic") {
        ("group.coordinator.rebalance.protocols", "it must include classic")
    } else if config.group_consumer_assignors.is_empty() {
        ("group.consumer.assignors", "name uniform, range or both")
    } else if config.group_consumer_heartbeat_interval_ms
        >= config.group_consumer_session_timeout_ms
    {
        (
            "group.consumer.heartbeat.interval.ms",
            "it must be below group.consumer.session.timeout.ms",
        )
    } else {
        return Ok(());
    };
    Err(config.values.refuse(key, problem))
}

/// Makes `./data` and `data` compare equal.
pub(crate) fn without_leading_dot(path: &Path) -> &Path {
    path.strip_prefix(".").unwrap_or(path)
}
