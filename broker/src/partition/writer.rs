//! Gets a partition's batches onto the disk: writes, syncs, and what their failures mean.

use std::{hash::BuildHasher, ops::Range, rc::Rc, time::Duration};

use corelane_protocol::{ErrorCode, batch::Batch};
use corelane_storage::{LogState, PartitionId, StorageError, journal::Durability};
use rustc_hash::FxBuildHasher;

use super::{Health, Partition, State, unstored::Route};
use crate::{disks::DirState, platform::prefetch};

/// With replicas, larger batches gain nothing from the journal, and would take its memory.
const REPLICATED_DIRECT_FROM_BYTES: usize = 8 * 1024;
/// From this size on, a sync of its own costs less than writing the batch to the disk twice.
const DIRECT_SYNC_FROM_BYTES: usize = 512 * 1024;
/// Journalled batches go to their segment once so much has gathered, or after a while.
const GATHER_BYTES: Range<usize> = 192 * 1024..448 * 1024;
const PREFETCH_BYTES: usize = 1024;
pub(super) const RETRY_AFTER: Duration = Duration::from_millis(500);

/// Evenly loaded partitions would all write at once, and keep the core from its CPU meanwhile. So
/// each has a size of its own.
fn has_gathered_enough(partition: PartitionId, bytes: usize) -> bool {
    let extra = || FxBuildHasher.hash_one(partition) as usize % GATHER_BYTES.len();
    bytes >= GATHER_BYTES.start && bytes >= GATHER_BYTES.start + extra()
}

/// Which of a partition's tasks are running or scheduled. An idle partition has none.
#[derive(Debug, Default)]
pub(super) struct Chores {
    writing: bool,
    syncing: bool,
    write_timer: bool,
    pub(super) sync_timer: bool,
    pub(super) checkpoint_timer: bool,
    pub(super) checkpoint_queued: bool,
    pub(super) deleting: bool,
}

impl Partition {
    /// Appends a batch that has its offset, and starts it on its way to the disk.
    pub(super) fn store_batch(self: &Rc<Self>, state: &mut State, batch: &Batch, now_ms: i64) {
        state.records_since_sync += i64::from(batch.header.last_offset_delta) + 1;
        let (durability, direct_from_bytes) =
            match state.records_since_sync >= state.config.flush_messages {
                true => (Durability::Synced, DIRECT_SYNC_FROM_BYTES),
                false => (Durability::Written, self.direct_from_bytes(state)),
            };
        if durability == Durability::Synced {
            state.records_since_sync = 0;
        }
        state.unannounced_bytes += batch.header.size();
        state.load.count_batch(&batch.header);
        // A journal would use up the reserve twice as fast.
        let is_direct =
            batch.header.size() >= direct_from_bytes || self.store.state() != DirState::Online;
        let append = if is_direct { LogState::append_to_write_at_once } else { LogState::append };
        let (rolled, generation) =
            self.log.with(|log| (append(log, batch, now_ms), log.generation()));

        // With many partitions that memory is cold, and the next batch is likely to be of this size.
        self.log.with(|log| prefetch(log.next_room(batch.header.size().min(PREFETCH_BYTES))));

        let journal = self.store.journal(durability);
        self.store.count_written(batch.header.size());
        let frame = (!is_direct).then(|| journal.add(self.id, generation, batch)).flatten();
        let route =
            frame.map_or(Route::Segment(durability), |frame| Route::Journal(durability, frame));
        if state.unstored.push(batch.header.next_offset(), route) && frame.is_some() {
            journal.report_to(self.clone());
            self.after(
                journal.linger(),
                &mut state.chores,
                |chores| &mut chores.write_timer,
                Self::write_everything,
            );
        }
        self.start_due_work(state);

        if state.config.flush_ms < i64::MAX {
            let delay = Duration::from_millis(state.config.flush_ms as u64);
            self.after(
                delay,
                &mut state.chores,
                |chores| &mut chores.sync_timer,
                Self::sync_everything,
            );
        }
        match rolled {
            true => self.checkpoint_soon(state),
            false => self.checkpoint_later(state),
        }
    }

    fn direct_from_bytes(&self, state: &State) -> usize {
        let configured = self.store.core.config.cores.direct_batch_bytes;
        match state.assignment.replicas.len() {
            ..=1 => configured,
            _ => configured.min(REPLICATED_DIRECT_FROM_BYTES),
        }
    }

    pub(super) fn frame_finished(
        self: &Rc<Self>,
        durability: Durability,
        frame: u64,
        succeeded: bool,
    ) {
        self.with(|state| {
            state.unstored.frame_finished(durability, frame, succeeded);
            self.settle(state);
            if !succeeded {
                self.start_due_work(state);
            }
        });
    }

    /// Runs `chore` after `delay`, unless the timer that `flag` stands for is already set.
    pub(super) fn after(
        self: &Rc<Self>,
        delay: Duration,
        chores: &mut Chores,
        flag: fn(&mut Chores) -> &mut bool,
        chore: fn(&Rc<Self>, &mut State),
    ) {
        if std::mem::replace(flag(chores), true) {
            return;
        }
        let (io, partition) = (self.io().clone(), Rc::downgrade(self));
        self.io().spawn(async move {
            io.sleep(delay).await;
            let Some(partition) = partition.upgrade() else { return };
            partition.with(|state| {
                *flag(&mut state.chores) = false;
                chore(&partition, state);
            });
        });
    }

    pub(super) fn write_everything(self: &Rc<Self>, state: &mut State) {
        state.unstored.must_write_through = self.log.with(|log| log.end_offset());
        self.start_due_work(state);
    }

    pub(super) fn sync_everything(self: &Rc<Self>, state: &mut State) {
        state.unstored.must_sync_through = self.log.with(|log| log.end_offset());
        self.start_due_work(state);
    }

    fn is_due(&self, state: &State, durability: Durability) -> bool {
        let is_behind = self.log.with(|log| match durability {
            Durability::Written => {
                log.written_end() < state.unstored.must_write_through
                    || has_gathered_enough(self.id, log.unwritten_bytes())
            }
            Durability::Synced => log.synced_end() < state.unstored.must_sync_through,
        });
        is_behind && matches!(state.health, Health::Good | Health::CannotWrite)
    }

    fn start_due_work(self: &Rc<Self>, state: &mut State) {
        for durability in [Durability::Written, Durability::Synced] {
            if !*state.chores.running(durability) && self.is_due(state, durability) {
                *state.chores.running(durability) = true;
                self.io().spawn(self.clone().work_while_due(durability));
            }
        }
    }

    async fn work_while_due(self: Rc<Self>, durability: Durability) {
        while self.with(|state| self.is_due(state, durability)) {
            self.io().end_of_turn().await;
            self.make_safe(durability).await;
        }
        self.with(|state| *state.chores.running(durability) = false);
    }

    /// Gets all that has been appended into segments, trying until it works. Returns false if it
    /// never will, and so the journal must be kept for recovery.
    pub(super) async fn make_safe(self: &Rc<Self>, durability: Durability) -> bool {
        loop {
            let permit = self.store.core.writes.acquire(1).await;
            let result = match durability {
                Durability::Written => self.log.write_out().await,
                Durability::Synced => self.log.sync().await,
            };
            drop(permit);
            let is_gone = matches!(result, Err(StorageError::Gone));
            match self.note_result(result) {
                _ if is_gone => return true,
                Ok(()) => return true,
                Err(Health::Failed) => return false,
                Err(_) => self.io().sleep(RETRY_AFTER).await,
            }
        }
    }

    pub(super) fn note_result(
        self: &Rc<Self>,
        result: Result<(), StorageError>,
    ) -> Result<(), Health> {
        self.with(|state| {
            match &result {
                Ok(()) => {
                    if state.health == Health::CannotWrite {
                        tracing::info!("{} takes records again", self.name);
                        state.health = Health::Good;
                    }
                    self.settle(state);
                    return Ok(());
                }
                Err(error) if error.may_have_lost_data() && state.health != Health::Closed => {
                    self.take_offline(state, error);
                    return Err(Health::Failed);
                }
                Err(error) if state.health == Health::Good => {
                    tracing::error!("{} refuses records: {error}", self.name);
                    state.health = Health::CannotWrite;
                    state.fail_waiters(ErrorCode::KAFKA_STORAGE_ERROR);
                    self.store.note_error(error);
                    self.seek_successor(state);
                }
                Err(error) if error.may_have_lost_data() => {
                    self.store.note_error(error);
                    return Err(Health::Failed);
                }
                Err(_) => {}
            }
            Err(state.health)
        })
    }

    pub(super) fn take_offline(&self, state: &mut State, error: &StorageError) {
        self.store.note_error(error);
        if self.fail(state) {
            tracing::error!("{} is offline: {error}", self.name);
        }
    }
}

impl Chores {
    fn running(&mut self, durability: Durability) -> &mut bool {
        match durability {
            Durability::Written => &mut self.writing,
            Durability::Synced => &mut self.syncing,
        }
    }
}

#[cfg(test)]
mod tests {
    use corelane_protocol::TopicId;

    use super::*;

    #[test]
    fn evenly_loaded_partitions_write_at_different_times() {
        let due_after = |index| {
            let partition = PartitionId { topic: TopicId::default(), index };
            (0..).find(|batches| has_gathered_enough(partition, batches * 16 * 1024)).unwrap()
        };
        let due: Vec<usize> = (0..64).map(due_after).collect();
        assert!(due.iter().all(|batches| (12..=28).contains(batches)), "{due:?}");
        let most_at_once = due.iter().map(|it| due.iter().filter(|other| *other == it).count());
        assert!(most_at_once.max().unwrap() <= 10, "{due:?}");
    }
}
