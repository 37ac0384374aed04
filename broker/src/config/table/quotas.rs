//! The limits on clients.

use super::area::area;
use crate::config::setting::Reason;

area! {
    QuotaSettings, "Quotas", prefixes [];
}

const IGNORED: &[(Reason, &str)] = &[(
    Reason::NotBuilt("quotas"),
    "alter.log.dirs.replication.quota.window.num
     alter.log.dirs.replication.quota.window.size.seconds controller.quota.window.num
     controller.quota.window.size.seconds max.connection.creation.rate max.connections.per.ip
     max.connections.per.ip.overrides quota.window.num quota.window.size.seconds
     replication.quota.window.num replication.quota.window.size.seconds",
)];
