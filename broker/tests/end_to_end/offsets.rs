//! ListOffsets, and leader epochs.

use kafka_protocol::messages::offset_for_leader_epoch_request::*;
use kafka_protocol::messages::{BrokerId, ListOffsetsRequest};

use crate::harness::*;

const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;

/// Error, offset and timestamp.
fn list(client: &mut Client, version: i16, request: &ListOffsetsRequest) -> (i16, i64, i64) {
    let found = only(only(client.call(version, request).topics).partitions);
    (found.error_code, found.offset, found.timestamp)
}

fn epoch_request(topic: &Topic, current: i32, epoch: i32) -> OffsetForLeaderEpochRequest {
    let partition = OffsetForLeaderPartition::default()
        .with_current_leader_epoch(current)
        .with_leader_epoch(epoch);
    let topic = OffsetForLeaderTopic::default()
        .with_topic(topic.wire_name())
        .with_partitions(vec![partition]);
    OffsetForLeaderEpochRequest::default().with_replica_id(BrokerId(-1)).with_topics(vec![topic])
}

/// Error, epoch and its end offset.
fn end_of(
    client: &mut Client,
    version: i16,
    request: &OffsetForLeaderEpochRequest,
) -> (i16, i32, i64) {
    let found = only(only(client.call(version, request).topics).partitions);
    (found.error_code, found.leader_epoch, found.end_offset)
}

#[test]
fn every_version_answers_the_modes_that_it_has() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        let now = now_ms();
        client.append(&topic, 0, &Batch::dated([(now, "a"), (now + 20, "b"), (now + 10, "c")]));
        for version in 1..=10 {
            for (mode, since_version, offset, timestamp) in [
                (EARLIEST, 1, 0, -1),
                (LATEST, 1, 3, -1),
                (0, 1, 0, now),
                (now + 1, 1, 1, now + 20),
                (now + 21, 1, -1, -1),
                (MAX_TIMESTAMP, 7, 1, now + 20),
                (EARLIEST_LOCAL, 8, 0, -1),
                (LATEST_TIERED, 9, -1, -1),
                (-99, i16::MAX, -1, -1),
            ] {
                let expected = match version >= since_version {
                    true => (NONE, offset, timestamp),
                    false => (UNSUPPORTED_VERSION, -1, -1),
                };
                let got = list(&mut client, version, &topic.list_offsets(0, mode));
                assert_eq!(got, expected, "mode {mode} in v{version}");
            }
        }
        let committed = topic.list_offsets(0, LATEST).with_isolation_level(1);
        assert_eq!(list(&mut client, 10, &committed), (NONE, 3, -1));
        for mode in [EARLIEST, LATEST, MAX_TIMESTAMP, now] {
            assert_eq!(client.lookup(&topic, 0, mode).leader_epoch, 0, "mode {mode}");
        }
    });
}

#[test]
fn an_empty_partition_starts_and_ends_at_0_and_has_no_timestamps() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        for (mode, offset) in [(EARLIEST, 0), (LATEST, 0), (MAX_TIMESTAMP, -1), (0, -1)] {
            let got = list(&mut client, 10, &topic.list_offsets(0, mode));
            assert_eq!(got, (NONE, offset, -1), "mode {mode}");
        }
    });
}

#[test]
fn unknown_and_repeated_partitions_get_errors() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        for request in [topic.list_offsets(1, LATEST), Topic::unknown().list_offsets(0, LATEST)] {
            assert_eq!(list(&mut client, 10, &request), (UNKNOWN_TOPIC_OR_PARTITION, -1, -1));
        }
        let mut twice = topic.list_offsets(0, LATEST);
        twice.topics[0].partitions.extend_from_within(..);
        let reply = only(client.call(10, &twice).topics);
        assert_eq!(reply.partitions[0].error_code, INVALID_REQUEST);
    });
}

#[test]
fn a_time_finds_the_first_record_at_or_after_it_across_codecs_and_segments() {
    let mut random = fastrand::Rng::with_seed(2);
    let start = now_ms() - HOUR_MS;
    let times: Vec<i64> = (0..300).map(|n| start + 10 * n + random.i64(-200..200)).collect();
    let sent = times.chunks(5).zip(Codec::ALL.into_iter().cycle()).map(|(times, codec)| {
        let len = if codec == Codec::Plain { 60_000 } else { 100 };
        Batch::dated(times.iter().map(|&time| (time, vec![0; len]))).compressed(codec)
    });
    let sent: Vec<_> = sent.collect();
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[("segment.bytes", "1048576")]);
        for batch in &sent {
            client.append(&topic, 0, batch);
        }
        let first_from = |wanted: i64| match times.iter().position(|&time| time >= wanted) {
            Some(offset) => (NONE, offset as i64, times[offset]),
            None => (NONE, -1, -1),
        };
        for wanted in times.iter().step_by(3).flat_map(|&time| [time, time + 1]) {
            assert_eq!(list(&mut client, 10, &topic.list_offsets(0, wanted)), first_from(wanted));
        }
        let newest = first_from(*times.iter().max().unwrap());
        assert_eq!(list(&mut client, 10, &topic.list_offsets(0, MAX_TIMESTAMP)), newest);
    });
}

#[test]
fn the_max_timestamp_is_the_first_record_to_reach_it_even_inside_a_compressed_batch() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(6, &[]);
        let now = now_ms();
        for (partition, codec) in (0..).zip(Codec::ALL) {
            for times in [[0, 1, 2], [3, 9, 9], [9, 4, 5]] {
                let batch = Batch::dated(times.map(|time| (now + time, "a")));
                client.append(&topic, partition, &batch.compressed(codec));
            }
            let request = topic.list_offsets(partition, MAX_TIMESTAMP);
            assert_eq!(list(&mut client, 10, &request), (NONE, 4, now + 9), "{codec:?}");
        }
    });
}

#[test]
fn under_log_append_time_a_lookup_goes_by_the_brokers_clock() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[("message.timestamp.type", "LogAppendTime")]);
        let records = Batch::dated([(1, "a"), (2, "b")]).encode();
        let appended = client.offer(&topic, 0, records).log_append_time_ms;
        for mode in [2, appended, MAX_TIMESTAMP] {
            assert_eq!(list(&mut client, 10, &topic.list_offsets(0, mode)), (NONE, 0, appended));
        }
    });
}

#[test]
fn every_version_gives_the_end_of_the_current_epoch_and_none_for_a_future_one() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        assert_eq!(end_of(&mut client, 4, &epoch_request(&topic, 0, 0)), (NONE, 0, 0));
        client.append(&topic, 0, &Batch::of(["a", "b"]));
        for version in 2..=4 {
            for (request, expected) in [
                (epoch_request(&topic, 0, 0), (NONE, 0, 2)),
                (epoch_request(&topic, -1, 0), (NONE, 0, 2)),
                (epoch_request(&topic, 0, 1), (NONE, -1, -1)),
                (epoch_request(&topic, 0, -1), (NONE, -1, -1)),
                (epoch_request(&topic, 1, 0), (UNKNOWN_LEADER_EPOCH, -1, -1)),
                (epoch_request(&Topic::unknown(), 0, 0), (UNKNOWN_TOPIC_OR_PARTITION, -1, -1)),
            ] {
                assert_eq!(end_of(&mut client, version, &request), expected, "{request:?}");
            }
        }
    });
}

#[test]
fn each_restart_begins_an_epoch_and_past_epochs_keep_their_ends() {
    on_own_nodes(|node| {
        let topic = node.start().client().new_topic(1, &[]);
        let write_in_this_epoch = |node: &mut Node| {
            let mut client = node.client();
            client.await_leader(&topic, 0);
            client.append(&topic, 0, &Batch::of(["a", "b"]));
            client.describe(&topic).partitions[0].leader_epoch
        };
        let first = write_in_this_epoch(node);
        let second = write_in_this_epoch(node.stop().start());
        let current = write_in_this_epoch(node.kill().start());
        assert!(first < second && second < current, "{first}, {second}, {current}");

        let mut client = node.client();
        let stamped = client.read_all(&topic, 0).into_iter().map(|batch| batch.leader_epoch);
        assert_eq!(stamped.collect::<Vec<_>>(), [first, second, current]);
        for (asked, epoch, end) in
            [(first, first, 2), (second, second, 4), (current, current, 6), (current + 1, -1, -1)]
        {
            let request = epoch_request(&topic, current, asked);
            assert_eq!(end_of(&mut client, 4, &request), (NONE, epoch, end));
        }
        assert_eq!(client.lookup(&topic, 0, EARLIEST).leader_epoch, first);
        assert_eq!(client.lookup(&topic, 0, LATEST).leader_epoch, current);

        for (believed, expected) in [
            (current - 1, FENCED_LEADER_EPOCH),
            (current, NONE),
            (current + 1, UNKNOWN_LEADER_EPOCH),
        ] {
            let (mut fetch, mut lookup) = (topic.fetch([(0, 0)]), topic.list_offsets(0, LATEST));
            fetch.topics[0].partitions[0].current_leader_epoch = believed;
            lookup.topics[0].partitions[0].current_leader_epoch = believed;
            assert_eq!(only(fetched(client.call(12, &fetch))).error_code, expected);
            assert_eq!(list(&mut client, 10, &lookup).0, expected);
            assert_eq!(end_of(&mut client, 4, &epoch_request(&topic, believed, first)).0, expected);
        }

        let mut diverged = topic.fetch([(0, 3)]);
        diverged.topics[0].partitions[0].last_fetched_epoch = first;
        let data = only(fetched(client.call(12, &diverged)));
        assert_eq!((data.diverging_epoch.epoch, data.diverging_epoch.end_offset), (first, 2));
        assert_eq!(batches(&data), []);
    });
}
