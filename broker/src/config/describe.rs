//! Settings as DescribeConfigs reports them.

use std::collections::BTreeMap;

use super::{
    Config, TopicConfig,
    setting::{Kind, Setting},
    table, topic,
};

/// The numbers are the protocol's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub(crate) enum SettingSource {
    Topic = 1,
    StaticBroker = 4,
    Default = 5,
}

/// The numbers are the protocol's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub(crate) enum SettingType {
    Boolean = 1,
    String = 2,
    Int = 3,
    Long = 5,
    Double = 6,
    List = 7,
    Password = 9,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Synonym {
    pub name: &'static str,
    pub value: Option<String>,
    pub source: SettingSource,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DescribedSetting {
    pub name: &'static str,
    pub value: Option<String>,
    pub source: SettingSource,
    /// Every value that bears on this setting, the one that wins first.
    pub synonyms: Vec<Synonym>,
    pub setting_type: SettingType,
    pub read_only: bool,
    pub sensitive: bool,
    pub doc: &'static str,
}

impl DescribedSetting {
    fn new(setting: &Setting, value: Option<String>, mut synonyms: Vec<Synonym>) -> Self {
        let sensitive = setting.kind.is_secret();
        if sensitive {
            synonyms.iter_mut().for_each(|synonym| synonym.value = None);
        }
        Self {
            name: setting.name,
            value: value.filter(|_| !sensitive),
            source: synonyms.first().map_or(SettingSource::Default, |synonym| synonym.source),
            synonyms,
            setting_type: setting_type(setting.kind),
            read_only: false,
            sensitive,
            doc: setting.doc,
        }
    }
}

fn setting_type(kind: Kind) -> SettingType {
    use Kind::*;
    match kind {
        Bool => SettingType::Boolean,
        Int(..) | GzipLevel => SettingType::Int,
        Long(_) => SettingType::Long,
        Password => SettingType::Password,
        Ratio => SettingType::Double,
        SomeOf(_) | Voters | Addresses | ThrottledReplicas => SettingType::List,
        Text | Path | Paths | OneOf(_) | OneOfAnyCase(_) | Cpus | Listeners | ListenerNames
        | ProtocolMap => SettingType::String,
    }
}

impl Config {
    /// The broker's settings, by name. Keys that Corelane does not read are left out.
    pub(crate) fn describe(&self) -> Vec<DescribedSetting> {
        let described = table::broker_settings().map(|setting| {
            let mut synonyms = self.synonyms(&alternatives(setting));
            let own = synonyms.iter().position(|synonym| synonym.name == setting.name);
            synonyms.drain(..own.unwrap_or(synonyms.len()));
            let value = self.values.get(setting.name).map(String::from);
            DescribedSetting { read_only: true, ..DescribedSetting::new(setting, value, synonyms) }
        });
        by_name(described)
    }

    /// What was given for each of `settings`, and then the default of each.
    fn synonyms(&self, settings: &[Setting]) -> Vec<Synonym> {
        let synonym = |setting: &Setting, value: Option<&str>, source| {
            Some(Synonym { name: setting.name, value: Some(value?.to_owned()), source })
        };
        let given = settings.iter().filter_map(|setting| {
            synonym(setting, self.values.given(setting.name), SettingSource::StaticBroker)
        });
        let defaults = settings.iter().filter_map(|setting| {
            let is_given = self.values.given(setting.name).is_some();
            let default = if is_given { setting.default } else { self.values.get(setting.name) };
            synonym(setting, default, SettingSource::Default)
        });
        given.chain(defaults).collect()
    }
}

/// The broker keys that set the same thing as `setting`, itself included.
fn alternatives(setting: &Setting) -> Vec<Setting> {
    table::topic_settings()
        .map(|topic| topic.broker_keys().iter().map(|key| key.setting).collect::<Vec<_>>())
        .find(|keys| keys.iter().any(|key| key.name == setting.name))
        .unwrap_or_else(|| vec![*setting])
}

impl TopicConfig {
    /// Every setting of a topic that has these `overrides`, by name.
    pub(crate) fn describe(
        config: &Config,
        overrides: &BTreeMap<String, String>,
    ) -> Vec<DescribedSetting> {
        let described = table::topic_settings().map(|row| {
            let own = topic::own_value(row, overrides).map(|value| Synonym {
                name: row.setting.name,
                value: Some(value),
                source: SettingSource::Topic,
            });
            let broker_keys: Vec<_> = row.broker_keys().iter().map(|key| key.setting).collect();
            let synonyms = own.into_iter().chain(config.synonyms(&broker_keys)).collect();
            let value = topic::effective_value(config, row, overrides);
            DescribedSetting::new(&row.setting, Some(value), synonyms)
        });
        by_name(described)
    }
}

fn by_name(described: impl Iterator<Item = DescribedSetting>) -> Vec<DescribedSetting> {
    let mut described: Vec<_> = described.collect();
    described.sort_by_key(|setting| setting.name);
    described
}
