//! Record batches: sound or damaged ones to send, and fetched ones as trees.

use std::io::{Read, Write};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::{Map, Value, json};

use super::decode::Input;
use super::{put_int, put_varint};

/// The header from where its checksum starts, with each field's width.
const CHECKED_FIELDS: [(&str, usize); 8] = [
    ("attributes", 2),
    ("last_offset_delta", 4),
    ("base_timestamp", 8),
    ("max_timestamp", 8),
    ("producer_id", 8),
    ("producer_epoch", 2),
    ("base_sequence", 4),
    ("record_count", 4),
];
/// The leader epoch, the magic byte and the checksum.
const UNCHECKED_BYTES: i64 = 9;
const CODEC_BITS: i64 = 7;
const GZIP: i64 = 1;

/// One batch or a list of them. A batch may set any field of its header, and what shapes its records.
pub(super) fn encode(spec: &Value) -> Result<Vec<u8>> {
    if let Some(batches) = spec.as_array() {
        return Ok(batches.iter().map(encode).collect::<Result<Vec<_>>>()?.concat());
    }
    let mut unread = spec.as_object().context("expected a batch in braces")?.clone();
    let mut take = |name: &str, default: i64| match unread.remove(name) {
        Some(value) => value.as_i64().with_context(|| format!("{name} must be an integer")),
        None => Ok(default),
    };
    let (count, time) = (take("count", 1)?, take("time", 1000)?);
    let (key_bytes, value_bytes) = (take("key_bytes", 1)?, take("value_bytes", 5)?);
    let offset_step = take("offset_step", 1)?;
    let record = |index: i64| record(index, index * offset_step, key_bytes, value_bytes);
    let mut records: Vec<u8> = (0..count).flat_map(record).collect();
    records.truncate(records.len().saturating_sub(take("cut_records", 0)? as usize));

    let defaults = [0, count - 1, time, time + count - 1, -1, -1, -1, count];
    let mut checked = Vec::new();
    for ((name, width), default) in CHECKED_FIELDS.into_iter().zip(defaults) {
        put_int(&mut checked, width, take(name, default)?);
    }
    if Input(&checked).int(2)? & CODEC_BITS == GZIP {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&records)?;
        records = gzip.finish()?;
    }
    checked.extend(records);

    let mut out = Vec::new();
    put_int(&mut out, 8, take("base_offset", 0)?);
    put_int(&mut out, 4, take("length", checked.len() as i64 + UNCHECKED_BYTES)?);
    put_int(&mut out, 4, take("leader_epoch", -1)?);
    put_int(&mut out, 1, take("magic", 2)?);
    put_int(&mut out, 4, take("crc", crc32c::crc32c(&checked).into())?);
    out.extend(checked);
    ensure!(unread.is_empty(), "a batch has no {}", Value::from(unread));
    Ok(out)
}

/// A size of -1 stands for null.
fn record(index: i64, offset_delta: i64, key_bytes: i64, value_bytes: i64) -> Vec<u8> {
    let put_signed =
        |out: &mut Vec<u8>, value: i64| put_varint(out, (value << 1 ^ value >> 63) as _);
    let mut body = vec![0];
    put_signed(&mut body, index);
    put_signed(&mut body, offset_delta);
    for size in [key_bytes, value_bytes] {
        put_signed(&mut body, size);
        body.extend((0..size).map(|at| b'a' + ((index + at) % 26) as u8));
    }
    body.push(0);
    let mut out = Vec::new();
    put_signed(&mut out, body.len() as i64);
    [out, body].concat()
}

/// The whole batches. Clients drop one that a fetch's size limit has cut, and so does this.
pub(super) fn decode(bytes: &[u8]) -> Result<Value> {
    fn next<'a>(input: &mut Input<'a>) -> Result<(i64, Input<'a>)> {
        let (base_offset, length) = (input.int(8)?, input.int(4)?);
        Ok((base_offset, Input(input.take(length as usize)?)))
    }
    let (mut input, mut batches) = (Input(bytes), Vec::new());
    while let Ok((base_offset, mut batch)) = next(&mut input) {
        let mut tree = Map::new();
        tree.insert("base_offset".into(), base_offset.into());
        tree.insert("leader_epoch".into(), batch.int(4)?.into());
        tree.insert("magic".into(), batch.int(1)?.into());
        ensure!(batch.int(4)? as u32 == crc32c::crc32c(batch.0), "a batch's checksum is wrong");
        let codec = Input(batch.0).int(2)? & CODEC_BITS;
        for (name, width) in CHECKED_FIELDS {
            tree.insert(name.into(), batch.int(width)?.into());
        }
        let mut records = Vec::new();
        match codec {
            GZIP => GzDecoder::new(batch.0).read_to_end(&mut records)?,
            _ => batch.0.read_to_end(&mut records)?,
        };
        tree.insert("content".into(), records.escape_ascii().to_string().into());
        batches.push(tree);
    }
    Ok(json!(batches))
}

#[cfg(test)]
mod tests {
    use kafka_protocol::records::RecordBatchDecoder;

    use super::*;

    #[test]
    fn an_independent_decoder_reads_a_batch_as_it_was_meant() {
        let bytes = encode(&json!({"count": 2, "time": 50, "key_bytes": -1})).unwrap();
        let records = RecordBatchDecoder::decode(&mut &bytes[..]).unwrap().records;
        let seen: Vec<_> = records.iter().map(|it| (it.offset, it.timestamp, &it.key)).collect();
        assert_eq!(seen, [(0, 50, &None), (1, 51, &None)]);
        assert_eq!(records[1].value.as_deref(), Some(&b"bcdef"[..]));
    }

    #[test]
    fn a_cut_batch_is_dropped_and_a_damaged_one_is_an_error() {
        let two = encode(&json!([{"attributes": 1}, {"base_offset": 1}])).unwrap();
        assert_eq!(decode(&two).unwrap()[0]["content"], decode(&two).unwrap()[1]["content"]);
        assert_eq!(decode(&two[..two.len() - 1]).unwrap().as_array().unwrap().len(), 1);
        assert!(decode(&encode(&json!({"crc": 1})).unwrap()).is_err());
    }
}
