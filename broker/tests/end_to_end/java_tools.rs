//! Apache Kafka's own command-line tools, unmodified.

use std::path::PathBuf;

use crate::harness::*;

fn server_and(node: &Node, arguments: &str) -> String {
    format!("--bootstrap-server {} {arguments}", node.address())
}

#[test]
fn kafka_topics_creates_alters_lists_describes_and_deletes() {
    on_every_shape(|node| {
        let topics = |arguments| tool("TopicCommand", &server_and(node, arguments));
        let orders = Topic::named("orders");

        let created =
            topics("--create --topic orders --partitions 2 --config retention.ms=86400001");
        assert_mentions(&created, &["Created topic orders"]);
        topics("--alter --topic orders --partitions 3");
        assert!(topics("--list").lines().any(|line| line == "orders"));
        assert_mentions(
            &topics("--describe --topic orders"),
            &[
                "PartitionCount: 3",
                "retention.ms=86400001",
                "Partition: 2\tLeader: 7\tReplicas: 7\tIsr: 7",
            ],
        );
        topics("--delete --topic orders");
        let mut client = node.client();
        settles("it is gone", || client.describe(&orders).error_code == UNKNOWN_TOPIC_OR_PARTITION);
    });
}

#[test]
fn the_console_consumer_reads_what_the_console_producer_wrote_to_a_new_topic() {
    on_every_shape(|node| {
        let lines = "trace:1\tada\tfirst\ntrace:2\tbob\tsecond\ntrace:3\tada\tnull\n";
        let produce = "--topic console --compression-codec snappy --property parse.key=true \
                       --property parse.headers=true --property null.marker=null";
        let mut producer = java("org.apache.kafka.tools.ConsoleProducer");
        run(producer.args(server_and(node, produce).split(' ')), lines);

        let consume = "--topic console --partition 0 --offset earliest --max-messages 3 \
                       --property print.key=true --property print.headers=true";
        assert_eq!(console_consumer(&server_and(node, consume)), lines);
    });
}

#[test]
fn kafka_get_offsets_counts_what_the_producer_perf_test_wrote() {
    on_every_shape(|node| {
        let topic = node.client().new_topic(4, &[]);
        let arguments = format!(
            "--topic {} --num-records 20000 --record-size 100 --throughput -1 \
             --producer-props bootstrap.servers={} compression.type=lz4",
            topic.name,
            node.address(),
        );
        assert_mentions(&tool("ProducerPerformance", &arguments), &["20000 records sent"]);

        let ends = tool("GetOffsetShell", &server_and(node, &format!("--topic {}", topic.name)));
        let mut client = node.client();
        let counts = [0, 1, 2, 3].map(|index| values(&client.read_all(&topic, index)).len());
        assert_eq!(counts.iter().sum::<usize>(), 20_000);
        let expected =
            [0, 1, 2, 3].map(|index| format!("{}:{index}:{}\n", topic.name, counts[index]));
        assert_eq!(ends, expected.concat());
    });
}

/// The tool reports a bad index on stderr and still exits with 0.
#[track_caller]
pub fn dump_log(files: &[PathBuf], flags: &[&str]) -> String {
    let files: Vec<_> = files.iter().map(|file| file.to_str().unwrap()).collect();
    let mut command = java("kafka.tools.DumpLogSegments");
    let output = run(command.args(flags).arg("--files").arg(files.join(",")), "");
    let complaints = output.stderr.lines().filter(|line| !line.contains("JAVA_TOOL_OPTIONS"));
    assert_eq!(complaints.collect::<Vec<_>>(), [""; 0]);
    output.stdout
}

#[test]
fn kafka_dump_log_reads_and_verifies_segments_and_indexes() {
    on_own_nodes(|node| {
        let mut client = node.start().client();
        let topic = client.new_topic(1, &[("segment.bytes", "1048576")]);
        let start = now_ms() - HOUR_MS;
        for (round, codec) in (0..60).zip(Codec::ALL.into_iter().cycle()) {
            let pair = [0, 1].map(|n| (start + 2 * round + n, format!("record-{}", 2 * round + n)));
            client.append(&topic, 0, &Batch::dated(pair).compressed(codec));
            client.append(&topic, 0, &Batch::dated([(start + 2 * round, vec![b'x'; 25_000])]));
        }
        node.stop();
        let [logs, indexes, time_indexes] =
            ["log", "index", "timeindex"].map(|extension| node.segment_files(&topic, extension));
        assert_eq!((logs.len(), indexes.len(), time_indexes.len()), (2, 2, 2));
        let indexes = [indexes, time_indexes].concat();

        let dump = dump_log(&[logs, indexes.clone()].concat(), &["--print-data-log"]);
        assert_eq!(dump.matches("isvalid: true").count(), 120);
        assert!((0..120).all(|n| dump.contains(&format!("payload: record-{n}\n"))));
        assert!(!dump.contains("invalid bytes"));
        for entry in ["offset: ", "timestamp: "] {
            assert!(dump.lines().filter(|line| line.starts_with(entry)).count() >= 2, "{entry}");
        }
        dump_log(&indexes, &["--verify-index-only"]);
        let checked = dump_log(&indexes, &["--index-sanity-check"]);
        assert_eq!(checked.matches("passed sanity check").count(), 4);
    });
}
