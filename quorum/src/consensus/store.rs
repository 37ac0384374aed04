//! Lets raft-rs read the stored state, all of which is also in memory.

use raft::{GetEntriesContext, RaftState, StorageError, eraftpb};

use super::{HardState, Stored};

pub(super) struct Store(pub Stored);

impl Store {
    /// Where the entry at `index` is, or would be, among the entries.
    fn position(&self, index: u64) -> raft::Result<usize> {
        let position = index.checked_sub(self.0.snapshot.index + 1);
        Ok(position.ok_or(StorageError::Compacted)? as usize)
    }
}

impl raft::Storage for Store {
    fn initial_state(&self) -> raft::Result<RaftState> {
        let HardState { term, vote, commit } = self.0.hard_state;
        let hard_state = eraftpb::HardState { term, vote, commit, ..Default::default() };
        Ok(RaftState::new(hard_state, self.0.snapshot.conf_state()))
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max_size: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<eraftpb::Entry>> {
        let wanted = self.0.entries.get(self.position(low)?..self.position(high)?);
        let max_bytes = max_size.into().unwrap_or(u64::MAX);
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for entry in wanted.ok_or(StorageError::Unavailable)? {
            bytes += entry.data.len() as u64;
            if bytes > max_bytes && !entries.is_empty() {
                break;
            }
            entries.push(entry.clone().into());
        }
        Ok(entries)
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        if index == self.0.snapshot.index {
            return Ok(self.0.snapshot.term);
        }
        Ok(self.0.entries.get(self.position(index)?).ok_or(StorageError::Unavailable)?.term)
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.0.snapshot.index + 1)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.0.last_index())
    }

    fn snapshot(&self, at_least_index: u64, _to: u64) -> raft::Result<eraftpb::Snapshot> {
        if self.0.snapshot.index < at_least_index {
            return Err(StorageError::SnapshotTemporarilyUnavailable.into());
        }
        Ok(self.0.snapshot.to_raft())
    }
}
