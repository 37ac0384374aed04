//! A core's use of the log folders: following their state, and choosing among them.

use std::{cmp::Reverse, rc::Rc};

use corelane_protocol::ErrorCode;
use corelane_storage::PartitionId;

use super::Shard;
use crate::disks::DirState;

/// A replica's folder, or the copy that is to replace it.
pub(crate) struct ReplicaOnDisk {
    pub(crate) log_dir: usize,
    pub(crate) size_bytes: u64,
    /// For a copy, how many offsets it is behind.
    pub(crate) future_lag: Option<i64>,
}

impl Shard {
    pub(crate) fn replicas_on_disk(
        &self,
        id: PartitionId,
    ) -> Result<Vec<ReplicaOnDisk>, ErrorCode> {
        let partition = self.partition(id)?;
        let (log_dir, size_bytes) = (partition.log_dir(), partition.size_bytes());
        let current = ReplicaOnDisk { log_dir, size_bytes, future_lag: None };
        Ok([current].into_iter().chain(self.relocations.future_of(&partition)).collect())
    }

    pub(crate) fn log_dirs_changed(self: &Rc<Self>) {
        let mut has_run_short = false;
        for store in &self.stores {
            let before = store.refresh_state();
            has_run_short |= before == DirState::Online && store.state() > before;
        }
        self.storage.replicas_changed.notify_all();
        if has_run_short {
            // The next regular pass may be minutes away.
            let shard = self.clone();
            self.io.spawn(async move { shard.apply_retention().await });
        }
    }

    /// A new replica goes where it was wished, but avoids a folder that is full or broken.
    pub(super) fn log_dir_for_new(&self, name: &str, proposed: usize) -> usize {
        let proposed = self.node.log_dirs.moves.take_wish(name).unwrap_or(proposed);
        let best = self.stores.iter().min_by_key(|store| {
            let free_bytes = store.dir.space().map(|space| space.free_bytes);
            (store.dir.state(), store.place != proposed, Reverse(free_bytes))
        });
        best.map_or(proposed, |store| store.place)
    }
}
