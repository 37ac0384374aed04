//! Finds the first record at or after a point in time.

use corelane_protocol::{
    LeaderEpoch, Offset,
    batch::{Batch, BatchHeader},
};

use super::Log;
use crate::{Disk, StorageError, names::FileKind, state::index};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimedOffset {
    pub offset: Offset,
    pub timestamp: i64,
    pub leader_epoch: LeaderEpoch,
}

impl<D: Disk> Log<D> {
    /// The first record whose timestamp is at least `timestamp`.
    pub async fn find_timestamp(
        &self,
        timestamp: i64,
        max_inflated_bytes: usize,
    ) -> Result<Option<TimedOffset>, StorageError> {
        self.undisturbed(|| self.search_segments(timestamp, max_inflated_bytes)).await
    }

    async fn search_segments(
        &self,
        timestamp: i64,
        max_inflated_bytes: usize,
    ) -> Result<Option<TimedOffset>, StorageError> {
        let mut from = Offset(0);
        while let Some(base_offset) = self.with(|state| {
            from = from.max(state.start_offset);
            let mut later =
                state.segments_from(from).iter().filter(|segment| segment.end_offset > from);
            later
                .find(|segment| segment.max_timestamp >= timestamp)
                .map(|segment| segment.base_offset)
        }) {
            let mut position = self.position_before_timestamp(base_offset, timestamp).await?;
            let (size, end_offset) =
                self.with_segment(base_offset, |segment| (segment.size, segment.end_offset))?;
            while position < size {
                let (header, batch) = self.batch_reaching(base_offset, position, timestamp).await?;
                if let Some(batch) = batch {
                    let found = first_reaching(&batch, from, timestamp, max_inflated_bytes);
                    let unreadable = || {
                        StorageError::damaged(
                            &self.dir,
                            format!("batch {} is unreadable", header.base_offset),
                        )
                    };
                    if let Some(found) = found.ok_or_else(unreadable)? {
                        return Ok(Some(found));
                    }
                }
                position += header.size() as u64;
            }
            from = end_offset;
        }
        Ok(None)
    }

    /// Both indexes grow at the same batches. So at the offset entry before the first time entry
    /// that reaches `timestamp`, no record had reached it yet.
    async fn position_before_timestamp(
        &self,
        base_offset: Offset,
        timestamp: i64,
    ) -> Result<u64, StorageError> {
        self.check_indexes(base_offset).await?;
        let newest = self.with_segment(base_offset, |segment| segment.max_timestamp_offset)?;
        let entries = self.read_index(base_offset, FileKind::TimeIndex, 0..usize::MAX).await?;
        let reaching = index::first_reaching(&entries, timestamp)
            .map_or(newest, |relative| base_offset + relative.into());
        match timestamp < 0 {
            true => Ok(0),
            false => self.indexed_position(base_offset, reaching + -1).await,
        }
    }

    /// The header at `position`, and the whole batch if its newest record reaches `timestamp`.
    async fn batch_reaching(
        &self,
        base_offset: Offset,
        position: u64,
        timestamp: i64,
    ) -> Result<(BatchHeader, Option<Batch>), StorageError> {
        let load = async |len: usize| {
            self.load(self.slice(base_offset, position..position + len as u64).await?).await
        };
        let size = self.with_segment(base_offset, |segment| segment.size)?;
        let header = BatchHeader::parse(&load(BatchHeader::LEN).await?);
        let header =
            header.filter(|header| position + header.size() as u64 <= size).ok_or_else(|| {
                let path = self.path(base_offset, FileKind::Records);
                StorageError::damaged(&path, format!("no valid batch starts at byte {position}"))
            })?;
        match header.max_timestamp >= timestamp {
            true => Ok((header, Batch::parse(load(header.size()).await?))),
            false => Ok((header, None)),
        }
    }
}

/// The outer `None` means that the records cannot be read.
fn first_reaching(
    batch: &Batch,
    from: Offset,
    timestamp: i64,
    max_inflated_bytes: usize,
) -> Option<Option<TimedOffset>> {
    for record in batch.records(max_inflated_bytes).ok()?.iter() {
        let record = record.ok()?;
        if record.timestamp >= timestamp && record.offset >= from {
            let leader_epoch = batch.header.leader_epoch;
            return Some(Some(TimedOffset {
                offset: record.offset,
                timestamp: record.timestamp,
                leader_epoch,
            }));
        }
    }
    Some(None)
}
