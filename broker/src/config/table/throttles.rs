//! The limits on moving replicas.

use super::area::area;
use crate::config::setting::Reason;

area! {
    ThrottleSettings, "Replication throttles", prefixes [];
}

const IGNORED: &[(Reason, &str)] = &[(
    Reason::NotBuilt("throttled replication"),
    "follower.replication.throttled.rate leader.replication.throttled.rate
     replica.alter.log.dirs.io.max.bytes.per.second",
)];
