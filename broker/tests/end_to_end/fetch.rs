//! Fetch without sessions: offsets, limits and long polling.

use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::messages::FetchResponse;

use crate::harness::*;

const A_WHILE: Duration = Duration::from_millis(300);

fn batch_counts(reply: FetchResponse) -> Vec<(i32, usize)> {
    fetched(reply).iter().map(|it| (it.partition_index, batches(it).len())).collect()
}

#[test]
fn every_version_returns_records_from_the_batch_that_holds_the_offset() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(2, &[]);
        for pair in [["a", "b"], ["c", "d"], ["e", "f"]] {
            client.append(&topic, 1, &Batch::of(pair));
        }
        for (version, isolation) in (4..=18).flat_map(|version| [(version, 0), (version, 1)]) {
            let reply =
                client.call(version, &topic.fetch([(1, 3)]).with_isolation_level(isolation));
            assert_eq!(reply.session_id, 0);
            match version {
                13.. => assert_eq!(reply.responses[0].topic_id, topic.id),
                _ => assert_eq!(reply.responses[0].topic, topic.wire_name()),
            }
            let data = only(fetched(reply));
            assert_eq!(values(&batches(&data)), ["c", "d", "e", "f"], "v{version}");
            assert_eq!((data.partition_index, data.high_watermark), (1, 6));
            assert_eq!((data.last_stable_offset, data.preferred_read_replica.0), (6, -1));
            assert_eq!(data.log_start_offset, if version >= 5 { 0 } else { -1 });
            assert_eq!(data.aborted_transactions, (isolation == 1).then(Vec::new));
        }
    });
}

#[test]
fn records_are_empty_and_never_null_when_there_are_none() {
    on_every_shape(|node| {
        let mut client = node.client();
        let (topic, unknown) = (client.new_topic(1, &[]), Topic::unknown());
        for version in 4..=18 {
            let no_topic =
                if version >= 13 { UNKNOWN_TOPIC_ID } else { UNKNOWN_TOPIC_OR_PARTITION };
            for (request, error, high_watermark) in [
                (topic.fetch([(0, 0)]), NONE, 0),
                (topic.fetch([(0, 1)]), OFFSET_OUT_OF_RANGE, -1),
                (topic.fetch([(0, -1)]), OFFSET_OUT_OF_RANGE, -1),
                (topic.fetch([(9, 0)]), UNKNOWN_TOPIC_OR_PARTITION, -1),
                (unknown.fetch([(0, 0)]), no_topic, -1),
            ] {
                let data = only(fetched(client.call(version, &request)));
                let got = (data.error_code, data.high_watermark, data.records);
                assert_eq!(got, (error, high_watermark, Some(Bytes::new())), "v{version}");
            }
        }
    });
}

#[test]
fn every_offset_of_a_long_log_is_found() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..150 {
            let len = if random.u8(..10) == 0 { 30_000 } else { random.usize(..600) };
            client.append(&topic, 0, &Batch::of(vec![vec![7; len]; random.usize(1..4)]));
        }
        for expected in client.read_all(&topic, 0) {
            for offset in expected.base_offset..expected.next_offset() {
                let reply = client.call(12, &topic.fetch_at_most(1, [(0, offset)]));
                assert!(only(batches(&only(fetched(reply)))) == expected, "at {offset}");
            }
        }
    });
}

#[test]
fn only_the_first_partition_with_data_may_exceed_the_limits_and_by_one_batch() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(9, &[]);
        for partition in (1..9).chain(1..9) {
            client.append(&topic, partition, &Batch::filler(500_000));
        }
        let order = [0, 5, 1, 2, 3, 4, 6, 7, 8];
        for (max_bytes, partition_max_bytes) in [(1, 1), (1, 1 << 20), (50 << 20, 1), (0, 0)] {
            let request = topic.fetch_at_most(partition_max_bytes, order.map(|index| (index, 0)));
            let reply = client.call(12, &request.with_max_bytes(max_bytes));
            assert_eq!(batch_counts(reply), order.map(|index| (index, usize::from(index == 5))));
        }
    });
}

#[test]
fn max_bytes_is_spent_on_partitions_in_request_order() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(4, &[]);
        let batch = Batch::filler(1000);
        for partition in (0..4).cycle().take(20) {
            client.append(&topic, partition, &batch);
        }
        let size = batch.size() as i32;
        let request = topic.fetch_at_most(3 * size, [3, 0, 2, 1].map(|index| (index, 0)));

        let reply = client.call(12, &request.with_max_bytes(7 * size));

        assert_eq!(batch_counts(reply), [(3, 3), (0, 3), (2, 1), (1, 0)]);
    });
}

#[test]
fn the_brokers_fetch_max_bytes_caps_what_a_client_asks_for() {
    on_own_nodes(|node| {
        let mut client = node.set("fetch.max.bytes", 2500).start().client();
        let topic = client.new_topic(1, &[]);
        for _ in 0..5 {
            client.append(&topic, 0, &Batch::filler(1000));
        }
        assert_eq!(batches(&client.fetch(&topic, 0, 0)).len(), 2);
    });
}

#[test]
fn an_idle_fetch_is_answered_empty_after_max_wait() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(4, &[]);
        let request = topic.fetch((0..4).map(|index| (index, 0))).with_max_wait_ms(2000);
        let started = Instant::now();
        let reply = client.call(12, &request);
        let waited = started.elapsed().as_millis();
        assert!((1950..10_000).contains(&waited), "waited {waited} ms");
        assert_eq!(batch_counts(reply), [(0, 0), (1, 0), (2, 0), (3, 0)]);
    });
}

/// The fetches below ask to wait far longer than the client does, so any reply is an early one.
const FOREVER_MS: i32 = 10 * PATIENCE.as_millis() as i32;

#[test]
fn a_waiting_fetch_wakes_on_data_in_any_of_its_partitions() {
    on_every_shape(|node| {
        let (mut consumer, mut producer) = (node.client(), node.client());
        let topic = producer.new_topic(4, &[]);
        for written in 0..4 {
            let ends = (0..4).map(|index| (index, i64::from(index < written)));
            let pending = consumer.send(12, &topic.fetch(ends).with_max_wait_ms(FOREVER_MS));
            assert!(consumer.stays_silent_for(A_WHILE));
            producer.append(&topic, written, &Batch::of(["news"]));
            let expected = [0, 1, 2, 3].map(|index| (index, usize::from(index == written)));
            assert_eq!(batch_counts(consumer.receive(pending)), expected);
        }
    });
}

#[test]
fn one_append_wakes_every_waiting_fetch_however_closely_they_race() {
    on_every_shape(|node| {
        let mut producer = node.client();
        let topic = producer.new_topic(1, &[]);
        let mut consumers = [(); 5].map(|()| node.client());
        for offset in 0..100 {
            let request = topic.fetch([(0, offset)]).with_max_wait_ms(FOREVER_MS);
            let waiting = consumers.each_mut().map(|consumer| consumer.send(12, &request));
            producer.append(&topic, 0, &Batch::of([offset.to_string()]));
            for (consumer, pending) in consumers.iter_mut().zip(waiting) {
                let data = only(fetched(consumer.receive(pending)));
                assert_eq!(values(&batches(&data)), [offset.to_string()]);
            }
        }
    });
}

#[test]
fn min_bytes_is_summed_over_partitions() {
    on_every_shape(|node| {
        let (mut consumer, mut producer) = (node.client(), node.client());
        let topic = producer.new_topic(3, &[]);
        let request = topic.fetch((0..3).map(|index| (index, 0))).with_min_bytes(3000);
        let pending = consumer.send(12, &request.with_max_wait_ms(FOREVER_MS));
        for partition in 0..3 {
            assert!(consumer.stays_silent_for(A_WHILE), "after {partition} batches");
            producer.append(&topic, partition, &Batch::filler(1000));
        }
        assert_eq!(batch_counts(consumer.receive(pending)), [(0, 1), (1, 1), (2, 1)]);
    });
}

#[test]
fn less_than_min_bytes_is_returned_after_max_wait() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        client.append(&topic, 0, &Batch::of(["little"]));
        let started = Instant::now();
        let reply =
            client.call(12, &topic.fetch([(0, 0)]).with_min_bytes(9999).with_max_wait_ms(400));
        assert!(started.elapsed() > A_WHILE);
        assert_eq!(batch_counts(reply), [(0, 1)]);
    });
}

#[test]
fn an_error_no_partitions_or_min_bytes_0_is_answered_without_waiting() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(2, &[]);
        for (request, expected) in [
            (topic.fetch([(0, 0), (1, 5)]), &[NONE, OFFSET_OUT_OF_RANGE][..]),
            (topic.fetch([]), &[]),
            (topic.fetch([(0, 0)]).with_min_bytes(0), &[NONE]),
        ] {
            let reply = fetched(client.call(12, &request.with_max_wait_ms(FOREVER_MS)));
            assert_eq!(reply.iter().map(|it| it.error_code).collect::<Vec<_>>(), expected);
        }
    });
}

#[test]
fn deleting_a_topic_ends_a_fetch_that_waits_on_it() {
    on_every_shape(|node| {
        let (mut consumer, mut admin) = (node.client(), node.client());
        let topic = admin.new_topic(1, &[]);
        let pending = consumer.send(12, &topic.fetch([(0, 0)]).with_max_wait_ms(FOREVER_MS));
        assert!(consumer.stays_silent_for(A_WHILE));
        admin.delete(&topic);
        assert_ne!(only(fetched(consumer.receive(pending))).error_code, NONE);
    });
}
