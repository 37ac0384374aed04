//! kcat, and with it librdkafka.

use std::process::Command;

use crate::harness::*;

#[track_caller]
pub fn kcat(node: &Node, topic: &Topic, arguments: &str, input: &str) -> String {
    let mut command = Command::new("kcat");
    command.args(["-b", &node.address().to_string(), "-t", &topic.name]);
    // kcat takes an empty reply as the end, and that comes only after this wait.
    command.args(["-X", "fetch.wait.max.ms=10"]);
    run(command.args(arguments.split(' ')), input).stdout
}

fn numbered_lines() -> String {
    (0..200).map(|n| format!("line {n} {}\n", "compressible ".repeat(20))).collect()
}

#[test]
fn kcat_lists_produces_consumes_and_seeks() {
    on_every_shape(|node| {
        let topic = node.client().new_topic(2, &[]);
        let broker = format!("broker {NODE_ID} at {}", node.address());
        assert_mentions(&kcat(node, &topic, "-L", ""), &[&broker, "with 2 partitions"]);

        kcat(
            node,
            &topic,
            "-P -p 1 -K : -Z -H trace=1 -X enable.idempotence=true",
            "a:1\nb:\nc:3\n",
        );
        let read =
            |from| kcat(node, &topic, &format!("-C -e -Z -f %p/%o/%k/%s/%h\\n -o {from}"), "");
        assert_eq!(read("beginning"), "1/0/a/1/trace=1\n1/1/b/NULL/trace=1\n1/2/c/3/trace=1\n");
        assert_eq!(read("-1"), "1/2/c/3/trace=1\n");
        assert_eq!(read("s@1"), read("beginning"));
    });
}

#[test]
fn librdkafka_compresses_with_every_codec() {
    on_every_shape(|node| {
        let mut client = node.client();
        for (name, codec) in Codec::NAMED {
            let topic = client.new_topic(1, &[]);
            kcat(node, &topic, &format!("-P -z {name}"), &numbered_lines());

            let stored = client.read_all(&topic, 0);
            assert_eq!(values(&stored), numbered_lines().lines().collect::<Vec<_>>());
            assert!(stored.iter().all(|batch| batch.codec().bits() == codec.bits()), "{name}");
        }
    });
}

#[test]
fn librdkafka_reads_what_the_broker_compressed() {
    on_every_shape(|node| {
        let mut client = node.client();
        for (name, _) in Codec::NAMED {
            let topic = client.new_topic(1, &[("compression.type", name)]);
            client.append(&topic, 0, &Batch::of(numbered_lines().lines()));
            assert_eq!(kcat(node, &topic, "-C -e -X check.crcs=true", ""), numbered_lines());
        }
    });
}
