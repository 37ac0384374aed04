//! What the command line and the settings say about the log.

use std::{io, path::PathBuf};

use tracing::Level;

use crate::{
    config::Config,
    logging::{self, Format},
};

#[derive(Clone, Copy, Debug, clap::Args)]
pub(super) struct LogOptions {
    /// The least severe messages to log: error, warn, info, debug or trace
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
    /// How to write log lines; by default, as logging.format says
    #[arg(long, global = true, value_name = "FORMAT")]
    log_format: Option<Format>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot open the audit log {path}: {source}; fix that, or change logging.audit.file")]
pub(super) struct AuditFileError {
    path: PathBuf,
    source: io::Error,
}

impl LogOptions {
    pub(super) fn start(self, node: Option<u16>) {
        logging::start(self.log_level, self.log_format.unwrap_or_default(), node);
    }

    pub(super) fn follow_settings(self, config: &Config) -> Result<(), AuditFileError> {
        if self.log_format.is_none() && config.admin.log_format == "json" {
            logging::set_format(Format::Json);
        }
        for (logger, level) in config.admin.logger_levels() {
            logging::set_level(logger, Some(level)).expect("the settings were checked");
        }
        let Some(path) = &config.admin.audit_file else { return Ok(()) };
        logging::audit_to(path).map_err(|source| AuditFileError { path: path.clone(), source })
    }

    /// The same options for another process.
    pub(super) fn to_arguments(self) -> Vec<&'static str> {
        let format = match self.log_format {
            None => None,
            Some(Format::Text) => Some("--log-format=text"),
            Some(Format::Json) => Some("--log-format=json"),
        };
        ["--log-level", self.log_level.as_str()].into_iter().chain(format).collect()
    }
}
