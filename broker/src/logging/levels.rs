//! The loggers, and the level of each.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tracing::{Level, level_filters::LevelFilter};

const ROOT: &str = "root";
pub(super) const AUDIT: &str = "audit";

/// Most are named after the module whose messages they carry. `root` carries all others.
const LOGGERS: [&str; 19] = [
    ROOT,
    "admin",
    "api",
    AUDIT,
    "connection",
    "controller",
    "coordinator",
    "disks",
    "group",
    "node",
    "partition",
    "platform",
    "quorum",
    "replication",
    "security",
    "shard",
    "storage",
    "transport",
    "txn",
];

/// From quiet to verbose. Nothing is worse than an error, so `FATAL` lets nothing pass.
const LEVELS: [(&str, LevelFilter); 6] = [
    ("FATAL", LevelFilter::OFF),
    ("ERROR", LevelFilter::ERROR),
    ("WARN", LevelFilter::WARN),
    ("INFO", LevelFilter::INFO),
    ("DEBUG", LevelFilter::DEBUG),
    ("TRACE", LevelFilter::TRACE),
];
const INFO: usize = 3;
const FOLLOWS_ROOT: usize = usize::MAX;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum LevelError {
    #[error("there is no logger {0:?}; the loggers are {all}", all = LOGGERS.join(", "))]
    UnknownLogger(String),
    #[error("{0:?} is not a level; use FATAL, ERROR, WARN, INFO, DEBUG or TRACE")]
    UnknownLevel(String),
    #[error("the root logger must have a level; set another instead of removing it")]
    RootNeedsLevel,
}

/// For each logger, a place in `LEVELS`.
pub(super) struct Levels([AtomicUsize; LOGGERS.len()]);

pub(super) fn logger_of(target: &str) -> &'static str {
    let mut path = target.split("::");
    let name = match path.next().unwrap_or_default() {
        "corelane" => path.next().unwrap_or_default(),
        "raft" | "slog" => "quorum",
        other => other.trim_start_matches("corelane_"),
    };
    LOGGERS.into_iter().find(|logger| *logger == name).unwrap_or(ROOT)
}

fn place_of(logger: &str) -> Option<usize> {
    LOGGERS.iter().position(|name| *name == logger)
}

impl Levels {
    pub const fn new() -> Self {
        let mut places = [const { AtomicUsize::new(FOLLOWS_ROOT) }; LOGGERS.len()];
        places[0] = AtomicUsize::new(INFO);
        Self(places)
    }

    /// The audit log gets a level of its own, so that a quieter log does not silence it.
    pub fn start_at(&self, root: Level) {
        self.set(ROOT, Some(root.as_str())).expect("each of tracing's levels is one of ours");
        self.set(AUDIT, Some(root.max(Level::INFO).as_str())).expect("as above");
    }

    pub fn set(&self, logger: &str, level: Option<&str>) -> Result<(), LevelError> {
        let shortened = |text: &str| text.chars().take(100).collect();
        let place = place_of(logger).ok_or_else(|| LevelError::UnknownLogger(shortened(logger)))?;
        let level = match level {
            None if logger == ROOT => return Err(LevelError::RootNeedsLevel),
            None => FOLLOWS_ROOT,
            Some(level) => (LEVELS.iter().position(|(name, _)| name.eq_ignore_ascii_case(level)))
                .ok_or_else(|| LevelError::UnknownLevel(shortened(level)))?,
        };
        self.0[place].store(level, Relaxed);
        Ok(())
    }

    fn at(&self, place: usize) -> (&'static str, LevelFilter) {
        *LEVELS.get(self.0[place].load(Relaxed)).unwrap_or(&LEVELS[self.0[0].load(Relaxed)])
    }

    pub fn list(&self) -> Vec<(&'static str, &'static str)> {
        LOGGERS.into_iter().enumerate().map(|(place, name)| (name, self.at(place).0)).collect()
    }

    pub fn filter_for(&self, target: &str) -> LevelFilter {
        self.at(place_of(logger_of(target)).unwrap_or_default()).1
    }

    pub fn most_verbose(&self) -> LevelFilter {
        (0..LOGGERS.len()).map(|place| self.at(place).1).fold(LevelFilter::OFF, Ord::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_belongs_to_the_logger_of_its_module_or_else_to_root() {
        for (target, logger) in [
            ("corelane::replication::link", "replication"),
            ("corelane_storage::log::recover", "storage"),
            ("raft::raw_node", "quorum"),
            ("audit", "audit"),
            ("corelane::cli", "root"),
            ("rustls::server", "root"),
        ] {
            assert_eq!(logger_of(target), logger);
        }
    }

    #[test]
    fn a_logger_follows_root_unless_it_has_a_level_of_its_own() {
        let levels = Levels::new();
        levels.start_at(Level::WARN);
        levels.set("group", Some("debug")).unwrap();

        assert_eq!(levels.filter_for("corelane::txn"), LevelFilter::WARN);
        assert_eq!(levels.filter_for("audit"), LevelFilter::INFO);
        assert_eq!(levels.most_verbose(), LevelFilter::DEBUG);
        assert!(levels.list().contains(&("group", "DEBUG")));

        levels.set("group", None).unwrap();
        levels.set("root", Some("ERROR")).unwrap();
        assert!(levels.list().contains(&("group", "ERROR")));
    }

    #[test]
    fn unknown_names_and_a_root_without_a_level_are_refused() {
        let set = |logger, level| Levels::new().set(logger, level).unwrap_err();

        assert_eq!(set("kafka.log", Some("INFO")), LevelError::UnknownLogger("kafka.log".into()));
        assert_eq!(set("api", Some("LOUD")), LevelError::UnknownLevel("LOUD".into()));
        assert_eq!(set("root", None), LevelError::RootNeedsLevel);
    }
}
