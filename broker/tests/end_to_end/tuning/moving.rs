//! Partitions that change cores, while a node runs or across a restart.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::harness::settings::*;
use crate::harness::*;
use crate::transactions::producer::{Producer, Protocol, prepare};

fn count_in_log(node: &Node, text: &str) -> usize {
    node.log().lines().filter(|line| line.contains("moved") && line.contains(text)).count()
}

/// Appends one numbered record to each partition, several requests at a time and without sequence
/// numbers. Any error or reordering fails the test.
fn write_round(client: &mut Client, topic: &Topic, partitions: &[i32], written: &mut i64) {
    let pending: Vec<_> = (*written..*written + 8)
        .map(|number| {
            let records = Batch::of([number.to_string()]).encode();
            client.send(12, &topic.produce(partitions.iter().map(|it| (*it, records.clone()))))
        })
        .collect();
    for pending in pending {
        for result in produced(client.receive(pending)) {
            assert_eq!((result.error_code, result.base_offset), (NONE, *written));
        }
        *written += 1;
    }
}

fn assert_holds(client: &mut Client, topic: &Topic, partitions: &[i32], written: i64) {
    let expected: Vec<_> = (0..written).map(|number| number.to_string()).collect();
    for partition in partitions {
        assert!(values(&client.read_all(topic, *partition)) == expected);
    }
}

#[test]
fn busy_partitions_leave_a_busy_core_although_the_counts_are_even() {
    on_one_node(|node| {
        node.set("core.balance.interval.ms", 100).set("core.balance.gap", 0.001);
        let mut client = node.start().client();
        let (topic, on_first_core, mut written) = (client.new_topic(8, &[]), [0, 2, 4, 6], 0);

        wait_until("a partition has moved", || {
            (0..4).for_each(|_| write_round(&mut client, &topic, &on_first_core, &mut written));
            count_in_log(node, "from core-0 to core-1") > 0
        });

        write_round(&mut client, &topic, &on_first_core, &mut written);
        assert_holds(&mut node.kill().start().client(), &topic, &on_first_core, written);
    });
}

#[test]
fn partitions_follow_a_changed_reservation_under_load_and_keep_their_files() {
    on_both_engines(|node| {
        let mut client = node.set("core.balance.enable", false).start().client();
        let (topic, all, mut written) = (client.new_topic(4, &[]), [0, 1, 2, 3], 0);
        write_round(&mut client, &topic, &all, &mut written);
        let inode =
            |node: &Node| fs::metadata(only(node.segment_files(&topic, "log"))).unwrap().ino();
        let (mut admin, mut consumer, mut first_inode) = (node.client(), node.client(), None);
        let idle = admin.new_topic(1, &[]);
        let parked = consumer.send(12, &idle.fetch([(0, 0)]).with_max_wait_ms(600_000));

        // Partition 3 is on core 3 from the start.
        for (before, core, arrivals) in [(0, 3, 4), (3, 2, 5), (2, 1, 5)] {
            let keys = [before, core].map(|core| format!("core.{core}.topics"));
            let edits = [(DELETE, keys[0].as_str(), ""), (SET, &keys[1], "topic.*")];
            let edited = admin.send(1, &edit_request(ALL_BROKERS, &edits));
            wait_until("all have arrived", || {
                write_round(&mut client, &topic, &all, &mut written);
                count_in_log(node, &format!("to core-{core}")) == arrivals
            });
            assert_eq!(only(admin.receive(edited).responses).error_code, NONE);
            assert_eq!(*first_inode.get_or_insert(inode(node)), inode(node));
        }

        admin.append(&idle, 0, &Batch::of(["at last"]));
        assert_eq!(values(&batches(&only(fetched(consumer.receive(parked))))), ["at last"]);
        write_round(&mut client, &topic, &all, &mut written);
        assert_holds(&mut node.kill().start().client(), &topic, &all, written);
    });
}

#[test]
fn records_commits_and_an_open_transaction_survive_a_kill_and_other_core_counts() {
    on_one_node(|node| {
        prepare(node).set("core.count", 4).set("core.balance.enable", false).start();
        let topic = node.client().new_topic(6, &[]);
        let mut producer = Producer::named(node, "writer", Protocol::Version2, 600_000);
        (0..6).for_each(|index| _ = producer.write(&topic, index, "committed"));
        producer.commit_offset(&topic, 7);
        producer.end(true);
        producer.await_state("CompleteCommit");
        (0..6).for_each(|index| _ = producer.write(&topic, index, "open"));

        for cores in [1, 3] {
            producer = producer.twin(node.kill().set("core.count", cores).start());
            producer.await_state("Ongoing");
            assert_eq!(producer.client.group_offset(&topic, true), (NONE, 7));
            for index in 0..6 {
                assert_eq!(producer.client.read_committed(&topic, index, 0), ["committed"]);
            }
        }

        // Each core gives up the third that it was dealt, with the transaction still open.
        node.client().edit(ALL_BROKERS, &[(SET, "core.2.topics", &topic.name)]);
        wait_until("they have moved", || {
            ["core-0", "core-1"].map(|core| count_in_log(node, &format!("from {core}"))) == [2, 2]
        });
        producer.end(true);
        producer.await_state("CompleteCommit");
        for index in 0..6 {
            assert_eq!(producer.client.read_committed(&topic, index, 0), ["committed", "open"]);
        }
        let files = snapshot(&node.stop().data_dir());
        let names_a_core = |bytes: &[u8]| {
            bytes.windows(6).any(|it| it.starts_with(b"core-") && it[5].is_ascii_digit())
        };
        for (path, content) in files {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            assert!(!names_a_core(name) && !names_a_core(&content.unwrap_or_default()), "{path:?}");
        }
    });
}
