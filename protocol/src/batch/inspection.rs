//! Walks the records of a produced batch once, holding each to the topic's rules.

use super::{
    Batch, BatchError, BatchHeader, BatchRules, Compression, Record, Rejection, compression, varint,
};
use crate::ErrorCode;

const NO_TIMESTAMP: i64 = -1;
/// Keeps the response to a batch of many bad records small.
const MAX_RECORD_ERRORS: usize = 16;

pub(super) struct Findings {
    pub max_timestamp: i64,
    /// Whether the records' offsets count up from 0.
    pub is_numbered_in_order: bool,
}

/// The batch must start at offset 0.
#[inline]
pub(super) fn inspect(
    batch: &Batch,
    codec: Compression,
    rules: &BatchRules,
    now_ms: i64,
) -> Result<Findings, Rejection> {
    let mut inspection = Inspection {
        header: &batch.header,
        rules,
        earliest_ms: now_ms.saturating_sub(rules.timestamp_before_max_ms),
        latest_ms: now_ms.saturating_add(rules.timestamp_after_max_ms),
        seen: 0,
        is_in_endless_record: false,
        findings: Findings { max_timestamp: NO_TIMESTAMP, is_numbered_in_order: true },
        faults: Faults::default(),
    };
    let unread = match codec {
        Compression::None => batch.body.len() - inspection.feed(&batch.body)?,
        _ => compression::inflate(codec, &batch.body, rules.max_inflated_bytes, &mut |piece| {
            inspection.feed(piece)
        })?,
    };
    if unread > 0 || inspection.seen < batch.header.record_count {
        return Err(BatchError::MissingRecords.into());
    }
    match inspection.faults.count {
        0 => Ok(inspection.findings),
        _ => Err(inspection.faults.into_rejection()),
    }
}

struct Inspection<'a> {
    header: &'a BatchHeader,
    rules: &'a BatchRules,
    earliest_ms: i64,
    latest_ms: i64,
    seen: i32,
    /// A record claims more than may be inflated. The batch is lost, so nothing is kept while the
    /// codec finds out whether it is too large or cut off.
    is_in_endless_record: bool,
    findings: Findings,
    faults: Faults,
}

impl Inspection<'_> {
    /// Takes the whole records at the start of `piece`, and returns their size.
    fn feed(&mut self, piece: &[u8]) -> Result<usize, BatchError> {
        if self.is_in_endless_record {
            return Ok(piece.len());
        }
        let mut unread = piece;
        while !unread.is_empty() {
            if self.seen == self.header.record_count {
                return Err(BatchError::SurplusBytes);
            }
            let mut rest = unread;
            let len = match varint::take_int(&mut rest) {
                Some(len @ 0..) => len as usize,
                None if unread.len() < varint::MAX_INT_BYTES => break,
                _ => return Err(BatchError::MalformedRecord),
            };
            let Some(record) = rest.split_off(..len) else {
                self.is_in_endless_record = len > self.rules.max_inflated_bytes;
                break;
            };
            self.check(&Record::parse(record, self.header).ok_or(BatchError::MalformedRecord)?);
            unread = rest;
        }
        Ok(piece.len() - unread.len())
    }

    #[inline(always)]
    fn check(&mut self, record: &Record<'_>) {
        if let Some(fault) = self.fault_in(record) {
            self.faults.note(self.seen, fault);
        }
        self.findings.max_timestamp = self.findings.max_timestamp.max(record.timestamp);
        self.findings.is_numbered_in_order &= record.offset.0 == i64::from(self.seen);
        self.seen += 1;
    }

    #[inline(always)]
    fn fault_in(&self, record: &Record<'_>) -> Option<Fault> {
        let (timestamp, earliest, latest) = (record.timestamp, self.earliest_ms, self.latest_ms);
        if self.rules.requires_keys && record.key.is_none() {
            Some(Fault::NoKey)
        } else if self.rules.log_append_time || timestamp == NO_TIMESTAMP {
            self.header.has_log_append_time().then_some(Fault::ClaimsLogAppendTime)
        } else if timestamp < earliest {
            Some(Fault::TooEarly { timestamp, earliest })
        } else if timestamp > latest {
            Some(Fault::TooLate { timestamp, latest })
        } else {
            None
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
enum Fault {
    #[error("a record for a compacted topic needs a key")]
    NoKey,
    #[error("only the broker may mark a batch as LogAppendTime")]
    ClaimsLogAppendTime,
    #[error(
        "timestamp {timestamp} is before {earliest}, the earliest that message.timestamp.before.max.ms allows"
    )]
    TooEarly { timestamp: i64, earliest: i64 },
    #[error(
        "timestamp {timestamp} is after {latest}, the latest that message.timestamp.after.max.ms allows"
    )]
    TooLate { timestamp: i64, latest: i64 },
}

#[derive(Default)]
struct Faults {
    count: usize,
    any_in_timestamps: bool,
    first: Vec<(i32, String)>,
}

impl Faults {
    #[cold]
    fn note(&mut self, index: i32, fault: Fault) {
        self.count += 1;
        self.any_in_timestamps |= fault != Fault::NoKey;
        if self.first.len() < MAX_RECORD_ERRORS {
            self.first.push((index, fault.to_string()));
        }
    }

    #[cold]
    fn into_rejection(self) -> Rejection {
        let code = match self.any_in_timestamps {
            true => ErrorCode::INVALID_TIMESTAMP,
            false => ErrorCode::INVALID_RECORD,
        };
        let message = self.first.first().map(|(index, fault)| {
            format!("the topic refuses {} of the batch's records, starting with record {index}: {fault}", self.count)
        });
        Rejection { code, message, record_errors: self.first }
    }
}
