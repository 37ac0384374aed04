//! The internal topics: their shape, and their creation on first use.

use std::time::Duration;

use corelane_protocol::ErrorCode;
use corelane_quorum::{Image, NewTopic};

use super::Machine;
use crate::{config::Config, group::Groups, shard::Shard};

/// The client asks again, so a request need not wait for a controller that is away.
const CREATE_WAIT_MS: i32 = 2000;
const DEFAULT_REPLICAS: usize = 3;

pub(crate) struct InternalTopic {
    pub(crate) name: &'static str,
    pub(crate) partitions: i32,
    /// `None` for three, or as many as there are brokers.
    pub(crate) replication_factor: Option<i16>,
    pub(crate) configs: Vec<(&'static str, String)>,
    /// How long a reply waits for its records to be committed.
    pub(crate) commit_timeout: Duration,
}

impl InternalTopic {
    /// `None` unless a coordinator lives on the topic.
    pub(crate) fn named(name: &str, config: &Config) -> Option<Self> {
        match name {
            Groups::TOPIC => Some(Groups::topic(config)),
            _ => None,
        }
    }

    fn wanted_replicas(&self, image: &Image) -> i16 {
        let live = image.brokers().filter(|broker| !broker.fenced && !broker.shutting_down);
        self.replication_factor.unwrap_or_else(|| live.count().clamp(1, DEFAULT_REPLICAS) as i16)
    }

    /// Gives the reason if the topic cannot be created now.
    pub(crate) async fn create(&self, shard: &Shard) -> Result<(), String> {
        let configs = self.configs.iter().map(|(key, value)| ((*key).into(), Some(value.clone())));
        let topic = NewTopic {
            partitions: self.partitions,
            replication_factor: shard.with_view(|view| self.wanted_replicas(&view.image)),
            configs: configs.collect(),
            ..NewTopic::with_defaults(self.name)
        };
        let controller = &shard.node.controller;
        let created = controller.create_topics(&shard.io, vec![topic], false, CREATE_WAIT_MS).await;
        match created.and_then(|results| results.into_iter().collect::<Result<Vec<_>, _>>()) {
            Ok(_) => tracing::info!("created {} on its first use", self.name),
            Err(refusal) if refusal.code == ErrorCode::TOPIC_ALREADY_EXISTS => {}
            Err(refusal) => {
                let why = format!("cannot create {}: {refusal}", self.name);
                tracing::warn!("{why}");
                return Err(why);
            }
        }
        Ok(())
    }
}
