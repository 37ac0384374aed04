//! What to do about disks that fill or fail.

use super::area::area;
use crate::config::setting::{Kind::Long, Reason};

area! {
    DiskSettings, "Disks", prefixes [];
    /// Produces are refused while a log folder's file system has less than this free. By default
    /// that is 1% of its size, between 32 MiB and 1 GiB, and a quarter at most. 0 turns it off.
    "core.disk.reserve.bytes": Long(0) => reserve_bytes: Option<u64>;
    /// How fast a broker copies replicas between its log folders, all moves together. By default
    /// there is no limit.
    "replica.alter.log.dirs.io.max.bytes.per.second": Long(0) => move_bytes_per_second: Option<u64>;
}

const IGNORED: &[(Reason, &str)] = &[];
