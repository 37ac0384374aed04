//! The partitions whose election waits to hear where this node's log ends.

use std::collections::BTreeMap;

use corelane_protocol::{BrokerId, LeaderEpoch, TopicId};
use corelane_quorum::{Image, LogPosition, last_resorts};
use corelane_storage::PartitionId;

use crate::{
    platform::Io,
    shard::{Cores, View},
};

pub(super) struct Undecided {
    me: BrokerId,
    image: Image,
    by_topic: BTreeMap<TopicId, Vec<(i32, LeaderEpoch)>>,
}

impl Undecided {
    pub(super) fn new(me: BrokerId, image: &Image) -> Self {
        Self { me, image: Image::empty(image.cluster_id()), by_topic: BTreeMap::new() }
    }

    /// Call it once the cores serve `view`: from then on these logs stand still.
    pub(super) async fn logs(&mut self, io: &Io, cores: &Cores, view: &View) -> Vec<LogPosition> {
        self.advance(&view.image);
        let mut logs = Vec::new();
        for (&topic, partitions) in &self.by_topic {
            for &(index, leader_epoch) in partitions {
                let Ok(route) = view.topic_with_id(topic).and_then(|it| it.route(index)) else {
                    continue;
                };
                let position = cores.ask(io, route.core, move |shard| async move {
                    shard.partition(PartitionId { topic, index }).ok().map(|it| it.log_position())
                });
                // A log that cannot be opened may be the longest, so the election goes on waiting.
                logs.extend(position.await.flatten().map(|(last_epoch, end)| LogPosition {
                    topic,
                    index,
                    leader_epoch,
                    last_epoch,
                    end_offset: end.0,
                }));
            }
        }
        logs
    }

    pub(super) fn count(&self) -> usize {
        self.by_topic.values().map(Vec::len).sum()
    }

    fn advance(&mut self, image: &Image) {
        for id in image.changed_topics(&self.image) {
            let states = image.topic(id).into_iter().flat_map(|topic| (0..).zip(&topic.partitions));
            let waiting: Vec<_> = states
                .filter(|(_, state)| last_resorts(image, state).contains(&self.me))
                .map(|(index, state)| (index, state.leader_epoch))
                .collect();
            match waiting.is_empty() {
                true => self.by_topic.remove(&id),
                false => self.by_topic.insert(id, waiting),
            };
        }
        self.image = image.clone();
    }
}
