//! Settings that change while the cluster runs, and the edits that change them.

use std::collections::{BTreeMap, BTreeSet};

use corelane_protocol::BrokerId;
use rkyv::{Archive, Deserialize, Serialize};

use crate::archived::AsBrokerId;

pub type Configs = BTreeMap<String, String>;

/// Whose settings. A topic's are part of the topic. This type is stored.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub enum Owner {
    AllBrokers,
    Broker(#[rkyv(with = AsBrokerId)] BrokerId),
    Group(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Resource {
    Topic(String),
    Other(Owner),
}

/// The edits of one resource, which take effect together or not at all.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct SettingsChange {
    pub resource: Resource,
    /// Whether the settings that no edit names are deleted.
    pub replaces_all: bool,
    pub edits: Vec<(String, Edit)>,
}

/// Lists are separated by commas. `inherited` is the list that applies while the key is not set.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Edit {
    Set(String),
    Delete,
    Append { items: String, inherited: String },
    Subtract { items: String, inherited: String },
}

impl SettingsChange {
    pub fn applied_to(&self, current: &Configs) -> Configs {
        let mut configs = if self.replaces_all { Configs::new() } else { current.clone() };
        for (key, edit) in &self.edits {
            match edit.applied_to(configs.get(key)) {
                Some(value) => configs.insert(key.clone(), value),
                None => configs.remove(key),
            };
        }
        configs
    }
}

impl Edit {
    fn applied_to(&self, current: Option<&String>) -> Option<String> {
        let (kept, added, mut left_out) = match self {
            Self::Set(value) => return Some(value.clone()),
            Self::Delete => return None,
            Self::Append { items, inherited } => (inherited, items.as_str(), BTreeSet::new()),
            Self::Subtract { items, inherited } => {
                (inherited, "", split(items).collect::<BTreeSet<_>>())
            }
        };
        let all = split(current.unwrap_or(kept)).chain(split(added));
        Some(all.filter(|item| left_out.insert(*item)).collect::<Vec<_>>().join(","))
    }
}

fn split(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
