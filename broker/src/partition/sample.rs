//! A copy of a partition's numbers, for metrics.

use corelane_protocol::BrokerId;
use corelane_quorum::PartitionState;
use corelane_storage::PartitionId;

use super::{Health, Partition, PartitionLoad};
use crate::{metrics::events, replication::rules};

pub(crate) struct PartitionSample {
    pub id: PartitionId,
    pub load: PartitionLoad,
    pub leading: Option<Leading>,
    pub is_writable: bool,
    pub start_offset: i64,
    pub stable_offset: i64,
    pub high_watermark: i64,
    pub size_bytes: u64,
    pub segments: usize,
    pub producers: usize,
}

pub(crate) struct Leading {
    /// Without those that a reassignment is adding.
    pub replicas: usize,
    pub in_sync: usize,
    pub min_in_sync: usize,
    /// The most records that a follower lacks, of those whose log is known.
    pub follower_lag: i64,
}

/// Only a partition's leader counts a change, so that the cluster counts it once.
pub(super) fn count_changes(me: BrokerId, old: &PartitionState, new: &PartitionState) {
    if new.leader != Some(me) || old.partition_epoch == new.partition_epoch {
        return;
    }
    let only_in = |one: &PartitionState, other: &PartitionState| {
        one.isr.iter().filter(|id| !other.isr.contains(id)).count() as u64
    };
    events::ISR_SHRINKS.add(only_in(old, new));
    events::ISR_EXPANSIONS.add(only_in(new, old));
    if old.leader != new.leader {
        let was_complete = old.isr.contains(&me) || old.elr.contains(&me);
        events::ELECTIONS.add(1);
        events::UNCLEAN_ELECTIONS.add((!was_complete && new.isr == [me]).into());
    }
}

impl Partition {
    pub(crate) fn sample(&self) -> PartitionSample {
        let load = self.load();
        self.with(|state| {
            self.log.with(|log| {
                let assignment = &state.assignment;
                let leading = state.leadership.as_ref().map(|leadership| {
                    let stored = leadership.followers.iter().filter_map(|it| it.progress.stored);
                    Leading {
                        replicas: assignment.replicas.len() - assignment.adding_replicas.len(),
                        in_sync: assignment.isr.len(),
                        min_in_sync: rules::min_isr(assignment, state.config.min_insync_replicas),
                        follower_lag: stored.min().map_or(0, |least| log.end_offset().0 - least.0),
                    }
                });
                PartitionSample {
                    id: self.id,
                    load,
                    leading,
                    is_writable: matches!(state.health, Health::Good | Health::Closed),
                    start_offset: log.start_offset().0,
                    stable_offset: log.stable_offset().0,
                    high_watermark: state.high_watermark.0,
                    size_bytes: log.size_bytes(),
                    segments: log.segment_count(),
                    producers: log.producer_count(),
                }
            })
        })
    }
}
