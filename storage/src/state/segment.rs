//! What is known about one segment without reading it.

use std::{collections::VecDeque, ops::Range};

use bytes::{Buf, BufMut};
use corelane_protocol::{Offset, batch::BatchHeader};

use super::{
    LogSettings,
    index::{IndexFile, OFFSET_ENTRY_BYTES, PageDirectory, TIME_ENTRY_BYTES},
    transactions::{ABORT_ENTRY_BYTES, Aborted, OpenTransaction},
    unwritten::Unwritten,
};
use crate::{
    names::FileKind,
    stored::{self, Decoded},
};

const NO_TIMESTAMP: i64 = -1;
pub(crate) const RESERVE_FROM_BYTES: u64 = 1 << 20;
const MAX_RESERVED_BYTES: u64 = 8 << 20;
/// Written batches whose place is kept, so that a consumer near the end needs no index.
const WRITTEN_MARKS: usize = 32;

#[derive(Clone, Copy, Debug)]
struct Mark {
    last_offset: Offset,
    position: u32,
    size: u32,
}

#[derive(Debug)]
pub(crate) struct Segment {
    pub(crate) base_offset: Offset,
    pub(crate) end_offset: Offset,
    /// Includes what is unwritten.
    pub(crate) size: u64,
    pub(crate) written_bytes: u64,
    pub(crate) unwritten: Unwritten,
    pub(crate) has_file: bool,
    /// How far the file has been given room ahead of its writes.
    pub(crate) reserved_bytes: u64,

    pub(crate) max_timestamp: i64,
    /// The last offset of the first batch that has `max_timestamp`.
    pub(crate) max_timestamp_offset: Offset,
    first_timestamp: i64,
    pub(crate) first_append_ms: i64,
    pub(crate) last_append_ms: i64,

    pub(crate) offset_index: IndexFile,
    pub(crate) time_index: IndexFile,
    /// `None` until the index files from an earlier run have been checked.
    pub(crate) pages: Option<PageDirectory>,
    bytes_since_entry: u64,
    last_indexed_timestamp: i64,

    pub(crate) abort_index: IndexFile,
    /// Just past the last marker in `abort_index`, or zero.
    pub(crate) aborts_end: Offset,
    /// With these, the segment's own records are enough to rebuild `abort_index`.
    pub(crate) open_at_start: Vec<OpenTransaction>,

    /// Names the pass of compaction that wrote its files; zero if none did.
    pub(crate) revision: u64,
    /// The first tombstone or marker that compaction has kept for a time.
    pub(crate) first_purgeable: Option<Offset>,

    /// The places of the newest batches, which always include the unwritten ones.
    marks: VecDeque<Mark>,
    marks_from: Offset,
}

impl Segment {
    pub(crate) fn new(base_offset: Offset) -> Self {
        Self {
            base_offset,
            end_offset: base_offset,
            size: 0,
            written_bytes: 0,
            unwritten: Unwritten::default(),
            has_file: false,
            reserved_bytes: 0,
            max_timestamp: NO_TIMESTAMP,
            max_timestamp_offset: base_offset,
            first_timestamp: NO_TIMESTAMP,
            first_append_ms: 0,
            last_append_ms: 0,
            offset_index: IndexFile::default(),
            time_index: IndexFile::default(),
            pages: Some(PageDirectory::default()),
            bytes_since_entry: 0,
            last_indexed_timestamp: NO_TIMESTAMP,
            abort_index: IndexFile::default(),
            aborts_end: Offset(0),
            open_at_start: Vec::new(),
            revision: 0,
            first_purgeable: None,
            marks: VecDeque::new(),
            marks_from: base_offset,
        }
    }

    pub(crate) fn index(&mut self, kind: FileKind) -> &mut IndexFile {
        match kind {
            FileKind::TimeIndex => &mut self.time_index,
            FileKind::AbortIndex => &mut self.abort_index,
            _ => &mut self.offset_index,
        }
    }

    pub(crate) fn index_abort(&mut self, abort: Aborted) {
        abort.encode(&mut self.abort_index.unwritten);
        self.aborts_end = abort.marker_offset + 1;
    }

    /// Takes over what `longer`, whose abort index holds `entries`, knew of transactions up to here.
    pub(crate) fn keep_transactions_of(&mut self, longer: &Self, entries: &[u8]) {
        let kept =
            Aborted::all_in(entries).take_while(|abort| abort.marker_offset < self.end_offset);
        let (count, end) =
            kept.fold((0, Offset(0)), |(count, _), abort| (count + 1, abort.marker_offset + 1));
        self.abort_index = longer.abort_index.shortened(&entries[..count * ABORT_ENTRY_BYTES]);
        self.aborts_end = end;
        self.open_at_start.clone_from(&longer.open_at_start);
    }

    pub(crate) fn relative(&self, offset: Offset) -> u32 {
        (offset - self.base_offset).clamp(0, i32::MAX.into()) as u32
    }

    /// Kafka's rule: age is measured between record timestamps, or by the clock if there are none.
    /// The clock also counts after a first record from the future, which would hold the segment open.
    pub(crate) fn must_roll_for(
        &self,
        batch: &BatchHeader,
        settings: &LogSettings,
        jitter_seed: u64,
        now_ms: i64,
    ) -> bool {
        let by_records = batch.max_timestamp.saturating_sub(self.first_timestamp);
        let by_clock = now_ms.saturating_sub(self.first_append_ms);
        let age_ms = match self.first_timestamp {
            ..0 => by_clock,
            first if first > self.first_append_ms => by_records.max(by_clock),
            _ => by_records,
        };
        let jitter_ms = match settings.segment_jitter_ms.min(settings.segment_ms) {
            ..=0 => 0,
            most => {
                (jitter_seed
                    .wrapping_add(self.base_offset.0 as u64)
                    .wrapping_mul(0x9E37_79B9_7F4A_7C15)
                    >> 1) as i64
                    % most
            }
        };
        self.size > 0
            && (self.size + batch.size() as u64 > settings.segment_bytes.min(i32::MAX as u64)
                || age_ms > settings.segment_ms - jitter_ms
                || self.offset_index.len() + OFFSET_ENTRY_BYTES > settings.max_index_bytes
                || self.time_index.len() + 2 * TIME_ENTRY_BYTES > settings.max_index_bytes
                || self.abort_index.len() > settings.max_index_bytes
                || batch.last_offset() - self.base_offset > i32::MAX.into())
    }

    /// Accounts for a batch at the end. The caller says where its bytes are.
    pub(crate) fn observe(&mut self, batch: &BatchHeader, index_interval_bytes: u64, now_ms: i64) {
        let last_offset = batch.last_offset();
        if self.size == 0 {
            self.first_timestamp = batch.max_timestamp;
            self.first_append_ms = now_ms;
        }
        if batch.max_timestamp > self.max_timestamp && batch.record_count > 0 {
            self.max_timestamp = batch.max_timestamp;
            self.max_timestamp_offset = last_offset;
        }
        if self.bytes_since_entry > index_interval_bytes {
            let relative = self.relative(last_offset);
            if let Some(pages) = &mut self.pages {
                pages.observe(self.offset_index.len(), relative);
            }
            self.offset_index.unwritten.put_u32(relative);
            self.offset_index.unwritten.put_u32(self.size as u32);
            self.index_max_timestamp();
            self.bytes_since_entry = 0;
        }
        self.marks.push_back(Mark {
            last_offset,
            position: self.size as u32,
            size: batch.size() as u32,
        });
        self.bytes_since_entry += batch.size() as u64;
        self.size += batch.size() as u64;
        self.end_offset = last_offset + 1;
        self.last_append_ms = now_ms;
    }

    /// Also ends the time index of a segment that has been rolled.
    pub(crate) fn index_max_timestamp(&mut self) {
        if self.max_timestamp > self.last_indexed_timestamp {
            let relative = self.relative(self.max_timestamp_offset);
            self.time_index.unwritten.put_i64(self.max_timestamp);
            self.time_index.unwritten.put_u32(relative);
            self.last_indexed_timestamp = self.max_timestamp;
        }
    }

    /// The room to ask for before the next write. Blocks taken many at a time make writes a third
    /// cheaper on ext4, and taking only a share of the size keeps small segments small.
    pub(crate) fn room_to_reserve(&mut self, segment_bytes: u64) -> Option<Range<u64>> {
        let end = (self.size + (self.size / 2).min(MAX_RESERVED_BYTES)).min(segment_bytes);
        let is_due =
            self.size >= RESERVE_FROM_BYTES && self.size > self.reserved_bytes && end > self.size;
        is_due
            .then(|| std::mem::replace(&mut self.reserved_bytes, end).max(self.written_bytes)..end)
    }

    pub(crate) fn mark_written(&mut self, through_bytes: u64) {
        self.written_bytes = through_bytes;
        let written = self.marks.partition_point(|mark| u64::from(mark.position) < through_bytes);
        if let Some(last_dropped) =
            self.marks.drain(..written.saturating_sub(WRITTEN_MARKS)).next_back()
        {
            self.marks_from = last_dropped.last_offset + 1;
        }
    }

    /// This segment as it was before the last indexed batch below `position`, but with that batch's
    /// index entries. Observing the batches from there on continues it.
    pub(crate) fn rewound(&self, offsets: &[u8], times: &[u8], position: u64) -> Self {
        let (offsets, _) = offsets.as_chunks::<OFFSET_ENTRY_BYTES>();
        let offsets = &offsets
            [..offsets.partition_point(|entry| u64::from((&entry[4..]).get_u32()) < position)];
        let Some(mut last) = offsets.last().map(|entry| &entry[..]) else {
            return Self { has_file: true, ..Self::new(self.base_offset) };
        };
        let (last_offset, size) = (last.get_u32(), last.get_u32().into());
        let (times, _) = times.as_chunks::<TIME_ENTRY_BYTES>();
        let times = &times[..times.partition_point(|entry| (&entry[8..]).get_u32() <= last_offset)];
        let (max_timestamp, reached_at) = times
            .last()
            .map_or((NO_TIMESTAMP, 0), |entry| ((&entry[..]).get_i64(), (&entry[8..]).get_u32()));
        Self {
            size,
            has_file: true,
            max_timestamp,
            max_timestamp_offset: self.base_offset + reached_at.into(),
            last_indexed_timestamp: max_timestamp,
            first_timestamp: self.first_timestamp,
            first_append_ms: self.first_append_ms,
            offset_index: self.offset_index.shortened(offsets.as_flattened()),
            time_index: self.time_index.shortened(times.as_flattened()),
            pages: Some(PageDirectory::of(offsets.as_flattened())),
            marks_from: self.base_offset + last_offset.into(),
            ..Self::new(self.base_offset)
        }
    }

    /// Gives back the memory that only a busy segment needs.
    pub(crate) fn rest(&mut self) {
        if self.written_bytes == self.size {
            self.marks = VecDeque::new();
            self.marks_from = self.end_offset;
            self.unwritten = Unwritten::default();
        }
    }

    /// The bytes of the batch that holds `offset`, if that is known without reading.
    pub(crate) fn marked_batch(&self, offset: Offset) -> Option<Range<u64>> {
        if offset < self.marks_from {
            return None;
        }
        Some(match self.marks.get(self.marks.partition_point(|mark| mark.last_offset < offset)) {
            Some(mark) => mark.position.into()..u64::from(mark.position) + u64::from(mark.size),
            None => self.size..self.size,
        })
    }

    /// A timestamp from the future, or none, must not keep a segment for ever.
    pub(crate) fn retention_timestamp(&self) -> i64 {
        if self.max_timestamp < 0 {
            self.last_append_ms
        } else {
            self.max_timestamp.min(self.last_append_ms)
        }
    }

    pub(crate) fn oldest_timestamp(&self) -> i64 {
        match self.first_timestamp {
            ..0 => self.first_append_ms,
            first => first.min(self.first_append_ms),
        }
    }

    pub(crate) fn has_to_purge(&self, below: Offset) -> bool {
        self.first_purgeable.is_some_and(|first| first < below)
    }

    pub(super) fn fits_together(&self) -> bool {
        [Offset(0), self.base_offset, self.end_offset].is_sorted()
            && (self.size == 0) == (self.base_offset == self.end_offset)
            && self.size.max(self.bytes_since_entry) <= u64::from(u32::MAX)
            && self.aborts_end <= self.end_offset
    }

    /// Describes the segment as it will be once all of it is written.
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let numbers = [
            self.base_offset.0,
            self.end_offset.0,
            self.size as i64,
            self.max_timestamp,
            self.max_timestamp_offset.0,
            self.first_timestamp,
            self.first_append_ms,
            self.last_append_ms,
            self.bytes_since_entry as i64,
            self.last_indexed_timestamp,
            self.revision as i64,
            self.first_purgeable.map_or(-1, |first| first.0),
        ];
        numbers.into_iter().for_each(|number| out.put_i64(number));
        self.offset_index.encode(out);
        self.time_index.encode(out);
        self.abort_index.encode(out);
        out.put_i64(self.aborts_end.0);
        OpenTransaction::encode_all(self.open_at_start.iter().copied(), out);
    }

    pub(crate) fn decode(input: &mut &[u8]) -> Decoded<Self> {
        let mut segment = Self::new(Offset(input.try_get_i64()?));
        segment.end_offset = Offset(input.try_get_i64()?);
        segment.size = input.try_get_u64()?;
        segment.max_timestamp = input.try_get_i64()?;
        segment.max_timestamp_offset = Offset(input.try_get_i64()?);
        segment.first_timestamp = input.try_get_i64()?;
        segment.first_append_ms = input.try_get_i64()?;
        segment.last_append_ms = input.try_get_i64()?;
        segment.bytes_since_entry = input.try_get_u64()?;
        segment.last_indexed_timestamp = input.try_get_i64()?;
        segment.revision = input.try_get_u64()?;
        segment.first_purgeable = Offset::from_wire(input.try_get_i64()?);
        segment.offset_index = IndexFile::decode(input)?;
        segment.time_index = IndexFile::decode(input)?;
        segment.abort_index = IndexFile::decode(input)?;
        segment.aborts_end = Offset(input.try_get_i64()?);
        segment.open_at_start = stored::get_list(input, OpenTransaction::decode)?;
        Ok(Self {
            written_bytes: segment.size,
            has_file: true,
            pages: None,
            marks_from: segment.end_offset,
            ..segment
        })
    }
}
