//! The numbers that a scrape copies from the node, at the least cost to the cores.

use std::{rc::Rc, sync::Arc};

use corelane_protocol::ErrorCode;
use corelane_quorum::Image;
use corelane_storage::{Disk, PartitionId};
use rustc_hash::FxHashMap;

use super::{group_offsets::GroupsSample, requests::RequestCounts};
use crate::{
    config::Config,
    controller::QuorumStatus,
    disks::LogDirs,
    partition::PartitionSample,
    platform::{CoreLoad, Instant},
    shard::{CoreStats, Shard},
};

const PARTITIONS_PER_SLICE: usize = 128;

pub(super) struct NodeSample {
    pub at: Instant,
    pub config: Arc<Config>,
    pub started_ms: i64,
    pub engine: &'static str,
    pub open_file_limit: usize,
    pub is_ready: bool,
    pub controller_load: CoreLoad,
    pub quorum: QuorumStatus,
    pub image: Option<Image>,
    pub log_dirs: Option<LogDirs>,
    /// `None` for a core that did not answer.
    pub cores: Vec<Option<CoreSample>>,
}

pub(super) struct CoreSample {
    pub stats: CoreStats,
    pub connections: usize,
    pub requests: RequestCounts,
    pub partitions: Vec<PartitionSample>,
    /// Those whose log is not open.
    pub offline: Vec<PartitionId>,
    pub groups: GroupsSample,
    pub transactional_ids: Table,
    /// Of the whole node.
    pub free_fetch_sessions: usize,
}

/// Tables of one kind, each with a cap of its own.
#[derive(Clone, Copy, Default)]
pub(super) struct Table {
    pub entries: usize,
    /// The share of its cap that the fullest has used.
    pub fill: f64,
}

impl Table {
    pub fn of(entries: usize, cap: usize) -> Self {
        Self { entries, fill: entries as f64 / cap.max(1) as f64 }
    }

    pub fn and(self, other: Self) -> Self {
        Self { entries: self.entries + other.entries, fill: self.fill.max(other.fill) }
    }
}

impl NodeSample {
    pub fn cores(&self) -> impl Iterator<Item = (usize, &CoreSample)> {
        self.cores.iter().enumerate().filter_map(|(core, sample)| Some((core, sample.as_ref()?)))
    }
}

/// A partition that moves during a scrape may be seen on both cores. Only the later copy stays, since
/// totals that went back would look like a restart of its counters.
pub(super) fn drop_repeats<'a>(cores: impl Iterator<Item = &'a mut Vec<PartitionSample>>) {
    let (mut cores, mut latest): (Vec<_>, FxHashMap<_, u64>) =
        (cores.collect(), Default::default());
    let age = |sample: &PartitionSample| sample.load.bytes_in + sample.load.bytes_out;
    for sample in cores.iter().flat_map(|samples| samples.iter()) {
        let known = latest.entry(sample.id).or_default();
        *known = age(sample).max(*known);
    }
    for samples in &mut cores {
        samples
            .retain(|it| latest.get(&it.id) == Some(&age(it)) && latest.remove(&it.id).is_some());
    }
}

impl CoreSample {
    pub async fn take(shard: Rc<Shard>) -> Self {
        let (stats, requests) = (shard.stats(), shard.requests.copy());
        // Before the high watermarks, or a lag could come out below zero.
        let groups = GroupsSample::take(&shard).await;
        let ids = shard.partition_ids();
        let (mut partitions, mut offline) = (Vec::with_capacity(ids.len()), Vec::new());
        for slice in ids.chunks(PARTITIONS_PER_SLICE) {
            shard.io.pause().await;
            for &id in slice {
                match shard.partition(id) {
                    Ok(partition) => partitions.push(partition.sample()),
                    Err(ErrorCode::KAFKA_STORAGE_ERROR) => offline.push(id),
                    Err(_) => {}
                }
            }
        }
        let coordinators = shard.coordinators.transactions.loaded().into_iter();
        let tables = coordinators.map(|it| {
            it.peek(|ids| Table { entries: ids.count(), fill: ids.share_of_memory_used() })
        });
        Self {
            connections: shard.connections.count(),
            transactional_ids: tables.fold(Table::default(), Table::and),
            free_fetch_sessions: shard.node.fetch_sessions.available(),
            stats,
            requests,
            partitions,
            offline,
            groups,
        }
    }
}

#[cfg(test)]
mod tests {
    use corelane_protocol::Uuid;

    use super::*;
    use crate::partition::PartitionLoad;

    fn sample((index, bytes_in): (i32, u64)) -> PartitionSample {
        PartitionSample {
            id: PartitionId { topic: Uuid([1; 16]), index },
            load: PartitionLoad { bytes_in, ..Default::default() },
            leading: None,
            is_writable: true,
            start_offset: 0,
            stable_offset: 0,
            high_watermark: 0,
            size_bytes: 0,
            segments: 1,
            producers: 0,
        }
    }

    #[test]
    fn a_partition_that_two_cores_have_shown_counts_once_with_its_later_totals() {
        let mut cores = [[(0, 10), (1, 5), (2, 0)], [(0, 20), (1, 5), (3, 0)]]
            .map(|seen| Vec::from(seen.map(sample)));

        drop_repeats(cores.iter_mut());

        let kept = cores.map(|samples| Vec::from_iter(samples.iter().map(|it| it.id.index)));
        assert_eq!(kept, [[1, 2], [0, 3]]);
    }
}
