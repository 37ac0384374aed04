//! The settings of compaction.

use super::area::area;
use crate::config::setting::Reason;

area! {
    CleanerSettings, "Compaction", prefixes [];
}

const IGNORED: &[(Reason, &str)] = &[(
    Reason::NotBuilt("compaction"),
    "log.cleaner.backoff.ms log.cleaner.dedupe.buffer.size log.cleaner.enable
     log.cleaner.io.buffer.load.factor log.cleaner.io.buffer.size
     log.cleaner.io.max.bytes.per.second log.cleaner.threads",
)];
