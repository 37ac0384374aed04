//! Decides whether a produced batch may be stored, and in what form.
//!
//! The checks run in Kafka's order, so a batch with several faults gets the same error code.

use bytes::{Buf, Bytes};

use super::header::{CODEC_BITS, LENGTH_END, LOG_APPEND_TIME_BIT, MAGIC, MAGIC_AT};
use super::inspection::inspect;
use super::{
    Batch, BatchBuilder, BatchError, BatchHeader, BatchRules, Compression, Rejection, compression,
};
use crate::{ErrorCode, Offset};

const FIRST_PRODUCE_VERSION_WITH_ZSTD: i16 = 7;
/// The length of an empty message in the oldest format.
const SHORTEST_LENGTH: i32 = 14;

/// Checks what a Produce request holds for one partition, and gives the batch to store.
///
/// Its body is a slice of `records`, unless the topic wants another codec or the records had to be
/// renumbered. Its maximum timestamp and checksum are right; offset and epoch are left to stamp.
pub fn validate(
    mut records: Bytes,
    rules: &BatchRules,
    produce_version: i16,
    now_ms: i64,
) -> Result<Batch, Rejection> {
    let header = only_header(&records, produce_version)?;
    if header.base_offset != Offset(0) {
        return Err(invalid("a produced batch must have base offset 0"));
    }
    check_size(&header, rules)?;
    if !header.crc_matches(&records) {
        return Err(corrupt("the batch does not match its checksum"));
    }
    let sent_codec = header.compression().ok_or(BatchError::UnknownCodec)?;
    check_header(&header)?;

    records.truncate(header.size());
    records.advance(BatchHeader::LEN);
    let mut batch = Batch { header, body: records };
    let findings = inspect(&batch, sent_codec, rules, now_ms)?;

    let codec = rules.compression.unwrap_or(sent_codec);
    // Without the LogAppendTime mark, readers would see timestamps that were never checked.
    let needs_rewrite = !findings.is_numbered_in_order || header.has_log_append_time();
    let needs_new_body = needs_rewrite || codec != sent_codec;
    if needs_new_body {
        encode_again(&mut batch, codec, needs_rewrite, rules)?;
    }
    if rules.log_append_time {
        batch.header.attributes |= LOG_APPEND_TIME_BIT;
        batch.header.max_timestamp = now_ms;
    } else {
        batch.header.attributes &= !LOG_APPEND_TIME_BIT;
        batch.header.max_timestamp = findings.max_timestamp;
    }
    if needs_new_body || rules.log_append_time || findings.max_timestamp != header.max_timestamp {
        batch.seal();
        check_size(&batch.header, rules)?;
    }
    Ok(batch)
}

/// The header of the one batch that must be there. Part of a second batch is ignored.
#[inline]
fn only_header(records: &[u8], produce_version: i16) -> Result<BatchHeader, Rejection> {
    let size = whole_entry_size(records)?
        .ok_or_else(|| invalid("the partition's data holds no whole batch"))?;
    let (first, rest) = records.split_at(size);
    if first[MAGIC_AT] as i8 != MAGIC {
        return Err(invalid(
            "message formats older than magic 2 are not accepted; upgrade the client",
        ));
    }
    let header = BatchHeader::parse(first)
        .ok_or_else(|| corrupt("the batch is shorter than a batch header"))?;
    if produce_version < FIRST_PRODUCE_VERSION_WITH_ZSTD
        && header.compression() == Some(Compression::Zstd)
    {
        return Err(Rejection::new(
            ErrorCode::UNSUPPORTED_COMPRESSION_TYPE,
            "zstd needs Produce version 7 or later",
        ));
    }
    match whole_entry_size(rest)? {
        None => Ok(header),
        Some(_) => Err(invalid("a request may carry only one batch for each partition")),
    }
}

/// The size of the batch or old-format message that `bytes` starts with, if all of it is there.
#[inline]
fn whole_entry_size(bytes: &[u8]) -> Result<Option<usize>, Rejection> {
    let Some(&[.., a, b, c, d]) = bytes.first_chunk::<LENGTH_END>() else {
        return Ok(None);
    };
    let length = i32::from_be_bytes([a, b, c, d]);
    if length < SHORTEST_LENGTH {
        return Err(corrupt("the batch's length is too small for any message format"));
    }
    if bytes.get(MAGIC_AT).is_some_and(|&magic| magic > MAGIC as u8) {
        return Err(corrupt("the batch's magic byte names no message format"));
    }
    Ok(Some(LENGTH_END + length as usize).filter(|&size| size <= bytes.len()))
}

#[inline]
fn check_size(header: &BatchHeader, rules: &BatchRules) -> Result<(), Rejection> {
    let (size, limit) = (header.size(), rules.max_batch_bytes);
    if size > limit {
        let message =
            format!("the batch takes {size} bytes, but the topic's max.message.bytes is {limit}");
        return Err(Rejection::new(ErrorCode::MESSAGE_TOO_LARGE, message));
    }
    Ok(())
}

#[inline]
fn check_header(header: &BatchHeader) -> Result<(), Rejection> {
    if header.record_count <= 0 {
        Err(invalid("a produced batch must hold at least one record"))
    } else if header.last_offset_delta != header.record_count - 1 {
        Err(invalid("the batch's last offset delta does not agree with its record count"))
    } else if header.is_control() {
        Err(invalid("only the broker may write control batches"))
    } else if header.has_producer_id() && header.base_sequence < 0 {
        Err(invalid("a batch with a producer id needs a sequence number"))
    } else {
        Ok(())
    }
}

/// Gives the batch a body in `codec`. A rewrite numbers the records afresh.
fn encode_again(
    batch: &mut Batch,
    codec: Compression,
    rewrite: bool,
    rules: &BatchRules,
) -> Result<(), BatchError> {
    let records = batch.records(rules.max_inflated_bytes)?;
    let plain = if rewrite {
        let mut builder = BatchBuilder::new();
        for record in &records {
            let record = record?;
            builder.push_with_headers(record.timestamp, record.key, record.value, record.headers);
        }
        let rewritten = builder.build();
        batch.header.base_timestamp = rewritten.header.base_timestamp;
        rewritten.body
    } else {
        records.bytes
    };
    batch.body = compression::compress(codec, plain, rules);
    batch.header.attributes = batch.header.attributes & !CODEC_BITS | codec as i16;
    Ok(())
}

#[cold]
fn invalid(message: &str) -> Rejection {
    Rejection::new(ErrorCode::INVALID_RECORD, message)
}

#[cold]
fn corrupt(message: &str) -> Rejection {
    Rejection::new(ErrorCode::CORRUPT_MESSAGE, message)
}
