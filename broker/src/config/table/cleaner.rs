//! The settings of compaction.

use super::area::area;
use crate::config::setting::{
    Kind::*,
    Reason::{self, Because},
};

area! {
    CleanerSettings, "Compaction", prefixes [];

    /// Whether topics with the policy `compact` are compacted.
    "log.cleaner.enable": Bool, default "true" => is_enabled: bool;
    /// How long a core waits when it finds nothing to compact.
    "log.cleaner.backoff.ms": Long(0), default "15000" => backoff_ms: u64;
    /// The most memory for the keys of a pass, split among the cores. More keys take more passes.
    "log.cleaner.dedupe.buffer.size": Long(1), default "134217728" => key_memory_bytes: usize;
    /// The most that compaction reads and writes in a second, split among the cores.
    "log.cleaner.io.max.bytes.per.second": Positive, default "1.7976931348623157E308"
        => max_bytes_per_second: f64;
}

const IGNORED: &[(Reason, &str)] = &[
    (
        Because("each core compacts its own partitions, within core.background.share"),
        "log.cleaner.threads",
    ),
    (
        Because("compaction sizes its buffers and tables by itself"),
        "log.cleaner.io.buffer.load.factor log.cleaner.io.buffer.size",
    ),
];
