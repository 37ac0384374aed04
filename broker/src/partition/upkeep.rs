//! What a partition's log needs now and then: checkpoints, retention, and an orderly end.

use std::{path::PathBuf, rc::Rc, time::Duration};

use corelane_protocol::ErrorCode;
use corelane_storage::StorageError;

use super::{Health, Partition, State, writer::RETRY_AFTER};

impl Partition {
    pub(super) fn checkpoint_later(self: &Rc<Self>, state: &mut State) {
        let interval = Duration::from_millis(
            self.store.core.config.log_flush_offset_checkpoint_interval_ms as u64,
        );
        self.after(
            interval.max(RETRY_AFTER),
            &mut state.chores,
            |chores| &mut chores.checkpoint_timer,
            Self::checkpoint_soon,
        );
    }

    pub(super) fn checkpoint_soon(self: &Rc<Self>, state: &mut State) {
        if state.health == Health::Failed
            || std::mem::replace(&mut state.chores.checkpoint_queued, true)
        {
            return;
        }
        let partition = self.clone();
        self.io().spawn(async move {
            let _permit = partition.store.core.checkpoints.acquire(1).await;
            partition.with(|state| state.chores.checkpoint_queued = false);
            let result = partition.log.checkpoint().await;
            partition.note_upkeep(result);
        });
    }

    pub(crate) async fn apply_retention(self: &Rc<Self>) {
        let limit = self.with(|state| state.check_replica(None).map(|_| state.high_watermark));
        if let Ok(limit) = limit {
            let start = self.log.with(|log| log.start_offset());
            let result = self.log.apply_retention(limit, self.io().wall_ms()).await;
            self.note_upkeep(result);
            if self.log.with(|log| log.start_offset()) > start {
                self.with(|state| self.announce_start(state));
            }
        }
    }

    /// Upkeep that fails is tried again later. Only a failed sync or a missing file stops the partition.
    pub(super) fn note_upkeep(self: &Rc<Self>, result: Result<(), StorageError>) {
        match result {
            Ok(()) | Err(StorageError::Gone) => {}
            Err(error) if error.may_have_lost_data() => drop(self.note_result(Err(error))),
            Err(error) => {
                tracing::warn!("upkeep of {} failed, and will be tried again: {error}", self.name);
                self.store.note_error(&error);
            }
        }
        if self.log.with(|log| log.needs_checkpoint()) {
            self.with(|state| {
                (state.health != Health::Closed).then(|| self.checkpoint_later(state))
            });
        }
    }

    /// Takes no more batches, and stores those it has. Returns whether all of them are durable.
    pub(crate) async fn stop(self: &Rc<Self>) -> bool {
        let had_failed = self
            .with(|state| std::mem::replace(&mut state.health, Health::Closed) == Health::Failed);
        if had_failed {
            self.with(|state| self.end_role(state, ErrorCode::NOT_LEADER_OR_FOLLOWER));
            return false;
        }
        let result = self.log.checkpoint().await;
        if let Err(error) = &result {
            tracing::error!("{} will be recovered at the next start: {error}", self.name);
            self.store.note_error(error);
        }
        self.with(|state| {
            self.settle(state);
            self.end_role(state, ErrorCode::NOT_LEADER_OR_FOLLOWER);
        });
        result.is_ok()
    }

    /// Gives the partition up for good. Returns its folder, if it has one.
    pub(crate) async fn discard(&self) -> Option<PathBuf> {
        self.with(|state| {
            state.health = Health::Closed;
            self.end_role(state, ErrorCode::NOT_LEADER_OR_FOLLOWER);
        });
        self.log.close().await.map(PathBuf::from)
    }
}
