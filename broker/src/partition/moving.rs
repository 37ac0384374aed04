//! A partition's part in moving to another core: coming to rest, packing, and carrying on there.

use std::{rc::Rc, sync::Arc};

use corelane_protocol::Offset;
use corelane_quorum::PartitionState;
use corelane_storage::{DetachedLog, PartitionId, journal::Durability};

use super::{
    Health, Partition, State, Store,
    lead::{Leadership, Stage},
    load::PartitionLoad,
    strangers::Strangers,
    transactions::Applicants,
};
use crate::{config::TopicConfig, platform::Instant, replication::rules::Progress};

/// All that a partition at rest knows and could not read from its log.
pub(crate) struct Parcel {
    id: PartitionId,
    name: String,
    log: DetachedLog,
    config: Arc<TopicConfig>,
    assignment: Arc<PartitionState>,
    leadership: Option<PackedLeadership>,
    roll_call: u64,
    high_watermark: Offset,
    leaders_high_watermark: Offset,
    records_since_sync: i64,
    lacks_room: bool,
    applicants: Applicants,
    strangers: Strangers,
    load: PartitionLoad,
}

struct PackedLeadership {
    epoch_start: Offset,
    deleted_before: Offset,
    /// Each with the follower's core. One that was proposed for the ISR must still be waited for.
    followers: Vec<(Progress, u32)>,
    may_propose_at: Option<Instant>,
}

impl Partition {
    /// False during long jobs, for whose end it would be pointless to hold requests back.
    pub(crate) fn can_move(&self) -> bool {
        self.with(|state| {
            state.health == Health::Good
                && !state.is_repairing
                && !state.is_compacting
                && !state.is_being_copied()
        })
    }

    /// Does the slow part of coming to rest while the partition still serves.
    pub(crate) async fn prepare_to_move(self: &Rc<Self>) -> bool {
        if !self.can_move() {
            return false;
        }
        let is_safe = self.make_safe(self.with(|state| self.durability_to_leave(state))).await;
        self.log.await_upkeep().await;
        is_safe && self.can_move()
    }

    /// The other core knows nothing of this one's journals and timers, so their promises fall due.
    fn durability_to_leave(&self, state: &State) -> Durability {
        match state.chores.sync_timer || self.store.journal(Durability::Synced).holds(self.id) {
            true => Durability::Synced,
            false => Durability::Written,
        }
    }

    /// Hurries what has been appended to its segment. Returns whether it is there, and answered.
    pub(crate) fn come_to_rest(self: &Rc<Self>) -> bool {
        self.with(|state| {
            let durability = self.durability_to_leave(state);
            let (end, safe_end) = self.log.with(|log| match durability {
                Durability::Written => (log.end_offset(), log.written_end()),
                Durability::Synced => (log.end_offset(), log.synced_end()),
            });
            match durability {
                Durability::Written => self.write_everything(state),
                Durability::Synced => self.sync_everything(state),
            }
            safe_end >= end
                && state.unstored.stored_end() >= end
                && state.store_waiters.is_empty()
                && state.commit_waiters.is_empty()
        })
    }

    /// Has the journals, links, alarms and parked fetches of this core let go of a partition that
    /// is at rest. Some take a moment over it.
    pub(crate) fn shake_off_holders(self: &Rc<Self>) {
        self.store.journal(Durability::Written).forget(self.id);
        self.store.journal(Durability::Synced).forget(self.id);
        self.with(|state| {
            for follower in state.followers() {
                follower.link.leave(self.id);
                follower.progress.lost_touch(false, self.io().now());
                (follower.stage, follower.attempt) =
                    (Stage::Disconnected, self.replicator().next_attempt());
            }
            state.wake_watches();
            state.alarm = None;
        });
        self.alarm_moved.notify_all();
    }

    /// Undoes `shake_off_holders`.
    pub(crate) fn stay(self: &Rc<Self>) {
        self.with(|state| {
            for follower in state.followers() {
                follower.link.join(self);
                follower.stage = Stage::RetryAt(self.io().now());
            }
            self.tend(state);
        });
    }

    pub(crate) fn pack(self) -> Parcel {
        let state = self.state.into_inner();
        let leadership = state.leadership.map(|leadership| PackedLeadership {
            epoch_start: leadership.epoch_start,
            deleted_before: leadership.deleted_before,
            followers: leadership.followers.iter().map(|it| (it.progress, it.link.core)).collect(),
            may_propose_at: leadership.may_propose_at,
        });
        Parcel {
            id: self.id,
            name: self.name,
            log: self.log.detach(),
            config: state.config,
            assignment: state.assignment,
            leadership,
            roll_call: state.roll_call,
            high_watermark: state.high_watermark,
            leaders_high_watermark: state.leaders_high_watermark,
            records_since_sync: state.records_since_sync,
            lacks_room: state.lacks_room,
            applicants: state.applicants,
            strangers: state.strangers,
            load: state.load,
        }
    }
}

impl Parcel {
    /// `store` is the same log folder, as the new core uses it.
    pub(crate) fn unpack(self, store: Rc<Store>) -> Rc<Partition> {
        let log = self.log.attach(store.core.files.clone());
        let partition =
            Partition::assemble(self.id, self.name, log, store, self.config, self.assignment);
        partition.with(|state| {
            state.leadership = self.leadership.map(|packed| {
                let followers = packed.followers.into_iter().map(|(progress, core)| {
                    let mut follower = partition.new_follower(progress.id, core);
                    follower.progress = progress;
                    follower
                });
                Leadership {
                    epoch_start: packed.epoch_start,
                    deleted_before: packed.deleted_before,
                    followers: followers.collect(),
                    handover: None,
                    may_propose_at: packed.may_propose_at,
                }
            });
            state.roll_call = self.roll_call;
            state.high_watermark = self.high_watermark;
            state.leaders_high_watermark = self.leaders_high_watermark;
            state.records_since_sync = self.records_since_sync;
            state.lacks_room = self.lacks_room;
            state.applicants = self.applicants;
            state.strangers = self.strangers;
            state.load = self.load;
        });
        partition.begin();
        partition
    }
}
