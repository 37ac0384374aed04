//! Rolling, retention, and where the files are.

use std::fs::File;

use rustix::fs::{Advice, fadvise};

use crate::harness::*;

const SMALLEST_SEGMENTS: (&str, &str) = ("segment.bytes", "1048576");

fn base_offsets(node: &Node, topic: &Topic) -> Vec<i64> {
    node.segment_files(topic, "log").iter().map(|file| base_offset_of(file)).collect()
}

/// One record, whose every byte tells its offset.
fn marked(offset: i64, len: usize) -> Batch {
    Batch::of([vec![offset as u8; len]])
}

#[track_caller]
fn assert_marked(batches: &[Batch], len: usize) {
    for batch in batches {
        assert!(batch.body == marked(batch.base_offset, len).body, "at {}", batch.base_offset);
    }
}

#[test]
fn a_segment_rolls_before_it_would_pass_segment_bytes() {
    on_every_shape(|node| {
        let mut client = node.client();
        for (len, count) in [(300_000, 10), (3_000, 800)] {
            let topic = client.new_topic(1, &[SMALLEST_SEGMENTS]);
            for offset in 0..count {
                client.append(&topic, 0, &marked(offset, len));
            }
            let served = client.read_all(&topic, 0);
            assert_marked(&served, len);

            let expected: Vec<_> = (0..count).step_by((1 << 20) / served[0].size()).collect();
            wait_until("the segments have rolled", || base_offsets(node, &topic) == expected);
            wait_until("the files hold what is served", || node.stored_batches(&topic) == served);
        }
    });
}

#[test]
fn a_segment_rolls_when_its_records_span_segment_ms() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[("segment.ms", "600000")]);
        let start = now_ms() - HOUR_MS;
        for minutes in [0, 9, 11, 20, 22] {
            client.append(&topic, 0, &Batch::dated([(start + minutes * 60_000, "a")]));
        }
        wait_until("the segments have rolled", || base_offsets(node, &topic) == [0, 2, 4]);
        assert_eq!(client.read_all(&topic, 0).len(), 5);
    });
}

#[test]
fn a_segment_rolls_when_its_index_is_full() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic =
            client.new_topic(1, &[("segment.index.bytes", "120"), ("index.interval.bytes", "100")]);
        for offset in 0..60 {
            client.append(&topic, 0, &marked(offset, 200));
        }
        wait_until("the segments have rolled", || base_offsets(node, &topic).len() >= 4);
        assert_eq!(client.read_all(&topic, 0).len(), 60);
    });
}

#[test]
fn retention_by_size_deletes_the_oldest_segments_and_keeps_at_least_retention_bytes() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[SMALLEST_SEGMENTS, ("retention.bytes", "2000000")]);
        for offset in 0..9 {
            client.append(&topic, 0, &marked(offset, 450_000));
        }
        wait_until("old segments are gone", || base_offsets(node, &topic) == [4, 6, 8]);

        assert_eq!(client.offset(&topic, 0, EARLIEST), 4);
        assert_eq!(client.offset(&topic, 0, 0), 4);
        assert_eq!(client.fetch(&topic, 0, 3).error_code, OFFSET_OUT_OF_RANGE);
        assert_eq!(client.fetch(&topic, 0, 4).log_start_offset, 4);
        assert_eq!(client.offer(&topic, 0, Batch::of(["a"]).encode()).log_start_offset, 4);
        wait_until("their indexes are gone", || {
            let indexes = ["index", "timeindex"].map(|kind| node.segment_files(&topic, kind));
            indexes.concat().iter().all(|file| base_offset_of(file) >= 4)
        });
    });
}

#[test]
fn retention_by_time_deletes_only_segments_whose_newest_record_is_too_old() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[SMALLEST_SEGMENTS, ("retention.ms", "86400000")]);
        let (old, new) = (now_ms() - 2 * DAY_MS, now_ms());
        for times in [[old, old], [old, old], [old, new], [old, old], [new, new]] {
            client.append(&topic, 0, &Batch::dated(times.map(|time| (time, vec![0; 300_000]))));
        }
        wait_until("old segments are gone", || base_offsets(node, &topic) == [4, 6, 8]);
        assert_eq!(client.offset(&topic, 0, EARLIEST), 4);
    });
}

#[test]
fn a_log_that_expires_whole_keeps_its_offsets_even_through_a_crash() {
    on_own_nodes(|node| {
        let mut client = node.start().client();
        let topic = client.new_topic(1, &[("retention.ms", "500")]);
        client.append(&topic, 0, &Batch::of(["a", "b", "c"]));
        wait_until("all has expired", || client.offset(&topic, 0, EARLIEST) == 3);

        let mut client = node.kill().start().client();
        client.await_leader(&topic, 0);
        wait_until("it is still expired", || client.offset(&topic, 0, EARLIEST) == 3);
        assert_eq!(client.read_all(&topic, 0), []);
        assert_eq!(client.append(&topic, 0, &Batch::of(["d"])), 3);
    });
}

#[test]
fn a_record_dated_far_ahead_still_expires_by_the_brokers_clock() {
    on_corelane_only(|node| {
        let mut client = node.start().client();
        let any_date = ("message.timestamp.after.max.ms", "9223372036854775807");
        let topic = client.new_topic(1, &[("retention.ms", "500"), any_date]);
        client.append(&topic, 0, &Batch::dated([(now_ms() + 3650 * DAY_MS, "a")]));
        wait_until("it has expired", || client.offset(&topic, 0, EARLIEST) == 1);
    });
}

#[test]
fn a_reply_that_is_under_way_outlives_the_segment_it_comes_from() {
    const LEN: usize = 1_000_000;
    on_every_shape(|node| {
        let mut producer = node.client();
        let configs = [
            ("segment.bytes", "16777216"),
            ("retention.bytes", "2500000"),
            ("file.delete.delay.ms", if against_kafka() { "60000" } else { "0" }),
        ];
        let topic = producer.new_topic(1, &configs);
        for offset in 0..16 {
            producer.append(&topic, 0, &marked(offset, LEN));
        }
        // The reply is larger than the sockets' buffers, so most of it waits in the broker.
        let mut consumer = node.client();
        let pending = consumer.send(12, &topic.fetch_at_most(32 << 20, [(0, 0)]));
        assert!(!consumer.stays_silent_for(PATIENCE));
        for offset in 16..19 {
            producer.append(&topic, 0, &marked(offset, LEN));
        }
        wait_until("the first segment is gone", || base_offsets(node, &topic) == [16]);

        let received = batches(&only(fetched(consumer.receive(pending))));
        assert_eq!(received.len(), 16);
        assert_marked(&received, LEN);
    });
}

#[test]
fn a_reader_that_races_retention_gets_right_records_or_offset_out_of_range() {
    const LEN: usize = 100_000;
    on_every_shape(|node| {
        let (mut producer, mut consumer) = (node.client(), node.client());
        let topic = producer.new_topic(1, &[SMALLEST_SEGMENTS, ("retention.bytes", "1")]);
        let mut starts = std::collections::BTreeSet::new();
        let mut offsets = 0..;
        wait_until("retention has struck five times", || {
            for offset in offsets.by_ref().take(4) {
                producer.append(&topic, 0, &marked(offset, LEN));
                let start = consumer.offset(&topic, 0, EARLIEST);
                starts.insert(start);
                let data = consumer.fetch(&topic, 0, start);
                match data.error_code {
                    OFFSET_OUT_OF_RANGE => assert!(consumer.offset(&topic, 0, EARLIEST) > start),
                    _ => assert_marked(&batches(&data), LEN),
                }
            }
            starts.len() > 5
        });
    });
}

#[test]
fn records_evicted_from_the_page_cache_are_read_from_the_disk() {
    const LEN: usize = 200_000;
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[("segment.bytes", "4000000")]);
        for offset in 0..50 {
            client.append(&topic, 0, &marked(offset, LEN));
        }
        wait_until("all is in segments", || node.stored_batches(&topic).len() == 50);
        let evict = || {
            for path in node.segment_files(&topic, "log") {
                let file = File::open(path).unwrap();
                file.sync_all().unwrap();
                fadvise(&file, 0, None, Advice::DontNeed).unwrap();
            }
        };

        evict();
        let all = client.read_all(&topic, 0);
        assert_eq!(all.len(), 50);
        assert_marked(&all, LEN);
        evict();
        assert_eq!(batches(&client.fetch(&topic, 0, 31))[0], all[31]);
        evict();
        assert_eq!(
            client.offset(&topic, 0, MAX_TIMESTAMP),
            client.offset(&topic, 0, all[49].max_timestamp)
        );
    });
}

#[test]
fn partitions_spread_over_several_log_dirs_and_are_found_in_any_order() {
    on_corelane_only(|node| {
        let dirs = ["a", "b", "c"].map(|name| node.dir().join(name));
        let metadata_dir = node.dir().join("metadata");
        node.set("log.dirs", "a,b,c").set("metadata.log.dir", metadata_dir.display());
        let mut client = node.start().client();
        let topic = client.new_topic(12, &[]);
        for partition in 0..12 {
            client.append(&topic, partition, &Batch::of([partition.to_string()]));
        }

        let mut client = node.kill().set("log.dirs", "c,a,b").start().client();
        for partition in 0..12 {
            assert_eq!(values(&client.read_all(&topic, partition)), [partition.to_string()]);
        }
        node.stop();
        let held_in = |dir: &std::path::PathBuf| {
            assert!(dir.join("meta.properties").is_file());
            (0..12).filter(|index| dir.join(format!("{}-{index}", topic.name)).is_dir()).count()
        };
        let counts = dirs.each_ref().map(held_in);
        assert!(counts.iter().sum::<usize>() == 12 && !counts.contains(&0), "{counts:?}");
        assert_eq!(held_in(&metadata_dir), 0);
    });
}
