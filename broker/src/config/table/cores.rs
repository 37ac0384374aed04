//! How single cores are tuned.

use super::area::area;
use crate::config::{
    cpu_list::MAX_CPUS,
    setting::{Kind::*, Reason},
};

area! {
    CoreSettings, "Single cores", prefixes ["core."];
    /// The CPU that a core is pinned to. It is meant for one core at a time, as `core.<n>.cpu`.
    "core.cpu": Int(0, MAX_CPUS as i32 - 1);
    /// How long a core polls for more work before it sleeps. `core.<n>.spin.us` sets one core.
    "core.spin.us": Int(0, 1_000_000), default "0";
    /// The size of a core's io_uring submission queue, rounded up to a power of two.
    /// `core.<n>.ring.entries` sets one core.
    "core.ring.entries": Int(8, 16_384), default "256";
    /// The part of a core's time, from 0.01 up, that background work gets while requests wait.
    /// `core.<n>.background.share` sets one core.
    "core.background.share": Ratio, default "0.25";
    /// A regular expression. The topics whose whole name matches have the core to themselves.
    /// It is meant for one core at a time, as `core.<n>.topics`.
    "core.topics": Text;
    /// A batch of this size that needs no sync goes straight to its segment. Smaller ones go
    /// through the journal, and reach their segments in larger writes. With replicas it is 8192 at most.
    "core.direct.batch.bytes": Int(0, 1 << 20), default "65536" => direct_batch_bytes: usize;
    /// Whether a core writes its journal itself while that is quick, which saves CPU and time. A
    /// disk that hangs then stops the whole core. Unset, it is on if `log.dirs` has one folder.
    "core.inline.writes": Bool => inline_writes: Option<bool>;
    /// Whether partitions move from busy cores to idler ones.
    "core.balance.enable": Bool, default "true" => balance_enable: bool;
    /// How often the cores' busy time is measured. A move takes three uneven measurements in a row.
    "core.balance.interval.ms": Int(10, i32::MAX), default "2000" => balance_interval_ms: u64;
    /// By how much of a CPU one core must be busier than another before partitions move.
    "core.balance.gap": Ratio, default "0.2" => balance_gap: f64;
}

const IGNORED: &[(Reason, &str)] = &[];
