//! The broker keys that can change while it runs. Whoever reads one takes it from the view's
//! `config`. The defaults for topics need no line here.

use super::topic_settings;

/// For whom a key can be set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::config) enum Scope {
    Anywhere,
    OneBroker,
    AllBrokers,
}

/// The first line that matches counts. One `*` stands for any text.
const KEYS: &[(&str, Scope)] = &[
    // Elections, on which the controller and every leader must agree
    ("min.insync.replicas", Scope::AllBrokers),
    ("unclean.leader.election.enable", Scope::AllBrokers),
    // Replication
    ("leader.replication.throttled.rate", Scope::Anywhere),
    ("follower.replication.throttled.rate", Scope::Anywhere),
    // Producers
    ("producer.id.expiration.ms", Scope::Anywhere),
    ("transaction.partition.verification.enable", Scope::Anywhere),
    // Cores
    ("core.memory.bytes", Scope::Anywhere),
    ("core.*.memory.bytes", Scope::Anywhere),
    ("core.spin.us", Scope::Anywhere),
    ("core.*.spin.us", Scope::Anywhere),
    ("core.background.share", Scope::Anywhere),
    ("core.*.background.share", Scope::Anywhere),
    ("core.topics", Scope::Anywhere),
    ("core.*.topics", Scope::Anywhere),
    ("core.balance.enable", Scope::Anywhere),
    ("core.balance.interval.ms", Scope::Anywhere),
    ("core.balance.gap", Scope::Anywhere),
    // Certificates
    ("listener.name.*.ssl.keystore.location", Scope::OneBroker),
    ("listener.name.*.ssl.truststore.location", Scope::OneBroker),
    // Connections
    ("max.connections", Scope::Anywhere),
    ("max.connections.per.ip", Scope::Anywhere),
    ("max.connections.per.ip.overrides", Scope::Anywhere),
    ("max.connection.creation.rate", Scope::Anywhere),
    ("listener.name.*.max.connections", Scope::Anywhere),
    ("listener.name.*.max.connection.creation.rate", Scope::Anywhere),
    // Compaction
    ("log.cleaner.backoff.ms", Scope::Anywhere),
    ("log.cleaner.dedupe.buffer.size", Scope::Anywhere),
    ("log.cleaner.io.max.bytes.per.second", Scope::Anywhere),
    // Disks
    ("replica.alter.log.dirs.io.max.bytes.per.second", Scope::Anywhere),
];

pub(in crate::config) fn scope(key: &str) -> Option<Scope> {
    let matches = |pattern: &str| match pattern.split_once('*') {
        Some((head, tail)) => key.strip_prefix(head).is_some_and(|rest| rest.ends_with(tail)),
        None => key == pattern,
    };
    let listed = KEYS.iter().find(|(pattern, _)| matches(pattern)).map(|(_, scope)| *scope);
    // As in Kafka, only the finest unit, so that a changed value beats every one in the file.
    let is_topic_default = || {
        topic_settings()
            .any(|row| row.broker_keys().first().is_some_and(|it| it.setting.name == key))
    };
    listed.or_else(|| is_topic_default().then_some(Scope::Anywhere))
}
