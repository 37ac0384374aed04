//! What is left after `kill -9`, a torn write or damaged files.

use std::collections::VecDeque;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering};
use std::thread;

use bytes::Buf;

use crate::harness::*;

const PARTITIONS: i32 = 6;

/// What belongs at an offset. Its length is drawn from `lengths`, so writer and reader agree.
fn batch_at(partition: i32, offset: i64, lengths: &[usize]) -> Batch {
    let len = lengths[fastrand::Rng::with_seed(offset as u64).usize(..lengths.len())];
    let mut value = format!("{partition}@{offset}").into_bytes();
    value.extend(vec![offset as u8; len]);
    Batch::of([value])
}

/// Keeps five requests in flight until the connection breaks, and notes what was acknowledged.
fn produce_until_killed(
    mut client: Client,
    (topic, partition): (&Topic, i32),
    lengths: &[usize],
    acknowledged_end: &AtomicI64,
) -> io::Result<()> {
    let mut in_flight = VecDeque::new();
    for offset in acknowledged_end.load(Ordering::Relaxed).. {
        let request = topic.produce([(partition, batch_at(partition, offset, lengths).encode())]);
        in_flight.push_back((offset, client.try_send(12, &request)?));
        if in_flight.len() == 5 {
            let (offset, pending) = in_flight.pop_front().unwrap();
            let result = only(produced(client.try_receive(pending)?));
            assert_eq!((result.error_code, result.base_offset), (NONE, offset));
            acknowledged_end.store(offset + 1, Ordering::Relaxed);
        }
    }
    Ok(())
}

/// Kills the node under load and restarts it with another core count, round after round.
fn nothing_acknowledged_is_lost(flush_messages: &str, lengths: &[usize], batches_a_round: i64) {
    on_both_engines(|node| {
        let configs = [("segment.bytes", "1048576"), ("flush.messages", flush_messages)];
        let topic = &node.start().client().new_topic(PARTITIONS, &configs);
        let ends = [(); PARTITIONS as usize].map(|()| AtomicI64::new(0));
        let total = || ends.iter().map(|end| end.load(Ordering::Relaxed)).sum::<i64>();
        for cores in [1, 3, 4, 2] {
            let goal = total() + batches_a_round;
            thread::scope(|scope| {
                let producers = (0..).zip(&ends).map(|(partition, end)| {
                    let client = node.client();
                    scope.spawn(move || {
                        produce_until_killed(client, (topic, partition), lengths, end)
                    })
                });
                let producers: Vec<_> = producers.collect();
                let any_ended = || producers.iter().any(|producer| producer.is_finished());
                wait_until("enough is acknowledged", || total() >= goal || any_ended());
                let ended_early = any_ended();
                node.kill();
                assert!(!ended_early, "a producer failed while the node ran");
            });
            let mut client = node.set("core.count", cores).start().client();
            for (partition, end) in (0..).zip(&ends) {
                let log = client.read_all(topic, partition);
                let (kept, acknowledged) = (log.len() as i64, end.load(Ordering::Relaxed));
                assert!(kept >= acknowledged, "partition {partition}: {kept} of {acknowledged}");
                for (offset, batch) in (0..).zip(log) {
                    let expected = batch_at(partition, offset, lengths);
                    assert!(batch.body == expected.body, "partition {partition} at {offset}");
                }
                end.store(kept, Ordering::Relaxed);
            }
        }
    });
}

const SMALL: &[usize] = &[10, 100, 1000];
const LARGE: &[usize] = &[150_000, 400_000];
const MIXED: &[usize] = &[10, 10, 100, 100, 1000, 5_000, 20_000, 200_000];
const NEVER: &str = "9223372036854775807";

#[test]
fn small_batches_survive_kill_9_under_load() {
    nothing_acknowledged_is_lost(NEVER, SMALL, 4000);
}

#[test]
fn large_batches_survive_kill_9_under_load() {
    nothing_acknowledged_is_lost(NEVER, LARGE, 60);
}

#[test]
fn mixed_batches_survive_kill_9_under_load() {
    nothing_acknowledged_is_lost(NEVER, MIXED, 600);
}

#[test]
fn small_synced_batches_survive_kill_9_under_load() {
    nothing_acknowledged_is_lost("1", SMALL, 1000);
}

#[test]
fn mixed_synced_batches_survive_kill_9_under_load() {
    nothing_acknowledged_is_lost("1", MIXED, 400);
}

#[test]
fn with_flush_messages_1_the_reply_waits_for_a_sync() {
    on_one_node(|node| {
        // strace cannot see into a ring. The delay keeps a late sync from passing as a timely one.
        node.set("io.engine", "epoll").inject("fsync,fdatasync,pwritev2", "delay_enter=50ms");
        let mut client = node.start().client();
        let syncs_of_records = || {
            let syncs = |call: &&str| call.contains("sync(") || call.contains("RWF_DSYNC");
            let holds_records = |call: &&str| call.contains(".journal>") || call.contains("0.log>");
            node.traced_calls().lines().filter(syncs).filter(holds_records).count()
        };
        let unsynced = client.new_topic(1, &[]);
        client.append(&unsynced, 0, &Batch::filler(10));
        assert_eq!(syncs_of_records(), 0);

        let topic = client.new_topic(1, &[("flush.messages", "1")]);
        for len in [10, 10, 50_000, 900_000, 10] {
            let before = syncs_of_records();
            client.append(&topic, 0, &Batch::filler(len));
            assert!(syncs_of_records() > before, "{len} bytes were not synced");
        }
    });
}

#[test]
fn a_node_restarts_with_any_core_count_or_engine_and_through_kills_during_recovery() {
    on_both_engines(|node| {
        let mut client = node.start().client();
        let (topic, producer) = (client.new_topic(16, &[]), client.new_producer_id());
        let batch = |round: i32| Batch::of([round.to_string()]).sent_by(producer, 0, round);
        for (round, (cores, engine)) in (0..).zip([(1, "epoll"), (3, "auto"), (4, "epoll")]) {
            for partition in 0..16 {
                client.append(&topic, partition, &batch(round));
            }
            node.kill().set("core.count", cores).set("io.engine", engine);
            for lines in [0, 1, 1] {
                node.launch();
                wait_until("it is part of the way up", || node.log().lines().count() >= lines);
                node.kill();
            }
            client = node.start().client();
            let written: Vec<_> = (0..=round).map(|round| round.to_string()).collect();
            for partition in 0..16 {
                assert_eq!(client.append(&topic, partition, &batch(round)), i64::from(round));
                assert_eq!(values(&client.read_all(&topic, partition)), written);
            }
        }
    });
}

#[test]
fn a_torn_tail_is_cut_and_writing_goes_on_where_it_was() {
    on_both_engines(|node| {
        let topic = node.start().client().new_topic(1, &[]);
        let tears: [fn(Batch) -> Vec<u8>; 4] = [
            |next| next.encode()[..7].to_vec(),
            |next| next.encode()[..next.size() / 2].to_vec(),
            |next| next.encode_with_bad_crc().to_vec(),
            |next| vec![0; next.size()],
        ];
        for (offset, tear) in (0..).zip(tears) {
            assert_eq!(node.client().append(&topic, 0, &Batch::of([offset.to_string()])), offset);
            let count = offset as usize + 1;
            wait_until("it is in the segment", || node.stored_batches(&topic).len() == count);
            node.kill();
            let next = Batch { base_offset: offset + 1, leader_epoch: 0, ..Batch::filler(5000) };
            let segment = only(node.segment_files(&topic, "log"));
            OpenOptions::new().append(true).open(segment).unwrap().write_all(&tear(next)).unwrap();

            let mut client = node.start().client();
            // More than a batch cut short takes the replica offline for a moment.
            wait_until("it leads", || client.lookup(&topic, 0, LATEST).error_code == NONE);
            assert_eq!(client.read_all(&topic, 0).len(), count);
        }
        node.stop();
        let stored = node.stored_batches(&topic);
        assert_eq!(values(&stored), ["0", "1", "2", "3"]);
        let file_len = fs::metadata(only(node.segment_files(&topic, "log"))).unwrap().len();
        assert_eq!(file_len as usize, stored.iter().map(Batch::size).sum::<usize>());
    });
}

/// Whether a segment's two index files have entries, and each entry is true of its batches.
fn indexes_are_sound(segment: &Path) -> bool {
    let mut position = 0;
    let (mut positions, mut times) = (Vec::new(), Vec::new());
    for batch in batches_in(segment) {
        let last_offset = (batch.next_offset() - 1 - base_offset_of(segment)) as i32;
        positions.push((last_offset, position));
        times.push((batch.max_timestamp, last_offset));
        position += batch.size() as i32;
    }
    let sound = |extension, entry_len, is_true: &dyn Fn(&[u8]) -> bool| {
        let file = fs::read(segment.with_extension(extension)).unwrap_or_default();
        !file.is_empty() && file.chunks(entry_len).all(|it| it.len() == entry_len && is_true(it))
    };
    sound("index", 8, &|mut entry| positions.contains(&(entry.get_i32(), entry.get_i32())))
        && sound("timeindex", 12, &|mut entry| times.contains(&(entry.get_i64(), entry.get_i32())))
}

fn damaged_indexes_are_rebuilt(damage: fn(&Path)) {
    on_both_engines(|node| {
        let mut client = node.start().client();
        let topic = client.new_topic(1, &[("segment.bytes", "1048576")]);
        let start = now_ms() - HOUR_MS;
        for offset in 0..120 {
            client.append(&topic, 0, &Batch::dated([(start + offset, vec![0; 25_000])]));
        }
        let written = client.read_all(&topic, 0);
        node.stop();
        for extension in ["index", "timeindex"] {
            let segments = node.segment_files(&topic, "log");
            assert_eq!(segments.iter().filter(|it| indexes_are_sound(it)).count(), 3);
            segments.iter().for_each(|segment| damage(&segment.with_extension(extension)));

            let mut client = node.start().client();
            for (offset, batch) in (0..).zip(&written) {
                let reply = client.call(12, &topic.fetch_at_most(1, [(0, offset)]));
                assert!(&only(batches(&only(fetched(reply)))) == batch, "at {offset}");
                assert_eq!(client.offset(&topic, 0, start + offset), offset);
            }
            node.stop();
            assert!(segments.iter().all(|it| indexes_are_sound(it)), "after damage to {extension}");
        }
    });
}

#[test]
fn a_deleted_index_is_rebuilt() {
    damaged_indexes_are_rebuilt(|index| fs::remove_file(index).unwrap());
}

#[test]
fn a_cut_index_is_rebuilt() {
    damaged_indexes_are_rebuilt(|index| edit(index, |bytes| bytes.truncate(bytes.len() / 2 - 1)));
}

#[test]
fn an_index_with_a_flipped_bit_is_rebuilt() {
    // Byte 7 is the lowest of the first position or timestamp, so the entries stay in order.
    damaged_indexes_are_rebuilt(|index| edit(index, |bytes| bytes[7] ^= 1));
}

#[test]
fn damage_in_the_middle_of_a_synced_log_is_reported_and_nothing_is_cut() {
    on_both_engines(|node| {
        let mut client = node.start().client();
        let [damaged, sound] = [(); 2].map(|()| client.new_topic(1, &[]));
        let batch = Batch::filler(10_000);
        for topic in [&damaged, &sound].repeat(5) {
            client.append(topic, 0, &batch);
        }
        let segment = only(node.stop().segment_files(&damaged, "log"));
        edit(&segment, |bytes| bytes[2 * batch.size()..][..100].fill(0));
        fs::remove_file(segment.with_extension("index")).unwrap();
        let before = fs::read(&segment).unwrap();

        let mut client = node.start().client();
        assert_ne!(client.fetch(&damaged, 0, 2).error_code, NONE);
        assert_eq!(client.read_all(&sound, 0).len(), 5);
        assert_mentions(&node.stop().log(), &[&damaged.name]);
        assert!(fs::read(&segment).unwrap() == before);
    });
}

#[test]
fn a_deleted_topic_stays_deleted_after_a_crash_and_its_files_go() {
    on_both_engines(|node| {
        let mut client = node.start().client();
        let topic = client.new_topic(1, &[]);
        client.append(&topic, 0, &Batch::filler(500_000));
        client.append(&topic, 0, &Batch::of(["small"]));
        client.delete(&topic);

        let mut client = node.kill().start().client();
        assert_eq!(client.describe(&topic).error_code, UNKNOWN_TOPIC_OR_PARTITION);
        wait_until("its files are gone", || {
            let mut entries = fs::read_dir(node.data_dir()).unwrap().flatten();
            !entries.any(|entry| entry.file_name().to_string_lossy().contains(&topic.name))
        });
    });
}
