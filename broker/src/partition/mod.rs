//! One partition on the core that owns it.

mod append;
mod journal;
mod offsets;
mod read;
mod receipts;
mod store;
mod unstored;
mod watch;
mod writer;

use std::{cell::RefCell, cmp::Ordering, collections::VecDeque, rc::Rc, sync::Arc};

use corelane_protocol::{ErrorCode, LeaderEpoch, Offset};
use corelane_quorum::PartitionState;
use corelane_storage::{Log, LogSettings, PartitionId};
use slab::Slab;

pub(crate) use self::{
    append::Acks,
    offsets::{OffsetQuery, QueryTarget},
    read::{FetchQuery, Fetched, ReadBudget},
    receipts::{Outcome, Receipts},
    store::{CoreStorage, Store},
    watch::Watch,
};
use self::{append::Waiter, unstored::Unstored, writer::Chores};
use crate::{
    config::{Config, TopicConfig},
    platform::Io,
};

pub(crate) struct Partition {
    pub(crate) id: PartitionId,
    /// As in `orders-3`.
    name: String,
    log: Log<Io>,
    store: Rc<Store>,
    state: RefCell<State>,
}

struct State {
    config: Arc<TopicConfig>,
    assignment: Arc<PartitionState>,
    health: Health,
    unstored: Unstored,
    chores: Chores,
    /// Records appended since the last batch that had to be synced.
    records_since_sync: i64,
    /// Consumers see what lies below.
    high_watermark: Offset,
    /// Produces that wait for their batch, in the order of arrival.
    waiters: VecDeque<Waiter>,
    watches: Slab<Rc<Watch>>,
    /// Appended since watches last heard of the partition.
    unannounced_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Health {
    Good,
    /// Reads go on, and so do attempts to write what was accepted. New batches are refused.
    CannotWrite,
    /// A sync failed, so only recovery can tell what the files hold.
    Failed,
    /// The topic was deleted, or the node is stopping.
    Closed,
}

pub(crate) fn log_settings(node: &Config, topic: &TopicConfig) -> LogSettings {
    LogSettings {
        segment_bytes: topic.segment_bytes,
        segment_ms: topic.segment_ms,
        segment_jitter_ms: topic.segment_jitter_ms,
        index_interval_bytes: topic.index_interval_bytes,
        max_index_bytes: topic.segment_index_bytes,
        retention_ms: Some(topic.retention_ms).filter(|ms| topic.cleanup_delete && *ms >= 0),
        retention_bytes: u64::try_from(topic.retention_bytes).ok().filter(|_| topic.cleanup_delete),
        producer_expiry_ms: node.producer_id_expiration_ms,
    }
}

impl Partition {
    pub(crate) fn new(
        id: PartitionId,
        name: String,
        log: Log<Io>,
        store: Rc<Store>,
        config: Arc<TopicConfig>,
        assignment: Arc<PartitionState>,
    ) -> Rc<Self> {
        let (end_offset, needs_checkpoint) =
            log.with(|log| (log.end_offset(), log.needs_checkpoint()));
        let state = State {
            config: config.clone(),
            assignment: assignment.clone(),
            health: Health::Good,
            unstored: Unstored::new(end_offset),
            chores: Chores::default(),
            records_since_sync: 0,
            high_watermark: end_offset,
            waiters: VecDeque::new(),
            watches: Slab::new(),
            unannounced_bytes: 0,
        };
        let partition = Rc::new(Self { id, name, log, store, state: RefCell::new(state) });
        partition.update(config, assignment);
        if needs_checkpoint {
            partition.with(|state| partition.checkpoint_later(state));
        }
        partition
    }

    /// The only way to the state. `f` cannot await, and its result cannot keep the borrow.
    fn with<R>(&self, f: impl FnOnce(&mut State) -> R) -> R {
        f(&mut self.state.borrow_mut())
    }

    fn io(&self) -> &Io {
        &self.store.core.io
    }

    pub(crate) fn update(&self, config: Arc<TopicConfig>, assignment: Arc<PartitionState>) {
        self.log.with(|log| {
            log.settings = log_settings(&self.store.core.config, &config);
            log.begin_epoch(assignment.leader_epoch);
        });
        self.with(|state| (state.config, state.assignment) = (config, assignment));
    }
}

impl State {
    /// Whether a client that believes in `believed` may read here.
    fn check_leader(&self, believed: Option<LeaderEpoch>) -> Result<LeaderEpoch, ErrorCode> {
        let epoch = self.assignment.leader_epoch;
        match (self.health, believed.map(|believed| believed.cmp(&epoch))) {
            (Health::Closed, _) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            (Health::Failed, _) => Err(ErrorCode::KAFKA_STORAGE_ERROR),
            (_, Some(Ordering::Less)) => Err(ErrorCode::FENCED_LEADER_EPOCH),
            (_, Some(Ordering::Greater)) => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            _ => Ok(epoch),
        }
    }
}
