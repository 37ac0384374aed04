//! What `read_committed` consumers and `require_stable` see.

use std::{fs, time::Duration};

use super::producer::*;
use crate::harness::*;

#[test]
fn an_open_transaction_holds_back_everything_behind_it_until_it_commits() {
    with_transactions(|node| {
        for protocol in PROTOCOLS {
            let (mut client, mut producer) = (node.client(), Producer::new(node, protocol));
            let (topic, start_ms) = (client.new_topic(1, &[]), now_ms());
            client.append(&topic, 0, &Batch::dated([(start_ms - 1000, "before")]));
            producer.write(&topic, 0, "inside");
            client.append(&topic, 0, &Batch::of(["behind"]));

            let data = client.fetch(&topic, 0, 0);
            assert_eq!(
                (data.high_watermark, data.last_stable_offset, batches(&data).len()),
                (3, 1, 3)
            );
            assert_eq!(client.stable_offset(&topic, 0), 1);
            assert_eq!(client.read_committed(&topic, 0, 0), ["before"]);
            let by_time = client.call(9, &topic.list_offsets(0, start_ms).with_isolation_level(1));
            assert_eq!(only(only(by_time.topics).partitions).offset, -1);

            // The marker alone is smaller than this.
            let fetch = topic.fetch([(0, 1)]).with_min_bytes(150).with_max_wait_ms(120_000);
            let parked = client.send(12, &fetch.with_isolation_level(1));
            assert!(client.stays_silent_for(Duration::from_millis(100)));
            producer.end(true);
            assert_eq!(batches(&only(fetched(client.receive(parked)))).len(), 3);
            assert_eq!(client.read_committed(&topic, 0, 0), ["before", "inside", "behind"]);
        }
    });
}

#[test]
fn aborted_records_are_hidden_from_any_offset_also_after_restarts_and_lost_indexes() {
    with_transactions(|node| {
        let topic = node.client().new_topic(1, &[("segment.bytes", "1048576")]);
        let [mut long, mut short] = PROTOCOLS.map(|protocol| Producer::new(node, protocol));
        let mut kept = Vec::new();
        for round in 0..100 {
            long.write(&topic, 0, &"x".repeat(30_000));
            let value = format!("round {round}");
            let offset = short.write(&topic, 0, &value);
            short.end(round % 10 == 0);
            kept.extend((round % 10 == 0).then_some((offset, value)));
            if round % 60 == 59 {
                long.end(false);
            }
        }
        long.end(false);
        [long, short].iter_mut().for_each(|producer| producer.await_state("CompleteAbort"));

        let check = |node: &Node| {
            let mut client = node.client();
            client.await_leader(&topic, 0);
            assert_eq!(client.stable_offset(&topic, 0), 302);
            for from in [0, 1, 50, 131, 200, 299] {
                let wanted = kept.iter().filter(|(offset, _)| *offset >= from);
                let wanted: Vec<_> = wanted.map(|(_, value)| value.clone()).collect();
                assert_eq!(client.read_committed(&topic, 0, from), wanted, "from {from}");
            }
        };
        check(node);
        check(node.kill().start());
        check(node.stop().start());
        if !against_kafka() {
            let indexes = node.stop().segment_files(&topic, "txnindex");
            assert_eq!(indexes.len(), 3);
            fs::remove_file(&indexes[0]).unwrap();
            fs::write(&indexes[1], vec![0; fs::read(&indexes[1]).unwrap().len()]).unwrap();
            check(node.start());
        }
    });
}

#[test]
fn offsets_count_only_once_their_transaction_commits() {
    with_transactions(|node| {
        for protocol in PROTOCOLS {
            let (mut client, mut producer) = (node.client(), Producer::new(node, protocol));
            let (topic, mut committed) = (client.new_topic(1, &[]), -1);
            for (offset, commits) in [(5, false), (6, true), (7, false), (8, true)] {
                producer.commit_offset(&topic, offset);
                assert_eq!(client.group_offset(&topic, false), (NONE, committed));
                assert_eq!(client.group_offset(&topic, true), (UNSTABLE_OFFSET_COMMIT, -1));
                producer.end(commits);
                committed = if commits { offset } else { committed };
                wait_until("it is stable", || client.group_offset(&topic, true).0 == NONE);
                assert_eq!(client.group_offset(&topic, true), (NONE, committed));
            }
        }
    });
}

#[test]
fn batches_sent_without_waiting_keep_their_order_behind_the_first_one() {
    with_transactions(|node| {
        let mut producer = Producer::new(node, Protocol::Version2);
        let topic = node.client().new_topic(4, &[]);
        let (mut wire, mut pending) = (Vec::new(), Vec::new());
        for place in 0..20 {
            let request = producer.produce_request(&topic, place % 4, "value");
            pending.push((place / 4, producer.client.encode(12, &request, &mut wire)));
        }
        producer.client.write(&wire);
        for (offset, pending) in pending {
            let result = only(produced(producer.client.receive(pending)));
            assert_eq!((result.error_code, result.base_offset), (NONE, offset.into()));
        }
    });
}

#[test]
fn corelane_consume_prints_only_committed_records_unless_asked() {
    on_one_node(|node| {
        let topic = prepare(node).start().client().new_topic(1, &[]);
        let mut producer = Producer::new(node, PROTOCOLS[0]);
        for (value, commits) in [("aborted", false), ("kept", true)] {
            producer.write(&topic, 0, value);
            producer.end(commits);
        }
        producer.write(&topic, 0, "open");
        let consume = |flags: &[&str]| {
            let words = [&topic.name, "-f", "-e", "-b", &node.address().to_string()];
            run(corelane("consume").args(words).args(flags), "").stdout
        };

        assert_eq!(consume(&[]), "kept\n");
        assert_eq!(consume(&["--read-uncommitted"]), "aborted\nkept\nopen\n");
    });
}
