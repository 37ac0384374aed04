//! Deletes the segments that retention no longer wants.

use corelane_protocol::Offset;

use super::Log;
use crate::{Disk, StorageError};

impl<D: Disk> Log<D> {
    /// Deletes the segments below `limit` that have expired or lie before the start offset, and
    /// forgets expired producers.
    pub async fn apply_retention(&self, limit: Offset, now_ms: i64) -> Result<(), StorageError> {
        self.with(|state| state.expire_producers(now_ms));
        // What needs no checkpoint goes first: on a full disk, that makes room for one.
        self.delete_checkpointed(limit, now_ms).await?;
        if self.cut_off_segments.borrow().is_some() {
            // A new segment might get the name of one that the cut has yet to remove.
            return Ok(());
        }
        let more_expired = self.with(|state| {
            let expired = state.expired_segments(limit, now_ms);
            if expired == state.segments.len() {
                state.roll();
            }
            expired > 0
        });
        if more_expired {
            self.checkpoint().await?;
            self.delete_checkpointed(limit, now_ms).await?;
        }
        Ok(())
    }

    /// Recovery starts in the checkpoint's last segment, so that one and all later ones stay.
    async fn delete_checkpointed(&self, limit: Offset, now_ms: i64) -> Result<(), StorageError> {
        // A compaction that met an error may have left files, and no further pass may be due.
        self.finish_swap_in_turn().await?;
        let _turn = self.upkeep.enter().await;
        loop {
            self.check_open()?;
            // No later segment may go before this one has, or the files would have a gap.
            if let Some(base_offset) = self.half_deleted.get() {
                self.remove_segment_files(base_offset).await?;
                self.half_deleted.set(None);
                self.with(|state| {
                    state.durable_start = state.durable_start.max(state.segments[0].base_offset)
                });
            }
            let writing = self.writing.enter().await;
            let Some(base_offset) = self.with(|state| {
                let oldest = state.segments[0].base_offset;
                let deletable =
                    oldest < state.checkpointed_base && state.expired_segments(limit, now_ms) > 0;
                deletable.then(|| state.drop_oldest_segments(1)).map(|()| oldest)
            }) else {
                return Ok(());
            };
            drop(writing);
            self.half_deleted.set(Some(base_offset));
        }
    }
}
