//! From a fetched partition to the lines that `corelane consume` prints.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Buf;
use corelane_protocol::{
    Records,
    batch::{Batch, Marker, Record},
    messages::fetch::PartitionData,
};
use serde_json::{Value, json};

/// The whole batches of a reply, each with whether a consumer is to see its records.
pub(super) fn batches(data: PartitionData) -> impl Iterator<Item = (Batch, bool)> {
    let mut bytes = match data.records {
        Records::Inline(bytes) => bytes,
        Records::Gap(_) => Default::default(),
    };
    let mut ahead = data.aborted_transactions.unwrap_or_default();
    ahead.sort_by_key(|abort| std::cmp::Reverse(abort.first_offset));
    let mut aborting = BTreeSet::new();
    std::iter::from_fn(move || {
        let batch = Batch::parse(bytes.clone())?;
        let header = batch.header;
        bytes.advance(header.size());
        while let Some(abort) = ahead.pop_if(|abort| abort.first_offset <= header.last_offset().0) {
            aborting.insert(abort.producer_id);
        }
        if Marker::of(&batch).is_some_and(|marker| !marker.commits) {
            aborting.remove(&header.producer_id);
        }
        let is_aborted = header.is_transactional() && aborting.contains(&header.producer_id);
        Some((batch, !header.is_control() && !is_aborted))
    })
}

pub(super) fn write_text(
    out: &mut impl Write,
    record: &Record<'_>,
    key_separator: Option<&str>,
) -> io::Result<()> {
    if let Some(separator) = key_separator {
        out.write_all(record.key.unwrap_or_default())?;
        out.write_all(separator.as_bytes())?;
    }
    out.write_all(record.value.unwrap_or_default())?;
    out.write_all(b"\n")
}

pub(super) fn write_json(
    out: &mut impl Write,
    record: &Record<'_>,
    partition: i32,
) -> io::Result<()> {
    let headers = record.headers.clone();
    let headers =
        headers.map(|(name, value)| json!({"key": field(Some(name)), "value": field(value)}));
    let line = json!({
        "partition": partition,
        "offset": record.offset.0,
        "timestamp": record.timestamp,
        "key": field(record.key),
        "value": field(record.value),
        "headers": headers.collect::<Value>(),
    });
    writeln!(out, "{line}")
}

fn field(bytes: Option<&[u8]>) -> Value {
    bytes.map_or(Value::Null, |bytes| match str::from_utf8(bytes) {
        Ok(text) => text.into(),
        Err(_) => json!({"base64": BASE64_STANDARD.encode(bytes)}),
    })
}
