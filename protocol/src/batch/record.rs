//! Reads the records inside a batch.

use bytes::Bytes;

use super::{BatchError, BatchHeader, varint};
use crate::Offset;

/// A record header's name and value.
pub type Header<'a> = (&'a [u8], Option<&'a [u8]>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub offset: Offset,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Headers<'a>,
}

impl<'a> Record<'a> {
    /// `bytes` is what follows the record's length, and must be used up exactly.
    #[inline(always)]
    pub(super) fn parse(mut bytes: &'a [u8], batch: &BatchHeader) -> Option<Self> {
        let _attributes = bytes.split_off_first()?;
        let created = batch.base_timestamp.wrapping_add(varint::take_long(&mut bytes)?);
        let offset_delta = varint::take_int(&mut bytes)?;
        let key = take_nullable(&mut bytes)?;
        let value = take_nullable(&mut bytes)?;
        let header_count = u32::try_from(varint::take_int(&mut bytes)?).ok()?;
        let headers = Headers(bytes);
        for _ in 0..header_count {
            take_header(&mut bytes)?;
        }
        bytes.is_empty().then_some(Self {
            offset: Offset(batch.base_offset.0.wrapping_add(offset_delta.into())),
            timestamp: if batch.has_log_append_time() { batch.max_timestamp } else { created },
            key,
            value,
            headers,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Headers<'a>(&'a [u8]);

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    fn next(&mut self) -> Option<Header<'a>> {
        take_header(&mut self.0)
    }
}

#[inline(always)]
fn take_header<'a>(bytes: &mut &'a [u8]) -> Option<Header<'a>> {
    Some((take_nullable(bytes)??, take_nullable(bytes)?))
}

/// The outer `None` means that the field is cut off, the inner one that it is null.
#[inline(always)]
fn take_nullable<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(varint::take_int(bytes)?) {
        Ok(len) => bytes.split_off(..len).map(Some),
        Err(_) => Some(None),
    }
}

/// The records of one batch, inflated.
#[derive(Clone, Debug)]
pub struct BatchRecords {
    pub(super) header: BatchHeader,
    pub(super) bytes: Bytes,
}

impl BatchRecords {
    pub fn iter(&self) -> RecordIter<'_> {
        RecordIter { header: &self.header, rest: &self.bytes, left: self.header.record_count }
    }

    /// Each record with the bytes that it was read from.
    pub fn with_encodings(&self) -> impl Iterator<Item = Result<(Record<'_>, &[u8]), BatchError>> {
        let mut records = self.iter();
        std::iter::from_fn(move || {
            let before = records.rest;
            let record = records.next()?;
            Some(record.map(|record| (record, &before[..before.len() - records.rest.len()])))
        })
    }
}

impl<'a> IntoIterator for &'a BatchRecords {
    type Item = Result<Record<'a>, BatchError>;
    type IntoIter = RecordIter<'a>;

    fn into_iter(self) -> RecordIter<'a> {
        self.iter()
    }
}

/// Ends after the first error.
#[derive(Clone, Debug)]
pub struct RecordIter<'a> {
    header: &'a BatchHeader,
    rest: &'a [u8],
    left: i32,
}

impl<'a> Iterator for RecordIter<'a> {
    type Item = Result<Record<'a>, BatchError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let record = if self.left > 0 {
            self.left -= 1;
            take_nullable(&mut self.rest).ok_or(BatchError::MissingRecords).and_then(|bytes| {
                bytes
                    .and_then(|bytes| Record::parse(bytes, self.header))
                    .ok_or(BatchError::MalformedRecord)
            })
        } else if self.rest.is_empty() {
            return None;
        } else {
            Err(BatchError::SurplusBytes)
        };
        if record.is_err() {
            (self.left, self.rest) = (0, &[]);
        }
        Some(record)
    }
}
