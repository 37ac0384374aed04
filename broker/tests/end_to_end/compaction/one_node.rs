//! What compaction leaves, and how clients read it.

use std::fs;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use super::*;
use crate::harness::settings::{ALL_BROKERS, SET};
use crate::java_tools::dump_log;
use crate::kcat::kcat;

#[test]
fn a_consumer_gets_through_gaps_and_to_the_end_of_a_log_whose_last_record_is_gone() {
    on_corelane_only(|node| {
        let mut client = node.set(BACKOFF, 20).start().client();
        let topic = client.new_topic(1, &[("cleanup.policy", "compact"), ("segment.ms", "1")]);
        let producer = client.new_producer_id();
        let first = keyed("a=1 b=1").sent_by(producer, 0, 0);
        for batch in [&first, &keyed("a=2"), &keyed("b=2 c=1 a=3"), &keyed("b")] {
            client.append(&topic, 0, batch);
        }
        let prompt = [(SET, "max.compaction.lag.ms", "1"), (SET, "delete.retention.ms", "0")];
        client.edit(topic.resource(), &prompt);
        await_records(&mut client, &topic, "4:c=1 5:a=3");

        for _ in 0..2 {
            assert_eq!(shown(&batches(&client.fetch(&topic, 0, 5))[..1]), "4:c=1 5:a=3");
            let after_gap = batches(&client.fetch(&topic, 0, 2));
            assert!(after_gap[0].next_offset() > 2);
            let last = batches(&client.fetch(&topic, 0, 6)).remove(0);
            assert_eq!((last.record_count, last.next_offset()), (0, 7));
            assert_eq!([EARLIEST, 0, LATEST].map(|at| client.offset(&topic, 0, at)), [0, 4, 7]);
            assert_eq!(client.append(&topic, 0, &first), 0, "a retry is still known");
            client = node.kill().start().client();
        }
        assert_eq!(kcat(node, &topic, "-C -e -f %o:%k=%s,", ""), "4:c=1,5:a=3,");
    });
}

#[test]
fn every_codec_is_compacted_into_javas_framing_which_stock_clients_and_tools_read() {
    on_one_node(|node| {
        let mut client = node.set(BACKOFF, 20).start().client();
        let (topic, mut expected) = (client.new_topic(1, &PROMPT), Vec::new());
        // Large enough to span several blocks of each codec.
        let value = "compressible".repeat(6000);
        for (number, codec) in Codec::ALL.into_iter().enumerate() {
            let records = format!("k{number}=old k{number}={value} last={number}");
            client.append(&topic, 0, &keyed(&records).compressed(codec));
            expected.push(format!("{}:k{number}={value}", 3 * number + 1));
        }
        expected.push("17:last=5".to_owned());
        let is_done = || shown(&read_with_gaps(&mut client, &topic)) == expected.join(" ");
        wait_until("only the newest values are left", is_done);

        let mut stored = read_with_gaps(&mut client, &topic);
        stored.retain(|batch| batch.record_count > 0);
        let as_java = |codec| if codec == Codec::RawSnappy { Codec::Snappy } else { codec };
        assert_eq!(stored.iter().map(Batch::codec).collect::<Vec<_>>(), Codec::ALL.map(as_java));
        assert!(kcat(node, &topic, "-C -e -f %o:%k=%s\\n", "").lines().eq(&expected));
        let printed = console_consumer(&format!(
            "--bootstrap-server {} --topic {} --partition 0 --offset earliest --max-messages 7 \
             --property print.key=true --property key.separator==",
            node.address(),
            topic.name
        ));
        assert!(printed.lines().eq(expected.iter().map(|it| it.split_once(':').unwrap().1)));

        node.stop();
        let files = ["index", "timeindex"].map(|kind| node.segment_files(&topic, kind).remove(0));
        let checked = dump_log(&files, &["--index-sanity-check"]);
        assert_eq!(checked.matches("passed sanity check").count(), 2, "{checked}");
    });
}

#[test]
fn more_keys_than_fit_in_memory_take_several_passes_and_an_error_only_delays_them() {
    const KEYS: usize = 4000;
    const UNCLEANABLE: &str = "core_uncleanable_partitions{core=\"0\"}";
    on_one_node(|node| {
        // Under 16 bytes for each key.
        node.set("log.cleaner.dedupe.buffer.size", 60_000).set("core.count", 1).set(BACKOFF, 20);
        let mut client = node.start().client();
        let topic = client.new_topic(1, &[]);
        client.append(&topic, 0, &Batch::of(["from before keys were required"]));
        for round in ["old", "new"] {
            let records: Vec<_> = (0..KEYS).map(|key| format!("{key}={round}")).collect();
            client.append(&topic, 0, &keyed(&records.join(" ")));
        }
        let segment = only(node.stop().segment_files(&topic, "log"));
        let flip_a_bit = || {
            let file = fs::OpenOptions::new().read(true).write(true).open(&segment).unwrap();
            let mut byte = [0];
            file.read_exact_at(&mut byte, 5000).unwrap();
            file.write_all_at(&[byte[0] ^ 1], 5000).unwrap();
        };
        flip_a_bit();
        client = node.start().client();

        client.edit(topic.resource(), &PROMPT.map(|(key, value)| (SET, key, value)));

        let complaint = format!("cannot compact {}-0: {}", topic.name, segment.display());
        wait_until("a pass has failed twice", || node.log().matches(&complaint).count() > 1);
        node.await_metric(UNCLEANABLE, 1);
        flip_a_bit();
        let expected = (0..KEYS).map(|key| format!("{}:{key}=new", 1 + KEYS + key));
        let count = |client: &mut Client| -> i32 {
            read_with_gaps(client, &topic).iter().map(|batch| batch.record_count).sum()
        };
        wait_until("each key is left once", || count(&mut client) == KEYS as i32);
        assert!(shown(&read_with_gaps(&mut client, &topic)).split(' ').eq(expected));
        node.await_metric(UNCLEANABLE, 0);
        let counted = |name| node.metrics().get(&format!("cleaner_{name}_total")).unwrap();
        assert!(
            counted("passes") > 1.0 && counted("failures") > 1.0 && counted("freed_bytes") > 0.0
        );
        let keyless = client.offer(&topic, 0, Batch::of(["x"]).encode());
        assert_eq!(keyless.error_code, INVALID_RECORD);
    });
}

#[test]
fn compact_and_delete_also_lets_the_newest_value_of_a_key_expire() {
    on_one_node(|node| {
        node.set(BACKOFF, 20).set("log.retention.check.interval.ms", 20);
        let mut client = node.start().client();
        let topics = ["compact", "compact,delete"].map(|policy| {
            let topic = client.new_topic(1, &[("cleanup.policy", policy), PROMPT[1]]);
            client.append(&topic, 0, &keyed("a=1 a=2"));
            await_records(&mut client, &topic, "1:a=2");
            client.edit(topic.resource(), &[(SET, "retention.ms", "1")]);
            topic
        });

        wait_until("it has expired", || client.offset(&topics[1], 0, EARLIEST) == 2);

        assert_eq!(shown(&read_with_gaps(&mut client, &topics[0])), "1:a=2");
    });
}

#[test]
fn the_minimum_lag_and_the_byte_rate_hold_compaction_back_until_they_are_lifted() {
    const RATE: &str = "log.cleaner.io.max.bytes.per.second";
    on_one_node(|node| {
        let mut client = node.set(BACKOFF, 20).set("core.count", 1).start().client();
        let eager = [("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
        let settings = [PROMPT[0], eager[0], eager[1], ("min.compaction.lag.ms", "400")];
        let (young, began) = (client.new_topic(1, &settings), Instant::now());
        let now = now_ms();
        for (records, at) in [("a=1", now - 10), ("a=2", now), ("b=1", now + 10)] {
            client.append(
                &young,
                0,
                &Batch { base_timestamp: at, max_timestamp: at, ..keyed(records) },
            );
        }
        await_records(&mut client, &young, "1:a=2 2:b=1");
        assert!(began.elapsed() > Duration::from_millis(390));

        // A pass reads its 50,000 bytes twice.
        let large = keyed(&format!("a={} a=2", "x".repeat(50_000)));
        client.edit(ALL_BROKERS, &[(SET, RATE, "2e5")]);
        let (slow, began) = (client.new_topic(1, &PROMPT), Instant::now());
        client.append(&slow, 0, &large);
        await_records(&mut client, &slow, "1:a=2");
        assert!(began.elapsed() > Duration::from_millis(450));

        client.edit(ALL_BROKERS, &[(SET, RATE, "0.001")]);
        client.append(&slow, 0, &large);
        wait_until("the segment has rolled", || node.segment_files(&slow, "log").len() > 1);
        client.edit(ALL_BROKERS, &[(SET, RATE, "1e9")]);
        await_records(&mut client, &slow, "3:a=2");
    });
}
