//! Reads whole batches for those who build on them: followers and coordinators.
//!
//! A gap is filled with placeholders, so a damaged offset would pass for compaction and erase
//! records from every copy. Hence each batch is checked here, also where its checksum ends.

use bytes::{Buf, Bytes};
use corelane_protocol::{Offset, batch::Batch};

use super::{Log, ReadLimit};
use crate::{Disk, LogState, StorageError, names::FileKind};

impl<D: Disk> Log<D> {
    /// Batches from `from` towards the end of the log, at least one if there is any.
    /// Placeholders stand for the offsets that compaction has removed.
    pub async fn read_batches(
        &self,
        from: Offset,
        max_bytes: usize,
    ) -> Result<Vec<Batch>, StorageError> {
        let (below, generation) = self.with(|state| (state.end_offset(), state.generation));
        let limit = ReadLimit { below, max_bytes, at_least_one: true };
        let bytes = self.load(self.read(from, limit).await?).await?;
        match self.with(|state| sound_batches(state, from, bytes)) {
            Ok(batches) => Ok(self.with(|state| state.without_gaps(from, batches))),
            // The log was cut meanwhile.
            Err(_) if self.with(|state| state.generation) != generation => Err(StorageError::Gone),
            Err(what) => {
                Err(StorageError::damaged(&self.path(self.base_of(from)?, FileKind::Records), what))
            }
        }
    }
}

/// A last batch that the read has cut short is left out.
fn sound_batches(state: &LogState, from: Offset, mut bytes: Bytes) -> Result<Vec<Batch>, String> {
    let mut batches: Vec<Batch> = Vec::new();
    while let Some(batch) = Batch::parse(bytes.clone()) {
        let (header, previous) = (batch.header, batches.last().map(|it| it.header.next_offset()));
        let due = previous.unwrap_or(from);
        let base = header.base_offset;
        let is_in_place = (Offset(0)..state.end_offset()).contains(&base)
            && previous.is_none_or(|previous| base >= previous)
            && base <= due.max(state.compaction.thinned_end).max(state.clean_end());
        let flaw = if !header.crc_matches(&bytes[..header.size()]) {
            "checksum"
        } else if !is_in_place {
            "base offset"
        } else if !batch.is_placeholder()
            && state.epoch_at(base).is_some_and(|epoch| epoch != header.leader_epoch)
        {
            "leader epoch"
        } else {
            bytes.advance(header.size());
            batches.push(batch);
            continue;
        };
        return Err(format!("the batch for offset {due} has a wrong {flaw}"));
    }
    match batches.is_empty() && !bytes.is_empty() {
        true => Err(format!("no valid batch holds offset {from}")),
        false => Ok(batches),
    }
}
