//! The table of settings. Parsing, validation, DescribeConfigs and `docs/settings.md` all come
//! from it, so a new setting is one row in `broker.rs`, `topic.rs` or its feature's file.

pub(super) mod access;
pub(super) mod admin;
mod area;
mod broker;
pub(super) mod changeable;
pub(super) mod cleaner;
pub(super) mod cores;
pub(super) mod disks;
pub(super) mod ignored;
pub(super) mod quotas;
pub(super) mod sasl;
pub(super) mod throttles;
pub(super) mod tls;
mod topic;

use std::sync::LazyLock;

pub(crate) use self::{broker::Config, topic::TopicConfig};
use super::setting::Setting;

const AREAS: &[area::Area] = &[
    cores::AREA,
    cleaner::AREA,
    disks::AREA,
    throttles::AREA,
    tls::AREA,
    sasl::AREA,
    access::AREA,
    quotas::AREA,
    admin::AREA,
];

/// The broker's own settings, under their titles.
pub(super) fn sections() -> impl Iterator<Item = (&'static str, &'static [Setting])> {
    broker::SECTIONS.iter().copied().chain(AREAS.iter().map(|area| (area.title, area.settings)))
}

/// Whether a feature checks this key itself, for want of a row.
pub(super) fn has_known_prefix(key: &str) -> bool {
    AREAS.iter().flat_map(|area| area.prefixes).any(|prefix| key.starts_with(prefix))
}

#[derive(Clone, Copy, Debug)]
pub(super) struct TopicSetting {
    pub setting: Setting,
    inherits: Inherits,
}

/// Where a topic that has no value of its own gets one.
#[derive(Clone, Copy, Debug)]
enum Inherits {
    Nothing,
    /// A broker key that allows the same values and has the same default.
    From(&'static str),
    /// The first of these broker keys that is given.
    FirstOf(&'static [BrokerKey]),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct BrokerKey {
    pub setting: Setting,
    /// For a length of time, the milliseconds in its unit.
    unit_ms: Option<i64>,
}

impl BrokerKey {
    /// Every negative length of time means "no limit", which a topic spells -1.
    pub fn to_topic_value(self, value: &str) -> String {
        match self.unit_ms.zip(value.parse::<i64>().ok()) {
            Some((unit_ms, count)) => count.saturating_mul(unit_ms).max(-1).to_string(),
            None => value.to_owned(),
        }
    }
}

impl TopicSetting {
    /// The broker keys that give this setting its default, strongest first.
    pub fn broker_keys(&self) -> Vec<BrokerKey> {
        let Setting { doc, no_effect, .. } = self.setting;
        match self.inherits {
            Inherits::Nothing => Vec::new(),
            Inherits::From(name) => {
                vec![BrokerKey { setting: Setting { name, ..self.setting }, unit_ms: None }]
            }
            Inherits::FirstOf(keys) => (keys.iter())
                .map(|key| BrokerKey { setting: Setting { doc, no_effect, ..key.setting }, ..*key })
                .collect(),
        }
    }
}

pub(super) fn topic_settings() -> impl Iterator<Item = &'static TopicSetting> {
    topic::ROWS.iter()
}

pub(super) fn topic_setting(name: &str) -> Option<&'static TopicSetting> {
    topic_settings().find(|row| row.setting.name == name)
}

/// The broker's own settings, and then its defaults for topics.
pub(super) fn broker_settings() -> impl Iterator<Item = &'static Setting> {
    static TOPIC_DEFAULTS: LazyLock<Vec<Setting>> = LazyLock::new(|| {
        topic_settings().flat_map(TopicSetting::broker_keys).map(|key| key.setting).collect()
    });
    sections().flat_map(|(_, settings)| settings).chain(TOPIC_DEFAULTS.iter())
}

/// The key's own row, or that of the key which it sets for one listener or mechanism.
pub(super) fn row_for(key: &str) -> Option<&'static Setting> {
    let tails = key.match_indices('.').map(|(dot, _)| &key[dot + 1..]);
    broker_setting(key).or_else(|| tails.filter(|_| has_known_prefix(key)).find_map(broker_setting))
}

pub(super) fn is_secret(key: &str) -> bool {
    row_for(key).is_some_and(|row| row.kind.is_secret())
}

pub(super) fn broker_setting(name: &str) -> Option<&'static Setting> {
    broker_settings().find(|setting| setting.name == name)
}
