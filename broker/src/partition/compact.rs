//! Compacts a partition, and keeps its replicas in step over it.
//!
//! Each replica compacts its own log. A tombstone or marker goes only once the leader has heard that
//! all of them have compacted past it, so no replica is left with a record that it would have ended.

use std::{cell::Cell, rc::Rc};

use corelane_protocol::Offset;
use corelane_storage::{Compacted, CompactionMarks, CompactionRules, StorageError};

use super::{Health, Partition, State};
use crate::replication::wire::Compaction;

impl Partition {
    /// `None` unless the log may be compacted now.
    fn compaction_rules(&self, key_memory_bytes: usize) -> Option<CompactionRules> {
        self.with(|state| {
            let config = &state.config;
            self.may_compact(state).then(|| CompactionRules {
                min_dirty_ratio: config.min_cleanable_dirty_ratio,
                min_lag_ms: config.min_compaction_lag_ms,
                max_lag_ms: config.max_compaction_lag_ms,
                delete_retention_ms: config.delete_retention_ms,
                key_memory_bytes,
                batches: config.batch_rules.clone(),
            })
        })
    }

    /// Does what is due between passes. Gives the dirty share of the log if a pass is due.
    pub(crate) fn prepare_compaction(self: &Rc<Self>) -> Option<f64> {
        let rules = self.compaction_rules(0)?;
        self.with(|state| {
            self.agree_on_compaction(state);
            self.compare_compaction(state);
        });
        let dirty_ratio = self.log.prepare_compaction(&rules, self.io().wall_ms());
        self.note_upkeep(Ok(()));
        dirty_ratio
    }

    /// Makes one pass, if one is due. `pace` gets the bytes that were read and written in a slice.
    pub(crate) async fn compact(
        self: &Rc<Self>,
        key_memory_bytes: usize,
        pace: impl AsyncFn(usize),
    ) -> Result<Option<Compacted>, String> {
        let Some(rules) = self.compaction_rules(key_memory_bytes) else { return Ok(None) };
        let lacks_room = Cell::new(false);
        let goes_on = async |io_bytes| {
            self.store.count_written(io_bytes);
            pace(io_bytes).await;
            lacks_room.update(|before| before || self.store.dir.spare_bytes() == 0);
            !lacks_room.get() && self.with(|state| self.may_compact(state))
        };
        let (io, random) = (self.io(), [self.io().random(), self.io().random()]);
        self.with(|state| state.is_compacting = true);
        let outcome = self.log.compact(&rules, io.wall_ms(), random, goes_on).await;
        self.with(|state| state.is_compacting = false);
        self.note_upkeep(Ok(()));
        match outcome {
            Ok(compacted) => Ok(compacted),
            Err(StorageError::Gone) if lacks_room.get() => {
                Err(format!("cannot compact {}: its disk has no room for a segment", self.name))
            }
            Err(StorageError::Gone) => Ok(None),
            Err(error) => {
                let why = format!("cannot compact {}: {error}", self.name);
                if let StorageError::SyncFailed { .. } = error {
                    self.note_upkeep(Err(error));
                }
                Err(why)
            }
        }
    }

    /// How far the log is compacted, and how far tombstones and markers have gone since it was opened.
    pub(crate) fn compacted_ends(&self) -> (Offset, Offset) {
        self.log.with(|log| (log.clean_end(), log.purged_end()))
    }

    /// Every assigned replica counts, in sync or not: any of them may lead or feed another one day.
    pub(super) fn agree_on_compaction(&self, state: &State) {
        let Some(leadership) = &state.leadership else { return };
        let others = leadership.followers.iter().map(|follower| follower.progress.clean_end);
        self.log.with(|log| {
            log.note_agreed_end(others.fold(log.clean_end(), Offset::min), self.io().wall_ms());
        });
    }

    pub(super) fn compaction_news(&self) -> Compaction {
        let CompactionMarks { wanted_end, agreed_end } =
            self.log.with(|log| log.compaction_marks());
        Compaction { wanted_end: wanted_end.0, agreed_end: agreed_end.0 }
    }

    /// Returns false if this log must start afresh.
    pub(super) fn follow_compaction(&self, leaders: Compaction) -> bool {
        let (wanted_end, agreed_end) = (Offset(leaders.wanted_end), Offset(leaders.agreed_end));
        let marks = CompactionMarks { wanted_end, agreed_end };
        self.log.with(|log| log.follow_compaction(marks, self.io().wall_ms()))
    }

    fn may_compact(&self, state: &State) -> bool {
        state.config.cleanup_compact
            && state.health == Health::Good
            && !state.is_repairing
            && self.has_room_to_clean(state)
    }
}
