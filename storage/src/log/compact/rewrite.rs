//! Decides what stays of each batch, and makes one segment out of what stays of several.

use corelane_protocol::{
    Offset,
    batch::{Batch, Survivors},
};

use super::{Pass, RECORD_COST_BYTES, keys::Keys, output::Output, source::Source};
use crate::{Disk, StorageError, state::segment::Segment};

/// Neighbouring segments that become one.
pub(super) struct Group {
    pub(super) base_offset: Offset,
    pub(super) end_offset: Offset,
    pub(super) has_to_purge: bool,
    count: usize,
    size: u64,
    first_append_ms: i64,
    /// Stands for the last append, so that a segment expires on time even if no record stays.
    retention_timestamp: i64,
}

/// What stays of a batch.
struct Kept {
    batch: Batch,
    /// Its first tombstone, or its marker.
    first_purgeable: Option<Offset>,
}

impl<D: Disk, Pace: AsyncFn(usize) -> bool> Pass<'_, D, Pace> {
    pub(super) fn next_group(
        &self,
        from: Offset,
        below: Offset,
    ) -> Result<Option<Group>, StorageError> {
        self.check_wanted()?;
        Ok(self.log.with(|state| {
            let segments = state.group_at(from, below);
            let (first, last) = (segments.first()?, segments.last()?);
            Some(Group {
                base_offset: first.base_offset,
                end_offset: last.end_offset,
                has_to_purge: segments.iter().any(|it| it.has_to_purge(self.plan.purge_below)),
                count: segments.len(),
                size: segments.iter().map(|segment| segment.size).sum(),
                first_append_ms: first.first_append_ms,
                retention_timestamp: segments.iter().map(Segment::retention_timestamp).max()?,
            })
        }))
    }

    /// Returns by how many bytes the log has shrunk.
    pub(super) async fn rewrite(
        &self,
        group: &Group,
        keys: &Keys,
        revision: u64,
    ) -> Result<u64, StorageError> {
        let (log, base_offset) = (self.log, group.base_offset);
        let outcome = self.replace(group, keys, Output::new(log, base_offset, revision)).await;
        if outcome.is_err() {
            log.discard_staged(base_offset, revision).await;
        }
        outcome
    }

    async fn replace(
        &self,
        group: &Group,
        keys: &Keys,
        mut output: Output<'_, D>,
    ) -> Result<u64, StorageError> {
        let mut source = Source::new(self.log, group.base_offset..group.end_offset);
        let mut first_purgeable = None;
        // A segment that loses nothing is not written at all.
        let mut differs = group.count > 1;
        while let Some((batch, is_aborted)) = source.next().await? {
            let header = batch.header;
            self.spend_on_reading(&batch).await?;
            let kept = self.thin(&batch, is_aborted, keys).await?;
            first_purgeable = first_purgeable.or(kept.as_ref().and_then(|it| it.first_purgeable));
            let kept = kept.map(|kept| kept.batch).or_else(|| {
                // Readers reach the end of a segment only through a batch that ends there.
                let last = header.last_offset();
                (header.next_offset() == group.end_offset)
                    .then(|| Batch::placeholder(header.base_offset, last, header.leader_epoch))
            });
            if !differs && kept.as_ref().is_some_and(|kept| kept.header == header) {
                output.skip(&header);
                continue;
            }
            differs = true;
            while let Some(copied) = output.copy_skipped().await? {
                self.spend(copied, 2 * copied).await?;
            }
            if let Some(kept) = kept {
                output.push(&kept).await?;
                self.spend(0, kept.header.size()).await?;
            }
        }
        if !differs {
            self.check_wanted()?;
            let note = |segment: &mut Segment| {
                segment.first_purgeable = first_purgeable;
            };
            return self.log.with_segment(group.base_offset, note).map(|()| 0);
        }
        let mut segment = output.finish().await?;
        (segment.first_append_ms, segment.last_append_ms) =
            (group.first_append_ms, group.retention_timestamp);
        segment.first_purgeable = first_purgeable;
        let removed = group.size.saturating_sub(segment.size);
        let _turn = self.log.upkeep.enter().await;
        self.check_wanted()?;
        self.log.swap_in(segment, self.plan.purge_below).await.map(|()| removed)
    }

    /// No batch comes out as part of a transaction, so a marker that has been compacted on every
    /// replica is of no more use than a tombstone.
    async fn thin(
        &self,
        batch: &Batch,
        is_aborted: bool,
        keys: &Keys,
    ) -> Result<Option<Kept>, StorageError> {
        let (header, purge_below) = (&batch.header, self.plan.purge_below);
        let tells_of_producer =
            || self.log.with(|state| state.producers.depend_on(header, self.now_ms));
        if header.is_control() {
            let first_purgeable = Some(header.base_offset).filter(|at| *at >= purge_below);
            let stays = first_purgeable.is_some() || tells_of_producer();
            return Ok(stays.then(|| Kept { batch: batch.clone(), first_purgeable }));
        }
        let (mut survivors, mut first_purgeable) = (Survivors::default(), None);
        if !is_aborted {
            let records = self.records_of(batch)?;
            for record in records.with_encodings() {
                let (record, encoded) = record.map_err(self.unreadable(batch))?;
                let is_tombstone = record.value.is_none();
                let is_purged = is_tombstone && record.offset < purge_below;
                if !is_purged && record.key.is_some_and(|key| !keys.has_newer(key, record.offset)) {
                    survivors.push(record.timestamp, encoded);
                    first_purgeable = first_purgeable.or(is_tombstone.then_some(record.offset));
                }
                self.spend(RECORD_COST_BYTES + encoded.len(), 0).await?;
            }
        }
        let batch = match survivors.count() {
            0 if tells_of_producer() => batch.emptied(),
            0 => return Ok(None),
            count if count == header.record_count => batch.clone(),
            _ => survivors.into_batch(header, &self.rules.batches),
        };
        Ok(Some(Kept { batch: batch.outside_transaction(), first_purgeable }))
    }
}
