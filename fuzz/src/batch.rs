//! A produced batch, under any rules of a topic. The input is a byte of rules and the batch.

use bytes::Bytes;
use corelane_protocol::batch::{
    Batch, BatchBuilder, BatchRules, Compression, Marker, Survivors, validate,
};

use crate::target::{Target, mend_batches};

/// An lz4 block may announce 4 MiB.
pub const TARGET: Target = Target { name: "batch", run, seeds, max_mib: 16 };

const NOW_MS: i64 = 1_000_000;
const MAX_INFLATED_BYTES: usize = 1 << 20;
const PRODUCE_VERSION: i16 = 13;

fn run(input: &[u8]) {
    let Some((&choices, sent)) = input.split_first() else { return };
    let rules = BatchRules {
        max_inflated_bytes: MAX_INFLATED_BYTES,
        compression: Compression::ALL.get(usize::from(choices & 15)).copied(),
        log_append_time: choices & 16 != 0,
        requires_keys: choices & 32 != 0,
        ..BatchRules::default()
    };
    let mut sent = sent.to_vec();
    if choices & 64 != 0 && sent.len() >= 12 {
        let length = sent.len() as u32 - 12;
        sent[8..12].copy_from_slice(&length.to_be_bytes());
    }
    mend_batches(&mut sent);
    let sent = Bytes::from(sent);
    // Recovery and followers read batches that this node has never validated.
    let original = Batch::parse(sent.clone());
    original.as_ref().and_then(Marker::of);
    let original = original.as_ref().and_then(contents);

    let Ok(stored) = validate(sent, &rules, PRODUCE_VERSION, NOW_MS) else { return };
    assert!(stored.header.crc_matches(&stored.to_bytes()));
    assert!(original.is_some() && contents(&stored) == original, "the records have changed");
    // No producer may send a batch that has the broker's time.
    if !rules.log_append_time {
        let again = validate(stored.to_bytes(), &rules, PRODUCE_VERSION, NOW_MS);
        assert_eq!(contents(&again.expect("a stored batch is valid")), original);
    }
    check_offsets_and_times(&stored, &rules);
}

/// Each record's key, value and headers, if all can be read.
fn contents(batch: &Batch) -> Option<Vec<Vec<Option<Vec<u8>>>>> {
    let records = batch.records(MAX_INFLATED_BYTES).ok()?;
    let fields = records.iter().take(1000).map(|record| {
        let record = record.ok()?;
        let headers = record.headers.take(20).flat_map(|(name, value)| [Some(name), value]);
        let fields = [record.key, record.value].into_iter().chain(headers);
        Some(fields.map(|field| field.map(Vec::from)).collect())
    });
    fields.collect()
}

/// Also as compaction would write the batch again.
fn check_offsets_and_times(stored: &Batch, rules: &BatchRules) {
    let (records, mut survivors) =
        (stored.records(MAX_INFLATED_BYTES).expect("it was read before"), Survivors::default());
    for (offset, record) in (0..).zip(records.with_encodings()) {
        let (record, encoded) = record.expect("every stored record can be read");
        assert_eq!(record.offset.0, offset);
        assert!(record.timestamp <= stored.header.max_timestamp);
        survivors.push(record.timestamp, encoded);
    }
    assert_eq!(contents(&survivors.into_batch(&stored.header, rules)), contents(stored));
}

fn seeds() -> Vec<Vec<u8>> {
    let batches = Compression::ALL.map(|codec| {
        let mut builder = BatchBuilder::new().compression(codec).producer(1, 0, 0);
        builder.push(NOW_MS, Some(b"key"), Some(&[b'v'; 40]));
        builder.push_with_headers(NOW_MS - 5, Some(b""), None, [(&b"name"[..], Some(&b"x"[..]))]);
        builder.build()
    });
    // librdkafka sends snappy without the stream's header and the block's length.
    let raw_snappy = &batches[Compression::Snappy as usize];
    let mut raw_snappy = Batch { body: raw_snappy.body.slice(20..), ..raw_snappy.clone() };
    raw_snappy.seal();
    let marker = Marker { producer_id: 1, producer_epoch: 0, commits: true, coordinator_epoch: 0 };
    let all = batches.into_iter().chain([raw_snappy, marker.to_batch(NOW_MS)]);
    all.flat_map(|batch| {
        [64 + 15, 64 + 32, 16 + 3].map(|choices| [&[choices], &batch.to_bytes()[..]].concat())
    })
    .collect()
}
