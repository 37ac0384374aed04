//! The limits on moving replicas.

use super::area::area;
use crate::config::setting::{Kind::Long, Reason};

area! {
    "Replication throttles", prefixes [];
    /// The bytes per second that a broker sends to replicas that are not in sync, from those in
    /// `leader.replication.throttled.replicas`. It counts only when set while running.
    "leader.replication.throttled.rate": Long(0);
    /// The bytes per second that a broker is sent for its replicas that are not in sync and are in
    /// `follower.replication.throttled.replicas`. It counts only when set while running.
    "follower.replication.throttled.rate": Long(0);
}

const IGNORED: &[(Reason, &str)] = &[];
