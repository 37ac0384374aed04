//! Bad batches get Kafka's error code and append nothing.

use std::io::Write;

use bytes::Bytes;

use crate::harness::*;

fn three_records() -> Batch {
    Batch::of(["one", "two", "three"])
}

/// Sends each case beside a good batch for another partition, and compares all codes at the end.
#[track_caller]
fn assert_refused(node: &Node, cases: Vec<(String, Bytes, i16)>) {
    let mut client = node.client();
    let topic = client.new_topic(2, &[]);
    let mut wrong = Vec::new();
    for (round, (what, records, expected)) in (0..).zip(cases) {
        let request = topic.produce([(0, records), (1, Batch::of(["good"]).encode())]);
        let results = produced(client.call(12, &request));
        assert_eq!((results[1].error_code, results[1].base_offset), (NONE, round), "{what}");
        if (results[0].error_code, results[0].base_offset) != (expected, -1) {
            wrong.push(format!("{what}: expected {expected}, got {}", results[0].error_code));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert_eq!(client.append(&topic, 0, &three_records()), 0);
}

#[test]
fn a_batch_that_contradicts_itself_is_refused_under_every_codec() {
    let good = three_records;
    let counted = |count| Batch { record_count: count, last_offset_delta: count - 1, ..good() };
    let with_body = |body: &[u8]| Batch { body: Bytes::copy_from_slice(body), ..good() };
    let body = good().body;
    let faults = [
        ("a last offset beyond the count", Batch { last_offset_delta: 9, ..good() }),
        ("a count of 0", counted(0)),
        ("a negative count", counted(-4)),
        ("fewer records than counted", counted(4)),
        ("more records than counted", counted(2)),
        ("a huge count", counted(i32::MAX)),
        ("a cut-off record", with_body(&body[..body.len() - 3])),
        ("bytes after the last record", with_body(&[&body[..], b"\0"].concat())),
        ("the control bit", Batch { attributes: CONTROL_BIT, ..good() }),
        ("a base offset", Batch { base_offset: 5, ..good() }),
        ("a producer id without a sequence", good().sent_by(5, 0, -1)),
    ];
    let mut cases = Vec::new();
    for codec in Codec::ALL {
        for (what, batch) in &faults {
            let records = batch.clone().compressed(codec).encode();
            cases.push((format!("{what}, {codec:?}"), records, INVALID_RECORD));
        }
        let records = good().compressed(codec).encode_with_bad_crc();
        cases.push((format!("a bad CRC, {codec:?}"), records, CORRUPT_MESSAGE));
    }
    on_every_shape(|node| assert_refused(node, cases.clone()));
}

#[test]
fn records_that_are_not_exactly_one_batch_are_refused() {
    let wire = three_records().encode();
    let with_length =
        |length: i32| [&wire[..8], &length.to_be_bytes(), &wire[12..]].concat().into();
    let cases = [
        ("no bytes", Bytes::new(), INVALID_RECORD),
        ("part of a header", wire.slice(..30), INVALID_RECORD),
        ("all but a byte", wire.slice(..wire.len() - 1), INVALID_RECORD),
        ("two batches", [&wire[..], &wire[..]].concat().into(), INVALID_RECORD),
        ("an old format", Batch { magic: 1, ..three_records() }.encode(), INVALID_RECORD),
        ("a huge length", with_length(i32::MAX - 100), INVALID_RECORD),
    ];
    let cases = cases.map(|(what, records, code)| (what.to_owned(), records, code));
    on_every_shape(|node| assert_refused(node, cases.to_vec()));
}

#[test]
fn garbage_in_place_of_records_is_refused_and_the_connection_lives_on() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        let body = Bytes::from_static(b"neither records nor any codec's stream");
        let garbage =
            (0..8).map(|attributes| Batch { attributes, body: body.clone(), ..three_records() });
        for batch in garbage.chain([Batch { magic: 9, ..three_records() }]) {
            assert_ne!(client.offer(&topic, 0, batch.encode()).error_code, NONE, "{batch:?}");
        }
        assert_eq!(client.append(&topic, 0, &three_records()), 0);
    });
}

#[test]
fn null_records_are_refused() {
    on_one_node(|node| {
        let mut client = node.start().client();
        let mut request = client.new_topic(1, &[]).produce([(0, Bytes::new())]);
        request.topic_data[0].partition_data[0].records = None;
        assert_eq!(only(produced(client.call(12, &request))).error_code, INVALID_RECORD);
    });
}

#[test]
fn records_with_wrong_offsets_are_renumbered() {
    on_one_node(|node| {
        let mut client = node.start().client();
        let topic = client.new_topic(1, &[]);
        let records =
            [0, 5, 2].map(|offset| Record { offset, timestamp: now_ms(), ..Record::default() });
        for codec in Codec::ALL {
            let base = client.append(&topic, 0, &Batch::of_records(&records).compressed(codec));
            let stored = only(batches(&client.fetch(&topic, 0, base))).records();
            assert_eq!(stored.iter().map(|it| it.offset - base).collect::<Vec<_>>(), [0, 1, 2]);
        }
    });
}

#[test]
fn a_wrong_max_timestamp_is_corrected() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        let now = now_ms();
        for codec in Codec::ALL {
            let batch =
                Batch::dated([(now, "a"), (now + 9, "b"), (now + 3, "c")]).compressed(codec);
            let offset = client.append(&topic, 0, &Batch { max_timestamp: -1, ..batch });
            assert_eq!(only(batches(&client.fetch(&topic, 0, offset))).max_timestamp, now + 9);
        }
    });
}

#[test]
fn timestamps_outside_the_allowed_window_are_refused_and_named() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[("message.timestamp.before.max.ms", "86400000")]);
        let now = now_ms();
        for codec in Codec::ALL {
            for outside in [now - 2 * DAY_MS, now + 2 * HOUR_MS] {
                let batch = Batch::dated([(now, "a"), (outside, "b")]).compressed(codec);
                let result = client.offer(&topic, 0, batch.encode());
                assert_eq!(result.error_code, INVALID_TIMESTAMP, "{codec:?}");
                assert_eq!(only(result.record_errors).batch_index, 1);
            }
        }
        let inside = Batch::dated([(now - DAY_MS / 2, "a"), (now + HOUR_MS / 2, "b")]);
        assert_eq!(client.append(&topic, 0, &inside), 0);
    });
}

#[test]
fn a_compacted_topic_refuses_a_record_without_a_key() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[("cleanup.policy", "compact")]);
        let keyed = Record { key: Some("k".into()), timestamp: now_ms(), ..Record::default() };
        let keyless = Record { offset: 1, key: None, ..keyed.clone() };
        let batch = Batch::of_records(&[keyed.clone(), keyless]);
        for codec in Codec::ALL {
            let result = client.offer(&topic, 0, batch.clone().compressed(codec).encode());
            assert_eq!(result.error_code, INVALID_RECORD);
            assert_eq!(only(result.record_errors).batch_index, 1);
        }
        assert_eq!(client.append(&topic, 0, &Batch::of_records(&[keyed])), 0);
    });
}

/// A valid batch of a few dozen kilobytes, whose one record holds 1 GiB of zeros.
fn zstd_batch_of_one_gib() -> Batch {
    const VALUE_LEN: i64 = 1 << 30;
    let mut fields = vec![0, 0, 0, 1];
    put_varint(&mut fields, VALUE_LEN);
    let mut length = Vec::new();
    put_varint(&mut length, fields.len() as i64 + VALUE_LEN + 1);
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.write_all(&[length, fields].concat()).unwrap();
    let zeros = vec![0; 1 << 20];
    (0..VALUE_LEN >> 20).for_each(|_| encoder.write_all(&zeros).unwrap());
    encoder.write_all(&[0]).unwrap();
    let body = encoder.finish().unwrap().into();
    Batch { attributes: Codec::Zstd.bits(), body, ..Batch::filler(0) }
}

#[test]
fn a_batch_that_inflates_to_a_gigabyte_is_refused_without_taking_the_memory() {
    let records = zstd_batch_of_one_gib().encode();
    on_both_engines(|node| {
        let mut client = node.start().client();
        let topic = client.new_topic(1, &[]);
        let memory_before = node.peak_memory_mib();
        for _ in 0..3 {
            assert_eq!(client.offer(&topic, 0, records.clone()).error_code, MESSAGE_TOO_LARGE);
        }
        assert_eq!(client.append(&topic, 0, &three_records()), 0);
        let growth = node.peak_memory_mib() - memory_before;
        assert!(growth < 256, "grew by {growth} MiB");
    });
}
