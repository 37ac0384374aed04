//! What every core needs to route a request: the metadata, and where each partition lives here.

use std::sync::Arc;

use corelane_protocol::{ErrorCode, Str, TopicId};
use corelane_quorum::{Image, Topic};
use corelane_storage::PartitionId;
use imbl::{GenericHashMap, shared_ptr::DefaultSharedPtr};
use rustc_hash::FxBuildHasher;

use super::CoreId;
use crate::{
    config::{Config, TopicConfig},
    replication::throttle::Throttles,
};

type SharedMap<K, V> = GenericHashMap<K, V, FxBuildHasher, DefaultSharedPtr>;

/// Immutable once published. Successive views share what did not change.
#[derive(Clone)]
pub(crate) struct View {
    pub(crate) image: Image,
    /// This broker's settings, with those in the image over those that it started with.
    pub(crate) config: Arc<Config>,
    pub(crate) throttles: Throttles,
    by_id: SharedMap<TopicId, Arc<TopicView>>,
    by_name: SharedMap<Str, Arc<TopicView>>,
}

pub(crate) struct TopicView {
    pub(crate) topic: Arc<Topic>,
    pub(crate) config: Arc<TopicConfig>,
    /// For each partition; `None` where this node holds no replica.
    pub(crate) homes: Vec<Option<Home>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Home {
    pub(crate) core: CoreId,
    /// The place in `log.dirs` that it counts against. Its core knows where it really is.
    pub(crate) log_dir: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    pub(crate) core: CoreId,
    pub(crate) partition: PartitionId,
}

/// A topic as a request names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TopicKey {
    Name(Str),
    Id(TopicId),
}

impl View {
    pub(crate) fn new(image: Image, config: Arc<Config>) -> Self {
        let (throttles, by_id, by_name) = Default::default();
        Self { image, config, throttles, by_id, by_name }
    }

    /// Returns whether the settings that topics inherit have changed.
    pub(crate) fn follow_settings(&mut self, image: &Image) -> bool {
        self.throttles = self.throttles.after(image, self.config.node_id);
        let new = self.config.under(image);
        let old = std::mem::replace(&mut self.config, new);
        if Arc::ptr_eq(&old, &self.config) {
            return false;
        }
        for problem in self.config.left_out() {
            tracing::warn!("a changed setting does not apply to this broker: {problem}");
        }
        !old.has_same_topic_defaults(&self.config)
    }

    pub(crate) fn insert(&mut self, topic: TopicView) {
        let topic = Arc::new(topic);
        self.by_name.insert(topic.topic.name.clone(), topic.clone());
        self.by_id.insert(topic.topic.id, topic);
    }

    pub(crate) fn remove(&mut self, id: TopicId) -> Option<Arc<TopicView>> {
        let removed = self.by_id.remove(&id)?;
        self.by_name.remove(&removed.topic.name);
        Some(removed)
    }

    pub(crate) fn topic_named(&self, name: &str) -> Result<&TopicView, ErrorCode> {
        self.by_name.get(name).map(Arc::as_ref).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }

    pub(crate) fn topic_with_id(&self, id: TopicId) -> Result<&TopicView, ErrorCode> {
        self.by_id.get(&id).map(Arc::as_ref).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)
    }

    pub(crate) fn topic(&self, key: &TopicKey) -> Result<&TopicView, ErrorCode> {
        match key {
            TopicKey::Name(name) => self.topic_named(name),
            TopicKey::Id(id) => self.topic_with_id(*id),
        }
    }
}

impl TopicView {
    pub(crate) fn route(&self, index: i32) -> Result<Route, ErrorCode> {
        let home = usize::try_from(index).ok().and_then(|index| self.homes.get(index));
        let home = home
            .ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?
            .ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        Ok(Route { core: home.core, partition: PartitionId { topic: self.topic.id, index } })
    }
}
