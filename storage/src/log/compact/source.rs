//! Reads the batches of a range of rolled segments, and knows which of them were aborted.

use std::ops::Range;

use corelane_protocol::{
    Offset,
    batch::{Batch, BatchHeader},
};

use crate::{
    Aborted, Disk, Log, OpenMode, StorageError, error::AtPath, names::FileKind, scan::Scanner,
};

pub(super) struct Source<'a, D: Disk> {
    log: &'a Log<D>,
    /// What is left to read. It lies below the stable offset, and ends with a segment.
    offsets: Range<Offset>,
    /// With the base and the end of its segment.
    scanner: Option<(Scanner<'a, D>, Range<Offset>)>,
    /// All that overlap the batches from the last one read up to `aborts_known_below`.
    aborts: Vec<Aborted>,
    aborts_known_below: Offset,
}

impl<'a, D: Disk> Source<'a, D> {
    pub(super) fn new(log: &'a Log<D>, offsets: Range<Offset>) -> Self {
        Self { log, offsets, scanner: None, aborts: Vec::new(), aborts_known_below: Offset(0) }
    }

    /// The next batch, and whether it belongs to an aborted transaction.
    pub(super) async fn next(&mut self) -> Result<Option<(Batch, bool)>, StorageError> {
        if self.offsets.is_empty() {
            return Ok(None);
        }
        let current = self.scanner.take().filter(|(_, span)| span.contains(&self.offsets.start));
        let (mut scanner, span) = match current {
            Some(current) => current,
            None => self.open().await?,
        };
        let path = || self.log.path(span.start, FileKind::Records);
        let batch = match scanner.next().await {
            Ok(Some(batch)) => batch,
            Ok(None) => {
                let what = format!("no valid batch starts at byte {}", scanner.position);
                return Err(StorageError::damaged(&path(), what));
            }
            Err(error) => return Err(error).at(&path()),
        };
        self.offsets.start = batch.header.next_offset();
        let is_aborted = self.is_aborted(&batch.header, &span).await?;
        self.scanner = Some((scanner, span));
        Ok(Some((batch, is_aborted)))
    }

    async fn open(&self) -> Result<(Scanner<'a, D>, Range<Offset>), StorageError> {
        let (log, from) = (self.log, self.offsets.start);
        let (span, size) = log.with(|state| {
            let segment = &state.segments_from(from)[0];
            (segment.base_offset..segment.end_offset, segment.size)
        });
        if !span.contains(&from) {
            return Err(StorageError::Gone);
        }
        let position = match from == span.start {
            true => 0,
            false => log.locate(span.start, from).await?.start,
        };
        let file = log.file(span.start, FileKind::Records, OpenMode::Existing).await?;
        let scanner = Scanner::new(log.disk(), file, position, size, Some(span.start));
        Ok((scanner.with_gaps_below(span.end), span))
    }

    async fn is_aborted(
        &mut self,
        batch: &BatchHeader,
        segment: &Range<Offset>,
    ) -> Result<bool, StorageError> {
        if !batch.is_transactional() || batch.is_control() {
            return Ok(false);
        }
        let offset = batch.base_offset;
        if offset >= self.aborts_known_below {
            let (aborts, earlier_end) = self.log.aborted(offset, segment.end).await?;
            // The list is whole only if retention has not taken the segment meanwhile.
            self.log.with_segment(segment.start, |_| ())?;
            (self.aborts, self.aborts_known_below) = (aborts, earlier_end.unwrap_or(segment.end));
        }
        Ok(self.aborts.iter().any(|abort| {
            abort.producer_id == batch.producer_id
                && (abort.first_offset..abort.marker_offset).contains(&offset)
        }))
    }
}
