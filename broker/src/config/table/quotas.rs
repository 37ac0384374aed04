//! The limits on clients.

use super::area::area;
use crate::config::setting::{
    Kind::*,
    Reason::{self, Because},
    int_from,
};

area! {
    QuotaSettings, "Quotas", prefixes ["listener.name."];
    /// The most connections from one address.
    "max.connections.per.ip": int_from(0), default "2147483647" => max_connections_per_ip: usize;
    /// Other limits for single addresses, like `10.0.0.1:500,::1:10`. Host names are refused.
    "max.connections.per.ip.overrides": Text, default "" => per_ip_overrides: String;
    /// The most new connections in a second. Further ones wait.
    "max.connection.creation.rate": int_from(0), default "2147483647" => connection_rate: u32;
    /// A client that was idle may use its quota of all these windows but one at once.
    "quota.window.num": Int(1, 10_000), default "11" => window_count: u32;
    /// The length of each.
    "quota.window.size.seconds": Int(1, 86_400), default "1" => window_seconds: u32;
    /// Corelane loads no Java class, so any value stops the start.
    "client.quota.callback.class": Text;
}

const IGNORED: &[(Reason, &str)] = &[
    (
        Because("Corelane has no controller_mutation_rate quota"),
        "controller.quota.window.num controller.quota.window.size.seconds",
    ),
    (
        Because("Corelane paces replicas evenly, without windows"),
        "alter.log.dirs.replication.quota.window.num
         alter.log.dirs.replication.quota.window.size.seconds replication.quota.window.num
         replication.quota.window.size.seconds",
    ),
];
