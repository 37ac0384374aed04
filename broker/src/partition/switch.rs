//! A partition's part in changing log folders: coming to a stop, so that it can be reopened.

use std::{path::PathBuf, rc::Rc, sync::Arc, time::Duration};

use corelane_quorum::PartitionState;
use corelane_storage::{FolderCopy, Log, StorageError};

use super::{Health, Partition, State};
use crate::{config::TopicConfig, disks::DirState, platform::Io};

/// Produces that still wait after this are told to try again.
const LONGEST_DRAIN: Duration = Duration::from_millis(250);
const DRAIN_POLL: Duration = Duration::from_millis(1);

impl Partition {
    pub(crate) fn log(&self) -> &Log<Io> {
        &self.log
    }

    /// What the metadata last said of it, even if it is closed.
    pub(crate) fn terms(&self) -> (Arc<TopicConfig>, Arc<PartitionState>) {
        self.with(|state| (state.config.clone(), state.assignment.clone()))
    }

    /// No compaction begins until the result is dropped.
    pub(crate) fn hold_files_still(&self) -> Rc<()> {
        self.with(|state| state.copies.clone())
    }

    /// Compaction needs room for a segment, and would make a copy of the log start over.
    pub(super) fn has_room_to_clean(&self, state: &State) -> bool {
        self.store.state() == DirState::Online && !state.is_being_copied()
    }

    /// Returns its folder, which then holds all that it knew. After an error it serves as before.
    pub(crate) async fn close_to_switch(
        self: &Rc<Self>,
        copy: &mut FolderCopy<Io>,
    ) -> Result<Option<PathBuf>, StorageError> {
        if !self.with(State::can_switch) {
            return Err(StorageError::Gone);
        }
        self.with(|state| state.is_switching = true);
        let deadline = self.io().now() + LONGEST_DRAIN;
        while self.io().now() < deadline && self.with(|state| state.has_waiters()) {
            self.io().sleep(DRAIN_POLL).await;
        }
        let sealed = self.log.seal_for_move(copy).await;
        if sealed.is_ok() && self.with(State::can_switch) {
            return Ok(self.discard().await);
        }
        self.with(|state| {
            state.is_switching = false;
            self.checkpoint_later(state);
            self.tend(state);
        });
        sealed.and(Err(StorageError::Gone))
    }

    /// Takes over what the log does not hold. The leader epoch goes on, and so must its passes.
    pub(crate) fn succeed(&self, closed: &Self) {
        let kept = closed.with(|state| (std::mem::take(&mut state.applicants), state.load));
        self.with(|state| (state.applicants, state.load) = kept);
    }
}

impl State {
    pub(super) fn is_being_copied(&self) -> bool {
        Rc::strong_count(&self.copies) > 1
    }

    fn has_waiters(&self) -> bool {
        !self.store_waiters.is_empty() || !self.commit_waiters.is_empty()
    }

    /// The reopened partition would not know that it must wait for a proposed member of the ISR.
    fn can_switch(&mut self) -> bool {
        let has_proposed = self.followers().iter().any(|follower| follower.progress.is_proposed);
        self.health == Health::Good && !self.is_repairing && !has_proposed
    }
}
