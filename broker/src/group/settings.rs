//! The settings and fixed limits that decisions about groups depend on.

use std::time::Duration;

use super::{Groups, consumer::Assignor};
use crate::{
    config::Config,
    coordinator::{InternalTopic, Machine},
};

/// Holds whatever `group.max.size` and `group.consumer.max.size` say.
pub(super) const MAX_MEMBERS: usize = 10_000;
/// For what one member says about itself: its protocols, or its topic names.
pub(super) const MAX_MEMBER_BYTES: usize = 1 << 20;
/// For the same of all members together, and for their assignments.
pub(super) const MAX_GROUP_BYTES: usize = 16 << 20;

pub(super) struct Settings {
    pub max_groups: usize,
    pub min_session_ms: i32,
    pub max_session_ms: i32,
    pub initial_delay_ms: i32,
    pub max_classic_members: usize,
    pub serves_consumer_protocol: bool,
    pub consumer_session_ms: i32,
    pub consumer_heartbeat_ms: i32,
    pub max_consumer_members: usize,
    /// The first is the default.
    pub assignors: Vec<Assignor>,
    /// What a regular expression matches then depends on who asks.
    pub has_authorizer: bool,
    pub may_upgrade: bool,
    pub may_downgrade: bool,
    pub retention_ms: i64,
    pub expiry_interval: Duration,
}

impl Settings {
    pub fn of(config: &Config) -> Self {
        let policy = config.group_consumer_migration_policy.to_ascii_lowercase();
        let protocols = &config.group_coordinator_rebalance_protocols;
        let assignors = config.group_consumer_assignors.iter();
        Self {
            has_authorizer: config.access.has_authorizer(),
            max_groups: config.offsets_topic_max_groups,
            min_session_ms: config.group_min_session_timeout_ms,
            max_session_ms: config.group_max_session_timeout_ms,
            initial_delay_ms: config.group_initial_rebalance_delay_ms,
            max_classic_members: config.group_max_size.min(MAX_MEMBERS),
            serves_consumer_protocol: protocols.iter().any(|protocol| protocol == "consumer"),
            consumer_session_ms: config.group_consumer_session_timeout_ms,
            consumer_heartbeat_ms: config.group_consumer_heartbeat_interval_ms,
            max_consumer_members: config.group_consumer_max_size.min(MAX_MEMBERS),
            assignors: assignors.filter_map(|name| Assignor::named(name)).collect(),
            may_upgrade: matches!(&*policy, "bidirectional" | "upgrade"),
            may_downgrade: matches!(&*policy, "bidirectional" | "downgrade"),
            retention_ms: config.offsets_retention_minutes * 60_000,
            expiry_interval: Duration::from_millis(config.offsets_retention_check_interval_ms),
        }
    }
}

pub(super) fn offsets_topic(config: &Config) -> InternalTopic {
    let is_explicit = config.is_given("offsets.topic.replication.factor");
    InternalTopic {
        name: Groups::TOPIC,
        partitions: config.offsets_topic_num_partitions,
        replication_factor: is_explicit.then_some(config.offsets_topic_replication_factor),
        configs: vec![
            ("cleanup.policy", "compact".into()),
            ("compression.type", "producer".into()),
            ("segment.bytes", config.offsets_topic_segment_bytes.to_string()),
        ],
        commit_timeout: Duration::from_millis(config.offsets_commit_timeout_ms),
    }
}
