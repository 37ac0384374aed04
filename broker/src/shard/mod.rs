//! What one core owns, and how other cores reach it.

mod calls;
mod cleaner;
mod fetch_memory;
mod hosting;
mod log_dirs;
mod moves;
mod offline;
mod opening;
mod peers;
mod producer_ids;
mod relocation;
mod scatter;
mod settings;
pub(crate) mod stats;
mod view;
mod watches;

use std::{cell::RefCell, rc::Rc, sync::Arc};

use corelane_protocol::ErrorCode;
use corelane_storage::PartitionId;
use rustc_hash::FxHashMap;

pub(crate) use self::{
    fetch_memory::{FetchMemory, Share},
    hosting::{Change, discard_folder, remove_in_background},
    log_dirs::ReplicaOnDisk,
    moves::Move,
    opening::{Opening, Recovery},
    peers::{CoreId, Cores, Job},
    scatter::ByCore,
    stats::CoreStats,
    view::{Home, Route, TopicKey, TopicView, View},
};
use self::{
    hosting::Hosted, moves::Moves, producer_ids::ProducerIds, stats::Counters, watches::Watches,
};
use crate::{
    config::Config,
    connection::Connections,
    controller::ControllerClient,
    coordinator::Coordinators,
    disks::LogDirs,
    metrics::RequestStats,
    partition::{CoreStorage, Partition, Store},
    platform::{Io, sync::Semaphore},
    quota::Quota,
    replication::Replicator,
    security::Authorizer,
    transport::Transport,
    txn,
};

/// What all of a node's cores start from.
#[derive(Clone)]
pub(crate) struct Shared {
    pub(crate) config: Arc<Config>,
    pub(crate) controller: ControllerClient,
    pub(crate) transport: Arc<Transport>,
    pub(crate) cores: Cores,
    pub(crate) meters: crate::client_quota::Meters,
    pub(crate) fetch_sessions: Quota,
    pub(crate) log_dirs: LogDirs,
    pub(crate) max_files_per_core: usize,
}

pub(crate) struct Shard {
    pub(crate) io: Io,
    pub(crate) core: CoreId,
    pub(crate) node: Shared,
    pub(crate) connections: Connections,
    pub(crate) fetch_memory: FetchMemory,
    /// For wide fetches while they read. It is never held while waiting for a client or a record.
    pub(crate) fetch_work: Semaphore,
    pub(crate) coordinators: Coordinators,
    pub(crate) authorizer: Authorizer,
    pub(crate) txn: txn::CoreState,
    pub(crate) requests: RequestStats,
    view: RefCell<Arc<View>>,
    partitions: RefCell<FxHashMap<PartitionId, Hosted>>,
    storage: Rc<CoreStorage>,
    /// One for each of `log.dirs`.
    stores: Vec<Rc<Store>>,
    relocations: relocation::Relocations,
    watches: Watches,
    calls: calls::Calls,
    cleaner: cleaner::Cleaner,
    producer_ids: ProducerIds,
    counters: Counters,
    moves: Moves,
}

impl Shard {
    pub(crate) fn start(io: Io, core: CoreId, node: Shared, view: Arc<View>) -> Rc<Self> {
        let replicator = Replicator::new(
            io.clone(),
            node.config.clone(),
            node.controller.clone(),
            node.transport.clone(),
            view.image.clone(),
        );
        replicator.throttles.replace(view.throttles.clone());
        let storage =
            CoreStorage::new(io.clone(), node.config.clone(), replicator, node.max_files_per_core);
        let stores = (node.log_dirs.all().iter().enumerate())
            .map(|(place, dir)| {
                Store::new(storage.clone(), place, dir.clone(), node.cores.all().len())
            })
            .collect();
        let shard = Rc::new(Self {
            connections: Connections::new(&node.config),
            txn: txn::CoreState::default(),
            authorizer: Authorizer::loaded(&io, &node.config, view.image.acls()),
            requests: RequestStats::default(),
            view: RefCell::new(view),
            partitions: RefCell::default(),
            fetch_memory: FetchMemory::default(),
            fetch_work: Semaphore::new(0),
            coordinators: Coordinators::default(),
            relocations: Default::default(),
            watches: Watches::default(),
            calls: calls::Calls::default(),
            cleaner: cleaner::Cleaner::default(),
            producer_ids: ProducerIds::default(),
            counters: Counters::default(),
            moves: Moves::default(),
            io,
            core,
            node,
            storage,
            stores,
        });
        shard.tune(&shard.config());
        shard.io.spawn(shard.clone().enforce_retention());
        shard.io.spawn(shard.clone().compact_logs());
        shard.io.spawn(shard.clone().close_idle_files());
        shard.io.spawn(shard.clone().report_replicas());
        shard
    }

    pub(crate) fn with_view<R>(&self, f: impl FnOnce(&View) -> R) -> R {
        f(&self.view.borrow())
    }

    pub(crate) fn set_view(&self, view: Arc<View>) {
        self.storage.replicator.set_image(view.image.clone());
        self.authorizer.follow(view.image.acls());
        self.storage.replicator.throttles.replace(view.throttles.clone());
        let config = view.config.clone();
        if !Arc::ptr_eq(&self.view.replace(view).config, &config) {
            self.tune(&config);
        }
        self.coordinators.announce_view();
    }

    pub(crate) fn partition_ids(&self) -> Vec<PartitionId> {
        self.partitions.borrow().keys().copied().collect()
    }

    pub(crate) fn partition(&self, id: PartitionId) -> Result<Rc<Partition>, ErrorCode> {
        match self.partitions.borrow().get(&id) {
            Some(Hosted::Online(partition)) => Ok(partition.clone()),
            Some(Hosted::Offline(_)) => Err(ErrorCode::KAFKA_STORAGE_ERROR),
            None => Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        }
    }
}
