//! The two files that say whose a data folder is.

use std::{collections::BTreeMap, str::FromStr};

use bytes::Bytes;
use corelane_protocol::{BrokerId, Uuid};

use crate::config::properties;

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Unreadable {
    NewerFormat { found: u32, known: u32 },
    Damaged(String),
}

/// Corelane's format marker. It is written before anything else in a folder, and holds the ids
/// that are known before the cluster has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Marker {
    pub node_id: BrokerId,
    pub directory_id: Uuid,
    pub state: RunState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RunState {
    /// No node has run on it yet. Beside older folders, it may stand in for a lost disk.
    New,
    Running {
        boot_id: Uuid,
    },
    Clean,
}

impl Marker {
    pub const FILE: &str = "corelane.properties";

    pub fn encode(&self) -> Bytes {
        let Self { node_id, directory_id, state } = self;
        let state = match state {
            RunState::New => "new".to_owned(),
            RunState::Running { boot_id } => format!("running\nboot.id={boot_id}"),
            RunState::Clean => "clean".to_owned(),
        };
        Bytes::from(format!(
            "format.version={FORMAT_VERSION}\nnode.id={node_id}\n\
             directory.id={directory_id}\nstate={state}\n"
        ))
    }

    pub fn decode(content: &[u8]) -> Result<Self, Unreadable> {
        let fields = Fields::parse(content)?;
        fields.check_version("format.version", FORMAT_VERSION)?;
        Ok(Self {
            node_id: BrokerId(fields.get("node.id")?),
            directory_id: fields.get("directory.id")?,
            state: match fields.get::<String>("state")?.as_str() {
                "new" => RunState::New,
                "running" => RunState::Running { boot_id: fields.get("boot.id")? },
                "clean" => RunState::Clean,
                _ => return Err(damaged("state")),
            },
        })
    }
}

/// Version 1 of Kafka's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Meta {
    pub cluster_id: Uuid,
    pub node_id: BrokerId,
    pub directory_id: Uuid,
}

impl Meta {
    pub const FILE: &str = "meta.properties";

    pub fn encode(&self) -> Bytes {
        let Self { cluster_id, node_id, directory_id } = self;
        Bytes::from(format!(
            "version=1\ncluster.id={cluster_id}\nnode.id={node_id}\ndirectory.id={directory_id}\n"
        ))
    }

    pub fn decode(content: &[u8]) -> Result<Self, Unreadable> {
        let fields = Fields::parse(content)?;
        fields.check_version("version", 1)?;
        Ok(Self {
            cluster_id: fields.get("cluster.id")?,
            node_id: BrokerId(fields.get("node.id")?),
            directory_id: fields.get("directory.id")?,
        })
    }
}

struct Fields(BTreeMap<String, String>);

impl Fields {
    fn parse(content: &[u8]) -> Result<Self, Unreadable> {
        let entries = properties::parse(&properties::decode(content))
            .map_err(|error| Unreadable::Damaged(error.to_string()))?;
        Ok(Self(entries.into_iter().map(|entry| (entry.key, entry.value)).collect()))
    }

    fn check_version(&self, key: &str, known: u32) -> Result<(), Unreadable> {
        match self.get(key)? {
            0 => Err(damaged(key)),
            found if found > known => Err(Unreadable::NewerFormat { found, known }),
            _ => Ok(()),
        }
    }

    fn get<T: FromStr>(&self, key: &str) -> Result<T, Unreadable> {
        self.0.get(key).and_then(|value| value.trim().parse().ok()).ok_or_else(|| damaged(key))
    }
}

fn damaged(key: &str) -> Unreadable {
    Unreadable::Damaged(format!("it has no valid {key}"))
}
