//! The numbers that a scrape copies from the node, at the least cost to the cores.

use std::{rc::Rc, sync::Arc};

use corelane_protocol::ErrorCode;
use corelane_quorum::Image;
use corelane_storage::{Disk, PartitionId};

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
    /// Of the whole node, as are the folders.
    pub free_fetch_sessions: usize,
    pub log_dirs: LogDirs,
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
            log_dirs: shard.node.log_dirs.clone(),
            stats,
            requests,
            partitions,
            offline,
            groups,
        }
    }
}
