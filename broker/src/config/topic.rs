//! A topic's settings: its own values over the broker's defaults.

use std::collections::BTreeMap;

use corelane_protocol::batch::{BatchRules, Compression};
use corelane_quorum::{Image, TopicRules, settings::Owner};

use super::{
    Config, ConfigError, TopicConfig, hints,
    setting::items,
    table::{self, TopicSetting},
    values::{self, Field},
};

type Overrides = BTreeMap<String, String>;

/// A stored value that is not allowed counts as absent, so that no topic can stop a start.
pub(super) fn own_value(row: &TopicSetting, overrides: &Overrides) -> Option<String> {
    row.setting.kind.normalize(overrides.get(row.setting.name)?)
}

pub(super) fn effective_value(
    config: &Config,
    row: &TopicSetting,
    overrides: &Overrides,
) -> String {
    let from_broker = || {
        row.broker_keys()
            .iter()
            .find_map(|key| Some(key.to_topic_value(config.values.given(key.setting.name)?)))
    };
    let default = || row.setting.default.unwrap_or_default().to_owned();
    own_value(row, overrides).or_else(from_broker).unwrap_or_else(default)
}

/// The values that apply to one topic.
pub(super) struct TopicValues<'a> {
    pub config: &'a Config,
    overrides: &'a Overrides,
}

impl TopicValues<'_> {
    pub fn get<T: Field>(&self, name: &str) -> T {
        let row = table::topic_setting(name).expect("the name is in the table");
        T::read(name, Some(&effective_value(self.config, row, self.overrides)))
    }

    pub fn has_policy(&self, policy: &str) -> bool {
        items(&self.get::<String>("cleanup.policy")).any(|item| item == policy)
    }

    pub fn batch_rules(&self) -> BatchRules {
        BatchRules {
            max_batch_bytes: self.get("max.message.bytes"),
            max_inflated_bytes: self.config.message_max_inflated_bytes,
            log_append_time: self.get::<String>("message.timestamp.type") == "LogAppendTime",
            timestamp_before_max_ms: self.get("message.timestamp.before.max.ms"),
            timestamp_after_max_ms: self.get("message.timestamp.after.max.ms"),
            requires_keys: self.has_policy("compact"),
            compression: match self.get::<String>("compression.type").as_str() {
                "uncompressed" => Some(Compression::None),
                "gzip" => Some(Compression::Gzip),
                "snappy" => Some(Compression::Snappy),
                "lz4" => Some(Compression::Lz4),
                "zstd" => Some(Compression::Zstd),
                _producer => None,
            },
            gzip_level: self.get("compression.gzip.level"),
            zstd_level: self.get("compression.zstd.level"),
        }
    }

    fn check_compaction_lags(&self) -> Result<(), String> {
        let min: i64 = self.get("min.compaction.lag.ms");
        let max: i64 = self.get("max.compaction.lag.ms");
        if min > max {
            return Err(format!(
                "min.compaction.lag.ms ({min}) must not be above max.compaction.lag.ms ({max})"
            ));
        }
        Ok(())
    }
}

impl TopicConfig {
    pub(crate) fn resolve(config: &Config, overrides: &Overrides) -> Self {
        Self::read(&TopicValues { config, overrides })
    }

    /// Only a topic and the default for all brokers can change these two, and under one name.
    pub(crate) fn election_rules(config: &Config, image: &Image, own: &Overrides) -> TopicRules {
        let (minimum, unclean) = ("min.insync.replicas", "unclean.leader.election.enable");
        let defaults = image.settings(&Owner::AllBrokers);
        let changed = [minimum, unclean].into_iter().filter_map(|key| {
            Some((key.to_owned(), own.get(key).or_else(|| defaults?.get(key))?.clone()))
        });
        let values = TopicValues { config, overrides: &changed.collect() };
        TopicRules {
            min_insync_replicas: values.get(minimum),
            allows_unclean_election: values.get(unclean),
        }
    }

    /// Checks what a client asks a topic to have. The error is the message for INVALID_CONFIG.
    pub(crate) fn validate(config: &Config, overrides: &Overrides) -> Result<(), String> {
        for (key, value) in overrides {
            let row = table::topic_setting(key);
            let row = row.ok_or_else(|| hints::explain_unknown_topic_key(key))?;
            values::normalize(&row.setting, value)?;
        }
        let values = TopicValues { config, overrides };
        if values.get("remote.storage.enable") {
            return Err(
                "remote.storage.enable must be false: Corelane has no tiered storage".into()
            );
        }
        values.check_compaction_lags()
    }

    /// One sentence for each of `overrides` that is stored but does not do its job.
    pub(crate) fn without_effect(overrides: &Overrides) -> Vec<String> {
        let sentences = overrides.keys().filter_map(|key| {
            let reason = table::topic_setting(key)?.setting.no_effect?;
            Some(format!("{key} has no effect: {reason}"))
        });
        sentences.collect()
    }
}

/// Checks the broker's defaults for topics as a whole.
pub(super) fn check_defaults(
    config: &Config,
    warnings: &mut Vec<String>,
) -> Result<(), ConfigError> {
    let defaults = TopicValues { config, overrides: &Overrides::new() };
    let values = &config.values;
    if defaults.get::<i64>("retention.ms") == 0 {
        let keys = ["log.retention.ms", "log.retention.minutes"];
        let key = keys.into_iter().find(|key| values.given(key).is_some());
        let problem = "it must be at least 1, or -1 to keep records for ever";
        return Err(values.refuse(key.unwrap_or("log.retention.hours"), problem));
    }
    if !config.cleaner.is_enabled {
        let problem = "nothing is compacted, so the internal topics grow without end";
        warnings.push(values.refuse("log.cleaner.enable", problem).to_string());
    }
    (defaults.check_compaction_lags())
        .map_err(|problem| values.refuse("log.cleaner.min.compaction.lag.ms", problem))
}
