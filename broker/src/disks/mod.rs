//! The state of the node's log folders: how much room each has, and whether it works.
//!
//! One task for each folder watches it from the controller core. The other cores keep a copy of
//! each state, so that a produce reads nothing shared.

mod moves;
mod reserve;
mod watch;

use std::{
    fmt::Display,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed},
    },
};

use self::moves::Moves;
pub(crate) use self::watch::watch;
use crate::platform::{Sender, Space};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DirState {
    Online,
    /// Only the reserve is left. Commits and transaction markers may use it, and produces may not.
    Low,
    /// What is left is for the metadata log, checkpoints and restarts.
    Full,
    /// It gives errors or no answer. Its replicas are offline until that ends.
    Unreachable,
    /// It may have lost data. Its replicas are offline until the node restarts.
    Failed,
}

impl DirState {
    const ALL: [Self; 5] = [Self::Online, Self::Low, Self::Full, Self::Unreachable, Self::Failed];

    pub(crate) fn is_usable(self) -> bool {
        self < Self::Unreachable
    }
}

pub(crate) struct LogDir {
    pub(crate) path: PathBuf,
    /// What clients call it.
    pub(crate) absolute_path: PathBuf,
    state: AtomicU8,
    free_bytes: AtomicU64,
    total_bytes: AtomicU64,
    spare_bytes: AtomicU64,
    /// How much the node may write here between two looks at the free space.
    step_bytes: AtomicU64,
    is_look_due: AtomicBool,
    wake_watcher: Sender<()>,
    /// Hears of each change of state.
    changes: Sender<()>,
}

impl LogDir {
    pub(crate) fn state(&self) -> DirState {
        DirState::ALL[usize::from(self.state.load(Relaxed))]
    }

    /// As last seen, a second ago at most. `None` while the folder cannot be used.
    pub(crate) fn space(&self) -> Option<Space> {
        self.state().is_usable().then(|| Space {
            free_bytes: self.free_bytes.load(Relaxed),
            total_bytes: self.total_bytes.load(Relaxed),
        })
    }

    /// What copies and compaction may still take without getting produces refused.
    pub(crate) fn spare_bytes(&self) -> u64 {
        self.spare_bytes.load(Relaxed)
    }

    pub(crate) fn step_bytes(&self) -> u64 {
        self.step_bytes.load(Relaxed)
    }

    pub(crate) fn look_soon(&self) {
        if !self.is_look_due.swap(true, Relaxed) {
            self.wake_watcher.send(());
        }
    }

    pub(crate) fn fail(&self, cause: impl Display) {
        if self.set_state(DirState::Failed) {
            let path = self.path.display();
            tracing::error!("{path} has failed, and its replicas are offline: {cause}");
        }
    }

    /// Returns whether that is a change. Nothing ends a failure.
    fn set_state(&self, state: DirState) -> bool {
        let next =
            |old| (old != DirState::Failed as u8 && old != state as u8).then_some(state as u8);
        let has_changed = self.state.fetch_update(Relaxed, Relaxed, next).is_ok();
        if has_changed {
            self.changes.send(());
        }
        has_changed
    }
}

/// In the order of `log.dirs`.
#[derive(Clone)]
pub(crate) struct LogDirs {
    all: Arc<[Arc<LogDir>]>,
    pub(crate) moves: Arc<Moves>,
}

impl LogDirs {
    pub(crate) fn all(&self) -> &[Arc<LogDir>] {
        &self.all
    }

    pub(crate) fn are_all_usable(&self) -> bool {
        self.all().iter().all(|dir| dir.state().is_usable())
    }

    pub(crate) fn has_failure(&self) -> bool {
        self.all.iter().any(|dir| dir.state() == DirState::Failed)
    }
}
