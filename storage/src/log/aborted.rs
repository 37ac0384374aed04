//! Finds the aborted transactions that a `read_committed` consumer must skip.

use std::ops::Range;

use bytes::Bytes;
use corelane_protocol::Offset;

use super::Log;
use crate::{
    Aborted, Disk, StorageError,
    names::FileKind,
    state::{index::PAGE_BYTES, segment::Segment, transactions::ABORT_ENTRY_BYTES},
};

const ENTRIES_PER_READ: usize = PAGE_BYTES / ABORT_ENTRY_BYTES;
/// A read ends with the marker of this many. The list also has those that are open there.
const ABORTS_PER_READ: usize = 512;

impl<D: Disk> Log<D> {
    /// The aborted transactions that overlap a read from `from` to the stable offset `below`.
    /// If they are many, also gives the offset at which the read must end instead.
    ///
    /// The list stays right for a read after a compaction, whose segments hold no transactions.
    pub async fn aborted(
        &self,
        from: Offset,
        below: Offset,
    ) -> Result<(Vec<Aborted>, Option<Offset>), StorageError> {
        self.undisturbed(|| self.find_aborted(from, below)).await
    }

    async fn find_aborted(
        &self,
        from: Offset,
        below: Offset,
    ) -> Result<(Vec<Aborted>, Option<Offset>), StorageError> {
        // No read goes beyond its segment.
        let mut end = self.with(|state| state.segments_from(from)[0].end_offset).min(below);
        let (mut found, mut earlier_end, mut next) = (Vec::new(), None, from);
        while let Some((base_offset, segment_end, count)) = self.with(|state| {
            let may_overlap = |segment: &&Segment| {
                segment.base_offset < end
                    || segment.open_at_start.iter().any(|open| open.first_offset < end)
            };
            let mut segments = state.segments_from(next).iter().take_while(may_overlap);
            let segment = segments.find(|segment| segment.aborts_end > next)?;
            let count = segment.abort_index.len() / ABORT_ENTRY_BYTES;
            Some((segment.base_offset, segment.end_offset, count))
        }) {
            // Boxed, so that a log without aborts does not pay for this large future.
            let first = Box::pin(self.shortly_before(base_offset, count, next)).await?;
            for start in (first..count).step_by(ENTRIES_PER_READ) {
                let places = start..count.min(start + ENTRIES_PER_READ);
                let entries = Box::pin(self.read_aborts(base_offset, places)).await?;
                for abort in Aborted::all_in(&entries).filter(|abort| abort.marker_offset >= next) {
                    found.extend((abort.first_offset < end).then_some(abort));
                    if found.len() >= ABORTS_PER_READ && abort.marker_offset + 1 < end {
                        end = abort.marker_offset + 1;
                        earlier_end = Some(end);
                    }
                    if abort.stable_offset >= end {
                        return Ok((found, earlier_end));
                    }
                }
            }
            next = segment_end;
        }
        Ok((found, earlier_end))
    }

    /// The place of an entry that is at most one read before the first at or after `offset`.
    async fn shortly_before(
        &self,
        base_offset: Offset,
        count: usize,
        offset: Offset,
    ) -> Result<usize, StorageError> {
        self.check_indexes(base_offset).await?;
        let (mut low, mut high) = (0, if offset > base_offset { count } else { 0 });
        // Most consumers are near the end, so the search starts there.
        let mut probe = count.saturating_sub(ENTRIES_PER_READ);
        while high - low > ENTRIES_PER_READ {
            let entry = self.read_aborts(base_offset, probe..probe + 1).await?;
            match Aborted::all_in(&entry).all(|abort| abort.marker_offset < offset) {
                true => low = probe,
                false => high = probe,
            }
            probe = low.midpoint(high);
        }
        Ok(low)
    }

    async fn read_aborts(
        &self,
        base_offset: Offset,
        places: Range<usize>,
    ) -> Result<Bytes, StorageError> {
        let bytes = places.start * ABORT_ENTRY_BYTES..places.end * ABORT_ENTRY_BYTES;
        // The log may have been cut since these entries were counted.
        if self.with_segment(base_offset, |segment| segment.abort_index.len())? < bytes.end {
            return Err(StorageError::Gone);
        }
        let entries = self.read_index(base_offset, FileKind::AbortIndex, bytes.clone()).await?;
        if entries.len() < bytes.len() {
            let path = self.path(base_offset, FileKind::AbortIndex);
            return Err(StorageError::damaged(&path, "it is shorter than what was written to it"));
        }
        Ok(entries)
    }
}
