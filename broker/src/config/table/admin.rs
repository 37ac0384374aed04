//! The settings of logs and metrics.

use std::path::PathBuf;

use super::{Config, area::area};
use crate::{
    config::{
        ConfigError,
        setting::{Kind::*, Reason},
    },
    logging,
};

area! {
    AdminSettings, "Monitoring", prefixes [];
    /// How log lines are written. `--log-format` wins over it.
    "logging.format": OneOfAnyCase(&["text", "json"]), default "text" => log_format: String;
    /// Levels for single loggers, like `replication=debug,group=warn`. The others follow `root`,
    /// which is `--log-level` unless it is named here.
    "logging.levels": Text => log_levels: Vec<String>;
    /// A file that the audit log is appended to, instead of stderr.
    "logging.audit.file": Text => audit_file: Option<PathBuf>;
}

const IGNORED: &[(Reason, &str)] = &[(
    Reason::NotBuilt("metrics"),
    "controller.performance.always.log.threshold.ms controller.performance.sample.period.ms
     metrics.num.samples metrics.recording.level metrics.sample.window.ms telemetry.max.bytes",
)];

impl AdminSettings {
    /// Each logger that `logging.levels` names, with its level.
    pub(crate) fn logger_levels(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.log_levels.iter().map(|it| it.split_once('=').unwrap_or(("root", it)));
        pairs.map(|(logger, level)| (logger.trim(), level.trim()))
    }
}

pub(in crate::config) fn check(config: &Config) -> Result<(), ConfigError> {
    for (logger, level) in config.admin.logger_levels() {
        logging::check_change(logger, Some(level))
            .map_err(|problem| config.values.refuse("logging.levels", problem))?;
    }
    Ok(())
}
