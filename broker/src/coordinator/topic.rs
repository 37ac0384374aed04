//! The internal topics: their shape, their creation on first use, and their growth.

use std::time::Duration;

use corelane_protocol::{BrokerId, ErrorCode};
use corelane_quorum::{Image, NewTopic, PartitionName, Reassignment};
use corelane_storage::PartitionId;

use super::Machine;
use crate::{config::Config, group::Groups, shard::Shard, txn::Transactions};

/// The client asks again, so a request need not wait for a controller that is away.
const CONTROLLER_WAIT_MS: i32 = 2000;
const DEFAULT_REPLICAS: usize = 3;
const PAUSE_AFTER_REASSIGNING: Duration = Duration::from_secs(1);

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
            Transactions::TOPIC => Some(Transactions::topic(config)),
            _ => None,
        }
    }

    fn wanted_replicas(&self, image: &Image) -> i16 {
        let capped = || live_brokers(image).len().clamp(1, DEFAULT_REPLICAS) as i16;
        self.replication_factor.unwrap_or_else(capped)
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
        let created =
            controller.create_topics(&shard.io, vec![topic], false, CONTROLLER_WAIT_MS).await;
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

    /// Run by a partition's leader: adds replicas as brokers join, unless their number was set.
    pub(super) async fn gain_replicas(&self, shard: &Shard, id: PartitionId) {
        while self.replication_factor.is_none() {
            let wider = shard.with_view(|view| {
                let state = view.image.topic(id.topic)?.partition(id.index)?;
                let wider = widened(&state.replicas, &live_brokers(&view.image), id.index);
                wider.filter(|_| !state.is_reassigning())
            });
            if wider.is_none() {
                shard.coordinators.view_changed.notified().await;
                continue;
            }
            let partition = PartitionName { topic: self.name.into(), index: id.index };
            let moves = vec![Reassignment { partition, replicas: wider }];
            // Whatever the answer, the next round sees whether it worked.
            _ = shard.node.controller.reassign(&shard.io, moves, true, CONTROLLER_WAIT_MS).await;
            shard.io.sleep(PAUSE_AFTER_REASSIGNING).await;
        }
    }
}

fn live_brokers(image: &Image) -> Vec<BrokerId> {
    let live = image.brokers().filter(|broker| !broker.fenced && !broker.shutting_down);
    live.map(|broker| broker.id).collect()
}

/// Both the newcomers and the preferred leader vary with the partition, to spread the load.
fn widened(replicas: &[BrokerId], live: &[BrokerId], index: i32) -> Option<Vec<i32>> {
    let missing = DEFAULT_REPLICAS.checked_sub(replicas.len())?;
    let mut others: Vec<_> = live.iter().filter(|broker| !replicas.contains(broker)).collect();
    let first = (index as usize).checked_rem(others.len()).filter(|_| missing > 0)?;
    others.rotate_left(first);
    let all = replicas.iter().chain(others.into_iter().take(missing));
    let mut all: Vec<i32> = all.map(|broker| broker.0).collect();
    all.sort_unstable();
    let preferred = index as usize % all.len();
    all.rotate_left(preferred);
    Some(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_keeps_its_replicas_and_gains_live_brokers_up_to_three() {
        let widen = |replicas: &[i32], live: &[i32], index| {
            let ids = |ids: &[i32]| ids.iter().copied().map(BrokerId).collect::<Vec<_>>();
            widened(&ids(replicas), &ids(live), index)
        };

        assert_eq!(widen(&[1], &[1], 0), None);
        assert_eq!(widen(&[1], &[1, 2], 1), Some(vec![2, 1]));
        assert_eq!(widen(&[1, 2], &[1, 3, 4], 0), Some(vec![1, 2, 3]));
        assert_eq!(widen(&[1, 2], &[1, 3, 4], 1), Some(vec![2, 4, 1]));
        assert_eq!(widen(&[1, 2, 3], &[1, 4], 0), None);
    }
}
