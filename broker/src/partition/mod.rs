//! One partition on the core that owns it.

mod alarm;
mod append;
mod compact;
mod condition;
mod feed;
mod follow;
mod isr;
mod journal;
mod lead;
pub(crate) mod load;
mod moving;
mod offsets;
mod read;
mod receipts;
mod role;
mod roll_call;
mod sample;
mod start;
mod store;
mod strangers;
mod switch;
mod transactions;
mod unstored;
mod upkeep;
mod watch;
mod writer;

use std::{cell::RefCell, collections::VecDeque, rc::Rc, sync::Arc};

use corelane_protocol::Offset;
use corelane_quorum::PartitionState;
use corelane_storage::{Log, LogSettings, PartitionId};
use slab::Slab;

pub(crate) use self::{
    append::Acks,
    load::PartitionLoad,
    moving::Parcel,
    offsets::{OffsetQuery, QueryTarget},
    read::{FetchQuery, Fetched, Reader, Taken},
    receipts::{Outcome, Outcomes, Receipts},
    roll_call::ROLL_CALL_PATIENCE,
    sample::{Leading, PartitionSample},
    store::{CoreStorage, Store},
    transactions::Pass,
    watch::Watch,
};
use self::{
    append::Waiter, lead::Leadership, strangers::Strangers, transactions::Applicants,
    unstored::Unstored, writer::Chores,
};
use crate::{
    config::TopicConfig,
    platform::{Instant, Io, sync::Notify},
    replication::Replicator,
};

pub(crate) struct Partition {
    pub(crate) id: PartitionId,
    /// As in `orders-3`.
    name: String,
    log: Log<Io>,
    store: Rc<Store>,
    state: RefCell<State>,
    role_changed: Notify,
    alarm_moved: Notify,
    /// A follower has answered a roll call, or those who must answer have changed.
    roll_changed: Notify,
}

/// A field that must survive a move to another core also belongs in `Parcel`.
struct State {
    config: Arc<TopicConfig>,
    assignment: Arc<PartitionState>,
    health: Health,
    /// `None` for a follower.
    leadership: Option<Leadership>,
    /// The number of the latest roll call. Each push counts as part of it.
    roll_call: u64,
    /// What a follower has last heard.
    leaders_high_watermark: Offset,
    /// A follower is cutting its log.
    is_repairing: bool,
    is_compacting: bool,
    /// A follower has turned records away, and still has no room.
    lacks_room: bool,
    /// It takes no records, since it is about to be reopened in another log folder.
    is_switching: bool,
    /// Has a clone for each copy of the log that is being made.
    copies: Rc<()>,
    /// When a leader must next look after its followers and waiters.
    alarm: Option<Instant>,
    has_alarm_task: bool,
    unstored: Unstored,
    chores: Chores,
    /// Records appended since the last batch that had to be synced.
    records_since_sync: i64,
    /// Consumers see what lies below.
    high_watermark: Offset,
    /// Those who wait until this node has stored a batch, in the order of arrival.
    store_waiters: VecDeque<Waiter>,
    /// Those who wait for the high watermark, in the order of their batches, with their deadlines.
    commit_waiters: VecDeque<(Waiter, Instant)>,
    watches: Slab<Rc<Watch>>,
    /// Appended since watches last heard of the partition.
    unannounced_bytes: usize,
    applicants: Applicants,
    strangers: Strangers,
    load: PartitionLoad,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Health {
    Good,
    /// Reads go on, and so do attempts to write what was accepted. New batches are refused.
    CannotWrite,
    /// A sync or the log folder failed, so only recovery can tell what the files hold.
    Failed,
    /// The topic was deleted, or the node is stopping.
    Closed,
}

pub(crate) fn log_settings(topic: &TopicConfig) -> LogSettings {
    LogSettings {
        segment_bytes: topic.segment_bytes,
        segment_ms: topic.segment_ms,
        segment_jitter_ms: topic.segment_jitter_ms,
        index_interval_bytes: topic.index_interval_bytes,
        max_index_bytes: topic.segment_index_bytes,
        retention_ms: Some(topic.retention_ms).filter(|ms| topic.cleanup_delete && *ms >= 0),
        retention_bytes: u64::try_from(topic.retention_bytes).ok().filter(|_| topic.cleanup_delete),
        producer_expiry_ms: topic.producer_id_expiration_ms,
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
        let partition = Self::assemble(id, name, log, store, config, assignment);
        partition.begin();
        partition
    }

    fn assemble(
        id: PartitionId,
        name: String,
        log: Log<Io>,
        store: Rc<Store>,
        config: Arc<TopicConfig>,
        assignment: Arc<PartitionState>,
    ) -> Rc<Self> {
        let (end_offset, high_watermark) = log.with(|log| (log.end_offset(), log.high_watermark()));
        let is_new = end_offset == Offset(0) && assignment.leader_epoch.0 == 0;
        let state = State {
            config,
            assignment,
            leadership: None,
            roll_call: 0,
            leaders_high_watermark: high_watermark,
            is_repairing: false,
            is_compacting: false,
            lacks_room: false,
            is_switching: false,
            copies: Rc::default(),
            alarm: None,
            has_alarm_task: false,
            health: Health::Good,
            unstored: Unstored::new(end_offset),
            chores: Chores::default(),
            records_since_sync: 0,
            high_watermark,
            store_waiters: VecDeque::new(),
            commit_waiters: VecDeque::new(),
            watches: Slab::new(),
            unannounced_bytes: 0,
            applicants: Applicants::default(),
            strangers: Strangers::new(!is_new),
            load: Default::default(),
        };
        let (role_changed, alarm_moved) = (Notify::new(), Notify::new());
        Rc::new(Self {
            id,
            name,
            log,
            store,
            state: RefCell::new(state),
            role_changed,
            alarm_moved,
            roll_changed: Notify::new(),
        })
    }

    fn begin(self: &Rc<Self>) {
        self.with(|state| {
            self.take_role(state);
            if self.log.with(|log| log.needs_checkpoint()) {
                self.checkpoint_later(state);
            }
        });
    }

    /// The only way to the state. `f` cannot await, and its result cannot keep the borrow.
    fn with<R>(&self, f: impl FnOnce(&mut State) -> R) -> R {
        f(&mut self.state.borrow_mut())
    }

    fn io(&self) -> &Io {
        &self.store.core.io
    }

    fn replicator(&self) -> &Rc<Replicator> {
        &self.store.core.replicator
    }

    /// The log start offset, the high watermark and the end of the log.
    pub(crate) fn offsets(&self) -> (Offset, Offset, Offset) {
        let (start, end) = self.log.with(|log| (log.start_offset(), log.end_offset()));
        (start, self.with(|state| state.high_watermark), end)
    }
}
