//! Settings as DescribeConfigs reports them.

use std::collections::BTreeMap;

use corelane_protocol::Str;
use corelane_quorum::settings::{Configs, Owner, Resource};

use super::{
    Config, GroupConfig, TopicConfig, group,
    setting::{Kind, Setting},
    table::{self, changeable},
    topic,
    values::{Assignment, Origin},
};

/// It tells whose credentials are worth having.
const HIDDEN_BY_KAFKA: &str = "super.users";

/// The numbers are the protocol's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub(crate) enum SettingSource {
    Topic = 1,
    ThisBroker = 2,
    AllBrokers = 3,
    StaticBroker = 4,
    Default = 5,
    Logger = 6,
    Group = 8,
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
    pub name: Str,
    pub value: Option<String>,
    pub source: SettingSource,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DescribedSetting {
    pub name: Str,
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
    pub(crate) fn logger(name: &'static str, level: &str) -> Self {
        let described = Self::new(&Setting::new(name, Kind::Text), Some(level.into()), Vec::new());
        Self { source: SettingSource::Logger, ..described }
    }

    fn new(setting: &Setting, value: Option<String>, mut synonyms: Vec<Synonym>) -> Self {
        let mut values = value.iter().chain(synonyms.iter().flat_map(|it| &it.value));
        // An issuer's address may hold a password or a key.
        let sensitive = setting.kind.is_secret()
            || setting.name == HIDDEN_BY_KAFKA
            || (setting.name.ends_with(".url") && values.any(|url| url.contains(['@', '?'])));
        if sensitive {
            synonyms.iter_mut().for_each(|synonym| synonym.value = None);
        }
        Self {
            name: Str::from_static(setting.name),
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
        Ratio | Positive => SettingType::Double,
        SomeOf(_) | Voters | Addresses | ThrottledReplicas => SettingType::List,
        Text | Path | Paths | OneOf(_) | OneOfAnyCase(_) | Cpus | Listeners | ListenerNames
        | ProtocolMap => SettingType::String,
    }
}

impl Config {
    /// The broker's settings, by name. Keys that Corelane does not know are left out.
    pub(crate) fn describe(&self) -> Vec<DescribedSetting> {
        let rows = table::broker_settings().map(|setting| {
            let synonyms = starting_at(setting.name, self.synonyms(&alternatives(setting)));
            DescribedSetting::new(
                setting,
                self.values.get(setting.name).map(String::from),
                synonyms,
            )
        });
        let prefixed = self.values.with_prefix("").map(|(key, value, _)| {
            let row = table::row_for(key);
            let mut synonyms = self.assigned(&[key]);
            synonyms.extend(row.into_iter().flat_map(|row| self.synonyms(&[*row])));
            // As in Kafka, a value of unknown meaning is taken for a secret.
            let kind = changeable::scope(key).map_or(Kind::Password, |_| Kind::Text);
            let setting = row.copied().unwrap_or(Setting::new("", kind));
            let described = DescribedSetting::new(&setting, Some(value.to_owned()), synonyms);
            DescribedSetting { name: key.into(), ..described }
        });
        by_name(rows.chain(prefixed).map(|described| DescribedSetting {
            read_only: described.sensitive || changeable::scope(&described.name).is_none(),
            ..described
        }))
    }

    /// Only what was set for all brokers while they ran.
    pub(crate) fn describe_defaults(defaults: &Configs) -> Vec<DescribedSetting> {
        by_name(defaults.iter().map(|(key, value)| {
            let (name, value) = (Str::from(key.as_str()), Some(value.clone()));
            let source = SettingSource::AllBrokers;
            let synonym = Synonym { name: name.clone(), value: value.clone(), source };
            let setting = table::row_for(key).copied().unwrap_or(Setting::new("", Kind::Text));
            DescribedSetting { name, ..DescribedSetting::new(&setting, value, vec![synonym]) }
        }))
    }

    /// The list that applies where `resource` does not set `key`. `None` if it is not a list.
    pub(crate) fn inherited_list(&self, resource: &Resource, key: &str) -> Option<String> {
        let (described, own) = match resource {
            Resource::Topic(_) => (TopicConfig::describe(self, &Configs::new()), None),
            Resource::Other(Owner::Group(_)) => return None,
            Resource::Other(Owner::Broker(_)) => (self.describe(), Some(SettingSource::ThisBroker)),
            Resource::Other(Owner::AllBrokers) => {
                (self.describe(), Some(SettingSource::AllBrokers))
            }
        };
        let list = (described.into_iter())
            .find(|setting| setting.name == key && setting.setting_type == SettingType::List)?;
        let Some(own) = own else { return list.value };
        let mut weaker = list.synonyms.into_iter().filter(|it| it.source as i8 > own as i8);
        Some(weaker.next().and_then(|synonym| synonym.value).unwrap_or_default())
    }

    /// What was set for each of `settings`, and then the default of each.
    fn synonyms(&self, settings: &[Setting]) -> Vec<Synonym> {
        let names: Vec<_> = settings.iter().map(|setting| setting.name).collect();
        let defaults = settings.iter().filter_map(|setting| {
            let is_given = self.values.given(setting.name).is_some();
            let default = if is_given { setting.default } else { self.values.get(setting.name) };
            let (name, value) = (Str::from_static(setting.name), Some(default?.to_owned()));
            Some(Synonym { name, value, source: SettingSource::Default })
        });
        self.assigned(&names).into_iter().chain(defaults).collect()
    }

    /// Every value that `keys` were given, the strongest first.
    fn assigned(&self, keys: &[&str]) -> Vec<Synonym> {
        use SettingSource::{AllBrokers, StaticBroker, ThisBroker};
        let mut synonyms = Vec::new();
        for source in [ThisBroker, AllBrokers, StaticBroker] {
            for &key in keys {
                let applied = self.values.layers.applied.iter().rev();
                let mut given =
                    applied.filter(|it| it.key == key && source_of(&it.origin) == source);
                synonyms.extend(given.next().map(|Assignment { value, .. }| {
                    let standard = table::row_for(key).and_then(|row| row.kind.normalize(value));
                    let value = Some(standard.unwrap_or_else(|| value.clone()));
                    Synonym { name: key.into(), value, source }
                }));
            }
        }
        synonyms
    }
}

/// As in Kafka, a key without any value has no synonyms, even if a coarser one stands in for it.
fn starting_at(key: &str, synonyms: Vec<Synonym>) -> Vec<Synonym> {
    synonyms.into_iter().skip_while(|synonym| synonym.name != key).collect()
}

fn source_of(origin: &Origin) -> SettingSource {
    match origin {
        Origin::ThisBroker => SettingSource::ThisBroker,
        Origin::AllBrokers => SettingSource::AllBrokers,
        _ => SettingSource::StaticBroker,
    }
}

impl GroupConfig {
    pub(crate) fn describe(config: &Config, own: &Configs) -> Vec<DescribedSetting> {
        by_name(group::ROWS.iter().map(|(setting, broker_key)| {
            let (value, source) = match own.get(setting.name) {
                Some(value) => (setting.kind.normalize(value), SettingSource::Group),
                None => (config.values.get(broker_key).map(String::from), SettingSource::Default),
            };
            let name = Str::from_static(setting.name);
            DescribedSetting::new(setting, value.clone(), vec![Synonym { name, value, source }])
        }))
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
                name: Str::from_static(row.setting.name),
                value: Some(value),
                source: SettingSource::Topic,
            });
            let broker_keys: Vec<_> = row.broker_keys().iter().map(|key| key.setting).collect();
            let main_key = broker_keys.first().map_or("", |key| key.name);
            let inherited = starting_at(main_key, config.synonyms(&broker_keys));
            let synonyms = own.into_iter().chain(inherited).collect();
            let value = topic::effective_value(config, row, overrides);
            DescribedSetting::new(&row.setting, Some(value), synonyms)
        });
        by_name(described)
    }
}

fn by_name(described: impl Iterator<Item = DescribedSetting>) -> Vec<DescribedSetting> {
    let mut described: Vec<_> = described.collect();
    described.sort_by(|a, b| a.name.cmp(&b.name));
    described
}
