//! Counts of events that are too rare to need a counter on each core.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn add(&self, count: u64) {
        self.0.fetch_add(count, Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A row is `COUNTER: "name";` under its help text. It is served as `corelane_name_total`, and
/// milliseconds are served as seconds.
macro_rules! events {
    ($($(#[doc = $help:literal])+ $counter:ident: $name:literal;)*) => {
        $($(#[doc = $help])+ pub(crate) static $counter: Counter = Counter(AtomicU64::new(0));)*

        /// Each counter with its name and help text.
        pub(super) static ALL: &[(&Counter, &str, &str)] =
            &[$((&$counter, concat!($name, "_total"), concat!($($help),+))),*];
    };
}

events! {
    /// Client connections accepted.
    CONNECTIONS_ACCEPTED: "connections_accepted";
    /// Client connections turned away by a limit.
    CONNECTIONS_REFUSED: "connections_refused";

    /// TLS handshakes that succeeded.
    TLS_HANDSHAKES: "tls_handshakes";
    /// TLS handshakes that failed.
    TLS_HANDSHAKES_FAILED: "tls_handshakes_failed";

    /// SASL logins that succeeded.
    LOGINS: "logins";
    /// SASL logins that failed.
    LOGINS_FAILED: "logins_failed";

    /// Operations that the authorizer denied.
    DENIALS: "authorization_denials";

    /// Requests that a client quota delayed.
    THROTTLED_REQUESTS: "throttled_requests";
    /// The delays that client quotas imposed.
    THROTTLED_MS: "throttled_milliseconds";

    /// Replicas that left the in-sync set of a partition that this node leads.
    ISR_SHRINKS: "isr_shrinks";
    /// Replicas that joined it.
    ISR_EXPANSIONS: "isr_expansions";
    /// Times that this node took over the lead of a partition.
    ELECTIONS: "leader_elections";
    /// Those of them in which it may have lacked committed records.
    UNCLEAN_ELECTIONS: "unclean_leader_elections";

    /// Passes of the cleaner over a partition.
    CLEANER_PASSES: "cleaner_passes";
    /// Passes of the cleaner that failed.
    CLEANER_FAILURES: "cleaner_failures";
    /// Bytes that the cleaner read.
    CLEANER_READ_BYTES: "cleaner_read_bytes";
    /// Bytes that the cleaner freed.
    CLEANER_FREED_BYTES: "cleaner_freed_bytes";

    /// Writes and syncs that a log folder failed.
    DISK_ERRORS: "disk_errors";

    /// Partitions moved from one core to another.
    PARTITION_MOVES: "partition_moves";

    /// Log lines lost because stderr or the audit file did not take them.
    LOG_LINES_DROPPED: "log_lines_dropped";
}
