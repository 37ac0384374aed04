//! Bad batches, each with the code that Kafka 4.1 gives it.
//!
//! We are stricter in one way: Kafka ignores the length of a record in a compressed batch, and so
//! stores batches that consumers cannot read.

use bytes::Bytes;
use corelane_protocol::batch::{BatchBuilder, BatchHeader, BatchRules, Compression, validate};
use corelane_protocol::{ErrorCode, Offset};

use crate::{NOW, edited, pack, produce, three_records, with_body};

const INVALID: ErrorCode = ErrorCode::INVALID_RECORD;
const CORRUPT: ErrorCode = ErrorCode::CORRUPT_MESSAGE;

fn bad_batches(codec: Compression) -> Vec<(&'static str, Bytes, ErrorCode)> {
    let good = three_records(codec).to_bytes();
    let plain = three_records(Compression::None).body;
    let header =
        |edit: fn(&mut BatchHeader)| edited(three_records(codec), |batch| edit(&mut batch.header));
    let records = |parts: &[&[u8]]| with_body(codec, pack(codec, &parts.concat()));
    let last_record =
        |record: &[u8]| records(&[&[12, 0, 0, 0, 1, 1, 0], &[12, 0, 0, 2, 1, 1, 0], record]);
    let overwritten =
        |at: usize, bytes: &[u8]| [&good[..at], bytes, &good[at + bytes.len()..]].concat().into();
    vec![
        ("nothing", Bytes::new(), INVALID),
        ("less than a length", good.slice(..11), INVALID),
        ("a cut-off batch", good.slice(..good.len() - 1), INVALID),
        ("two batches", good.repeat(2).into(), INVALID),
        ("zeroes after the batch", [&good[..], &[0; 12]].concat().into(), CORRUPT),
        ("a negative length", overwritten(8, &[0xff; 4]), CORRUPT),
        ("a length below a header's", Bytes::slice(&overwritten(8, &[0, 0, 0, 40]), ..52), CORRUPT),
        ("a huge length", overwritten(8, &[0x7f, 0, 0, 0]), INVALID),
        ("magic 1", overwritten(16, &[1]), INVALID),
        ("magic 3", overwritten(16, &[3]), CORRUPT),
        ("a bad checksum", overwritten(17, &[1, 2, 3, 4]), CORRUPT),
        ("base offset 5", header(|h| h.base_offset = Offset(5)), INVALID),
        ("count 3 and last delta 9", header(|h| h.last_offset_delta = 9), INVALID),
        ("count 0", header(|h| (h.record_count, h.last_offset_delta) = (0, -1)), INVALID),
        (
            "a negative count",
            header(|h| (h.record_count, h.last_offset_delta) = (i32::MIN, i32::MAX)),
            INVALID,
        ),
        ("too low a count", header(|h| (h.record_count, h.last_offset_delta) = (2, 1)), INVALID),
        ("too high a count", header(|h| (h.record_count, h.last_offset_delta) = (4, 3)), INVALID),
        ("the control bit", header(|h| h.attributes |= 0x20), INVALID),
        ("a producer without a sequence", header(|h| h.base_sequence = -1), INVALID),
        ("codec 7", header(|h| h.attributes |= 7), ErrorCode::UNKNOWN_SERVER_ERROR),
        ("a far future", header(|h| h.base_timestamp = i64::MAX / 2), ErrorCode::INVALID_TIMESTAMP),
        ("a cut-off record", records(&[&plain[..plain.len() - 5]]), INVALID),
        ("a byte after the records", records(&[&plain, &[0]]), INVALID),
        ("a negative record length", last_record(&[1, 0, 0, 4, 1, 1, 0]), INVALID),
        ("a record longer than its fields", last_record(&[14, 0, 0, 4, 1, 1, 0, 0]), INVALID),
        ("a record shorter than its fields", last_record(&[10, 0, 0, 4, 1, 1, 0]), INVALID),
        (
            "a huge record length",
            last_record(&[0xfe, 0xff, 0xff, 0xff, 0x0f, 0, 0, 4, 1, 1, 0]),
            INVALID,
        ),
        ("a key beyond its record", last_record(&[12, 0, 0, 4, 100, 1, 0]), INVALID),
        ("a negative header count", last_record(&[12, 0, 0, 4, 1, 1, 1]), INVALID),
        ("a null header name", last_record(&[16, 0, 0, 4, 1, 1, 2, 1, 1]), INVALID),
        (
            "an endless varint",
            last_record(&[22, 0, 0, 0x84, 0x80, 0x80, 0x80, 0x80, 0, 1, 1, 0]),
            INVALID,
        ),
    ]
}

fn code(bytes: Bytes, rules: &BatchRules) -> ErrorCode {
    produce(bytes, rules).map_or_else(|rejection| rejection.code, |_| ErrorCode::NONE)
}

#[test]
fn each_fault_gets_its_code_with_every_codec() {
    for codec in Compression::ALL {
        for (fault, bytes, expected) in bad_batches(codec) {
            assert_eq!(code(bytes, &BatchRules::default()), expected, "{fault}, {codec}");
        }
    }
}

#[test]
fn a_broken_stream_is_refused_and_does_not_harm_the_next_batch() {
    for &codec in &Compression::ALL[1..] {
        let good = three_records(codec);
        for body in [good.body.slice(..good.body.len() - 6), Bytes::from_static(b"not compressed")]
        {
            assert_eq!(
                code(with_body(codec, body), &BatchRules::default()),
                ErrorCode::UNKNOWN_SERVER_ERROR,
                "{codec}"
            );
            assert_eq!(code(good.to_bytes(), &BatchRules::default()), ErrorCode::NONE, "{codec}");
        }
    }
}

#[test]
fn zstd_needs_produce_version_7() {
    let in_version = |version| {
        validate(three_records(Compression::Zstd).to_bytes(), &BatchRules::default(), version, NOW)
    };
    assert_eq!(in_version(6).unwrap_err().code, ErrorCode::UNSUPPORTED_COMPRESSION_TYPE);
    assert!(in_version(7).is_ok());
}

#[test]
fn the_size_limit_holds_as_sent_and_as_stored() {
    let sent = three_records(Compression::Gzip).to_bytes();
    let with = |max_batch_bytes, compression| {
        code(sent.clone(), &BatchRules { max_batch_bytes, compression, ..Default::default() })
    };
    assert_eq!(with(sent.len(), None), ErrorCode::NONE);
    assert_eq!(with(sent.len() - 1, None), ErrorCode::MESSAGE_TOO_LARGE);
    assert_eq!(with(sent.len(), Some(Compression::None)), ErrorCode::MESSAGE_TOO_LARGE);
}

#[test]
fn a_batch_that_inflates_past_the_limit_is_too_large() {
    let rules = BatchRules { max_inflated_bytes: 500_000, ..Default::default() };
    for &codec in &Compression::ALL[1..] {
        for (count, len) in [(1, 1_000_000), (1000, 1000)] {
            let mut builder = BatchBuilder::new().compression(codec);
            (0..count).for_each(|_| builder.push(NOW, None, Some(&vec![0; len])));
            assert_eq!(
                code(builder.build().to_bytes(), &rules),
                ErrorCode::MESSAGE_TOO_LARGE,
                "{codec}"
            );
        }
    }
}

#[test]
fn records_at_fault_are_named_and_a_bad_timestamp_decides_the_code() {
    let needs_keys = BatchRules { requires_keys: true, ..Default::default() };
    let also_recent = BatchRules { timestamp_before_max_ms: 29, ..needs_keys.clone() };
    for codec in Compression::ALL {
        let refusal = |rules| {
            let rejection = produce(three_records(codec).to_bytes(), rules).unwrap_err();
            (rejection.code, rejection.record_errors.iter().map(|error| error.0).collect())
        };
        assert_eq!(refusal(&needs_keys), (INVALID, vec![1]));
        assert_eq!(refusal(&also_recent), (ErrorCode::INVALID_TIMESTAMP, vec![1, 2]));
    }
}

#[test]
fn only_the_first_few_records_at_fault_are_named() {
    let mut builder = BatchBuilder::new();
    (0..5000).for_each(|_| builder.push(NOW + 3_600_001, None, None));
    let rejection = produce(builder.build().to_bytes(), &BatchRules::default()).unwrap_err();
    assert_eq!(rejection.record_errors.len(), 16);
    let message = rejection.message.unwrap();
    assert!(
        message.contains("5000") && message.contains("message.timestamp.after.max.ms"),
        "{message}"
    );
}

#[test]
fn a_producer_may_not_set_the_brokers_time() {
    let sent = edited(three_records(Compression::None), |batch| batch.header.attributes |= 0x08);
    let rules = BatchRules { log_append_time: true, ..Default::default() };
    assert_eq!(code(sent, &rules), ErrorCode::INVALID_TIMESTAMP);
}
