//! The settings of logs and metrics.

use std::path::PathBuf;

use super::{Config, area::area};
use crate::{
    config::{
        Address, ConfigError,
        setting::{Kind::*, Reason},
        values::Field,
    },
    logging,
};

area! {
    AdminSettings, "Monitoring", prefixes [];
    /// Where metrics and health checks are served over HTTP, as `host:port`. An empty host is every
    /// interface, and an empty value turns it off. While the default is taken, the node runs without.
    "admin.listener": Text, default "127.0.0.1:9644" => listener: Option<Address>;
    /// How log lines are written. `--log-format` wins over it.
    "logging.format": OneOfAnyCase(&["text", "json"]), default "text" => log_format: String;
    /// Levels for single loggers, like `replication=debug,group=warn`. The others follow `root`,
    /// which is `--log-level` unless it is named here.
    "logging.levels": Text => log_levels: Vec<String>;
    /// A file that the audit log is appended to, instead of stderr.
    "logging.audit.file": Text => audit_file: Option<PathBuf>;
}

const IGNORED: &[(Reason, &str)] = &[
    (
        Reason::Because("metrics are counters and histograms, served at admin.listener"),
        "controller.performance.always.log.threshold.ms controller.performance.sample.period.ms
     metrics.num.samples metrics.recording.level metrics.sample.window.ms",
    ),
    (Reason::NotBuilt("metrics from clients"), "telemetry.max.bytes"),
];

impl Field for Address {
    fn parse(value: &str) -> Option<Self> {
        Self::parse(value)
    }
}

impl AdminSettings {
    /// Each logger that `logging.levels` names, with its level.
    pub(crate) fn logger_levels(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.log_levels.iter().map(|it| it.split_once('=').unwrap_or(("root", it)));
        pairs.map(|(logger, level)| (logger.trim(), level.trim()))
    }
}

pub(in crate::config) fn check(config: &Config) -> Result<(), ConfigError> {
    if config.admin.listener.is_none() && config.values.get("admin.listener") != Some("") {
        let problem = "write it as host:port, like 0.0.0.0:9644, or leave it empty for none";
        return Err(config.values.refuse("admin.listener", problem));
    }
    for (logger, level) in config.admin.logger_levels() {
        logging::check_change(logger, Some(level))
            .map_err(|problem| config.values.refuse("logging.levels", problem))?;
    }
    Ok(())
}
