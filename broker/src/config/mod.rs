//! Settings: read from Kafka's `server.properties`, checked against one table, and described.

mod address;
mod cores;
pub(crate) mod cpu_list;
mod describe;
mod group;
mod hints;
mod limits;
mod listeners;
mod live;
mod load;
mod per_listener;
mod plug_ins;
pub(crate) mod properties;
mod quorum;
#[cfg(test)]
mod reference;
mod replica_set;
mod sasl;
mod secret;
mod setting;
mod table;
#[cfg(test)]
mod tests;
mod tls;
mod topic;
mod values;

use self::values::Origin;
pub(crate) use self::{
    address::{Address, Listener, SecurityProtocol},
    describe::DescribedSetting,
    group::GroupConfig,
    limits::ConnectionLimits,
    live::{FOLLOWER_RATE, LEADER_RATE},
    load::{SettingsFile, Variable, without_leading_dot},
    quorum::{Role, Voter},
    replica_set::ReplicaSet,
    secret::Secret,
    table::{Config, TopicConfig, sasl::SaslSettings, tls::TlsSettings},
};

#[derive(Debug, thiserror::Error)]
#[error("{origin}: {problem}")]
pub(crate) struct ConfigError {
    origin: Origin,
    problem: String,
}
