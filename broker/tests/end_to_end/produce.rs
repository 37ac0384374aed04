//! Produce: what is accepted, and what comes back.

use bytes::Bytes;
use kafka_protocol::messages::TransactionalId;

use crate::harness::*;

#[test]
fn every_version_appends_and_reports_the_offset() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(2, &[]);
        let mut sent = Vec::new();
        for (version, acks) in (3..=13).flat_map(|version| [(version, 1), (version, -1)]) {
            let pair = [format!("v{version}"), format!("acks={acks}")];
            let request = topic.produce([(1, Batch::of(&pair).encode())]).with_acks(acks);
            let reply = only(client.call(version, &request).responses);
            match version {
                13 => assert_eq!(reply.topic_id, topic.id),
                _ => assert_eq!(reply.name, topic.wire_name()),
            }
            let result = only(reply.partition_responses);
            assert_eq!((result.index, result.error_code), (1, NONE), "v{version}");
            assert_eq!((result.base_offset, result.log_append_time_ms), (sent.len() as i64, -1));
            assert_eq!(result.log_start_offset, if version >= 5 { 0 } else { -1 });
            assert_eq!((result.record_errors, result.error_message), (vec![], None));
            sent.extend(pair);
        }
        assert_eq!(values(&client.read_all(&topic, 1)), sent);
        assert_eq!(client.read_all(&topic, 0), []);
    });
}

#[test]
fn keys_headers_nulls_and_timestamps_come_back_byte_for_byte() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        let some = |bytes: &'static [u8]| Some(Bytes::from(bytes));
        let now = now_ms();
        let headers = vec![("h".into(), some(b"1")), ("h".into(), None), ("".into(), some(b""))];
        let record = |offset, timestamp, key, value| Record {
            offset,
            timestamp,
            key,
            value,
            headers: Vec::new(),
        };
        let batch = Batch::of_records(&[
            Record { headers, ..record(0, now, some(b"key"), some(b"\0\xff")) },
            record(1, now - DAY_MS, some(b"tombstone"), None),
            record(2, now + 1, some(b""), some(b"")),
            record(3, now, None, None),
        ]);
        client.append(&topic, 0, &batch);
        client.append(&topic, 0, &batch);

        let stamped =
            [0, 4].map(|base_offset| Batch { base_offset, leader_epoch: 0, ..batch.clone() });
        assert_eq!(client.read_all(&topic, 0), stamped);
    });
}

#[test]
fn one_request_serves_many_topics_and_partitions() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topics = [client.new_topic(9, &[]), client.new_topic(9, &[])];
        let value = |topic: &Topic, index: i32| format!("{}/{index}", topic.name);
        let [mut request, other] = topics.each_ref().map(|topic| {
            topic.produce((0..9).map(|index| (index, Batch::of([value(topic, index)]).encode())))
        });
        request.topic_data.extend(other.topic_data);

        let results = produced(client.call(13, &request));

        assert_eq!(results.iter().map(|it| it.error_code).collect::<Vec<_>>(), [NONE; 18]);
        for (topic, index) in topics.iter().flat_map(|it| (0..9).map(move |index| (it, index))) {
            assert_eq!(values(&client.read_all(topic, index)), [value(topic, index)]);
        }
    });
}

#[test]
fn log_append_time_replaces_the_producers_timestamps() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[("message.timestamp.type", "LogAppendTime")]);
        for codec in Codec::ALL {
            let batch = Batch::dated([(5, "old"), (now_ms() + 400 * DAY_MS, "early")]);
            let before = now_ms();
            let result = client.offer(&topic, 0, batch.compressed(codec).encode());
            assert_eq!(result.error_code, NONE);
            // A broker may read its clock once for a whole turn of its loop.
            assert!((before - 1000..=now_ms()).contains(&result.log_append_time_ms), "{result:?}");

            let stored = only(batches(&client.fetch(&topic, 0, result.base_offset)));
            assert_eq!(stored.attributes, LOG_APPEND_TIME_BIT | codec.bits());
            assert_eq!(stored.max_timestamp, result.log_append_time_ms);
            assert_eq!(values(&[stored]), ["old", "early"]);
        }
    });
}

#[test]
fn acks_0_appends_and_gets_no_reply() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(4, &[]);
        for partition in 0..4 {
            let request = topic.produce([(partition, Batch::of(["unanswered"]).encode())]);
            let _ = client.send(12, &request.with_acks(0));
            assert_eq!(client.describe(&topic).error_code, NONE);
            wait_until("the record is there", || client.offset(&topic, partition, LATEST) == 1);
            assert_eq!(values(&client.read_all(&topic, partition)), ["unanswered"]);
        }
    });
}

#[test]
fn acks_0_records_survive_the_producer_hanging_up() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(4, &[]);
        let request = topic.produce((0..4).map(|index| (index, Batch::of(["a"]).encode())));
        let mut producer = node.client();
        for _ in 0..50 {
            let _ = producer.send(12, &request.clone().with_acks(0));
        }
        drop(producer);
        wait_until("all are there", || (0..4).all(|it| client.offset(&topic, it, LATEST) == 50));
    });
}

#[test]
fn acks_0_reports_an_error_by_closing_the_connection() {
    on_every_shape(|node| {
        let topic = node.client().new_topic(1, &[]);
        let batch = Batch::of(["lost"]);
        for records in [(999, batch.encode()), (0, batch.encode_with_bad_crc())] {
            let mut client = node.client();
            let _ = client.send(12, &topic.produce([records]).with_acks(0));
            assert!(client.is_closed());
        }
    });
}

#[test]
fn min_insync_replicas_above_the_replica_count_asks_only_for_all_replicas() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[("min.insync.replicas", "2")]);
        client.append(&topic, 0, &Batch::of(["a"]));
        assert_eq!(values(&client.read_all(&topic, 0)), ["a"]);
    });
}

#[test]
fn other_acks_are_refused() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        for acks in [2, -2] {
            let request = topic.produce([(0, Batch::of(["a"]).encode())]).with_acks(acks);
            let result = only(produced(client.call(12, &request)));
            assert_eq!((result.error_code, result.base_offset), (INVALID_REQUIRED_ACKS, -1));
        }
        assert_eq!(client.offset(&topic, 0, LATEST), 0);
    });
}

#[test]
fn an_error_carries_no_offset_and_no_time_in_any_version() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[("message.timestamp.type", "LogAppendTime")]);
        let unknown = Topic::unknown();
        let batch = Batch::of(["a"]);
        for version in 3..=13 {
            let no_topic =
                if version >= 13 { UNKNOWN_TOPIC_ID } else { UNKNOWN_TOPIC_OR_PARTITION };
            for (request, expected) in [
                (topic.produce([(999, batch.encode())]), UNKNOWN_TOPIC_OR_PARTITION),
                (topic.produce([(-1, batch.encode())]), UNKNOWN_TOPIC_OR_PARTITION),
                (topic.produce([(0, batch.encode_with_bad_crc())]), CORRUPT_MESSAGE),
                (unknown.produce([(0, batch.encode())]), no_topic),
            ] {
                let result = only(produced(client.call(version, &request)));
                let got = (result.error_code, result.base_offset, result.log_append_time_ms);
                assert_eq!(got, (expected, -1, -1), "v{version}");
            }
        }
        assert_eq!(client.describe(&unknown).error_code, UNKNOWN_TOPIC_OR_PARTITION);
    });
}

#[test]
fn a_batch_may_be_as_large_as_the_limit_and_no_larger() {
    on_every_shape(|node| {
        let mut client = node.client();
        let sized = |size: usize| {
            (size - 80..).map(Batch::filler).find(|batch| batch.size() == size).unwrap()
        };
        for (configs, limit) in [(&[("max.message.bytes", "2000")][..], 2000), (&[], 1_048_588)] {
            let topic = client.new_topic(1, configs);
            let (fits, too_large) = (sized(limit), sized(limit + 1));
            assert_eq!(client.offer(&topic, 0, too_large.encode()).error_code, MESSAGE_TOO_LARGE);
            assert_eq!(client.append(&topic, 0, &fits), 0);
        }
    });
}

#[test]
fn a_batch_larger_than_a_segment_is_refused() {
    on_every_shape(|node| {
        let mut client = node.client();
        let configs = [("max.message.bytes", "9000000"), ("segment.bytes", "1048576")];
        let topic = client.new_topic(1, &configs);
        let result = client.offer(&topic, 0, Batch::filler(1 << 20).encode());
        assert_eq!(result.error_code, RECORD_LIST_TOO_LARGE);
    });
}

#[test]
fn a_raised_limit_lets_a_very_large_batch_through() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[("max.message.bytes", "30000000")]);
        let batch = Batch::filler(20_000_000);
        client.append(&topic, 0, &batch);
        assert!(only(client.read_all(&topic, 0)).body == batch.body);
    });
}

#[test]
fn transactional_batches_without_a_transaction_are_refused() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        let batch = Batch::of(["a"]).sent_by(client.new_producer_id(), 0, 0);
        let records = Batch { attributes: TRANSACTIONAL_BIT, ..batch }.encode();

        let anonymous = client.offer(&topic, 0, records.clone());
        let named = topic.produce([(0, records)]);
        let named = named.with_transactional_id(Some(TransactionalId(text("payments"))));
        let named = only(produced(client.call(11, &named)));

        assert_eq!(anonymous.error_code, TRANSACTIONAL_ID_AUTHORIZATION_FAILED);
        assert_ne!(named.error_code, NONE);
        assert_eq!(client.offset(&topic, 0, LATEST), 0);
    });
}
