//! DeleteRecords, and retention by the broker's clock.

use std::fs;

use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::*;

use super::*;

const NOT_LEADER_OR_FOLLOWER: i16 = 6;

/// The error code and the low watermark.
fn delete(client: &mut Client, version: i16, topic: &Topic, index: i32, offset: i64) -> (i16, i64) {
    let partition =
        DeleteRecordsPartition::default().with_partition_index(index).with_offset(offset);
    let topic = DeleteRecordsTopic::default().with_name(topic.wire_name());
    let request = DeleteRecordsRequest::default()
        .with_topics(vec![topic.with_partitions(vec![partition])])
        .with_timeout_ms(TIMEOUT_MS);
    let answer = only(only(client.call(version, &request).topics).partitions);
    (answer.error_code, answer.low_watermark)
}

#[test]
fn deleted_records_are_out_of_range_at_once_and_after_kill_9() {
    on_one_node(|node| {
        let mut client = node.start().client();
        let topic = client.new_topic(1, &[]);
        let began = now_ms() - 1000;
        client.append(&topic, 0, &Batch::dated((0..6).map(|n| (began + n, n.to_string()))));

        for version in 0..=2 {
            let offset = i64::from(version) + 1;
            assert_eq!(delete(&mut client, version, &topic, 0, offset), (NONE, offset));
        }
        assert_eq!(delete(&mut client, 2, &topic, 0, 1), (NONE, 3));

        for _ in 0..2 {
            assert_eq!(client.offset(&topic, 0, EARLIEST), 3);
            assert_eq!(client.offset(&topic, 0, began), 3);
            assert_eq!(client.fetch(&topic, 0, 2).error_code, OFFSET_OUT_OF_RANGE);
            let rest = client.fetch(&topic, 0, 3);
            assert_eq!((rest.log_start_offset, batches(&rest).len()), (3, 1));
            client = node.kill().start().client();
        }

        assert_eq!(delete(&mut client, 2, &topic, 0, -1), (NONE, 6));
        wait_until("the segment is gone", || {
            node.segment_files(&topic, "log").iter().map(|file| base_offset_of(file)).eq([6])
        });
        assert_eq!(node.kill().start().client().append(&topic, 0, &Batch::of(["next"])), 6);
    });
}

#[test]
fn a_deletion_that_cannot_be_made_gets_kafkas_error() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        let compacted = client.new_topic(1, &[("cleanup.policy", "compact")]);
        client.append(&topic, 0, &Batch::of(["a"]));
        let internal = Topic::named("__consumer_offsets");
        wait_until("the internal topic exists", || {
            client.call(3, &FindCoordinatorRequest::default().with_key(text("a"))).error_code
                == NONE
        });

        for (topic, index, offset, code) in [
            (&topic, 0, 2, OFFSET_OUT_OF_RANGE),
            (&topic, 0, -2, OFFSET_OUT_OF_RANGE),
            (&topic, 1, 0, UNKNOWN_TOPIC_OR_PARTITION),
            (&Topic::unknown(), 0, 0, UNKNOWN_TOPIC_OR_PARTITION),
            (&compacted, 0, 0, POLICY_VIOLATION),
            (&internal, 0, 0, INVALID_TOPIC_EXCEPTION),
        ] {
            assert_eq!(delete(&mut client, 2, topic, index, offset), (code, -1), "{}", topic.name);
        }
        assert_eq!(client.offset(&topic, 0, EARLIEST), 0);
    });
}

#[test]
fn what_kafka_delete_records_deleted_stays_deleted_on_the_next_leaders() {
    let mut cluster = Cluster::of(&[Roles::Broker, Roles::Broker, Roles::Controller]);
    let topic = cluster.start().topic_on(&[1, 2], &[]);
    (0..5).for_each(|n| _ = cluster.append(&topic, 0, &Batch::of([n.to_string()])));
    assert_eq!(delete(&mut cluster[2].client(), 2, &topic, 0, 1).0, NOT_LEADER_OR_FOLLOWER);
    let (file, name) = (cluster[1].dir().join("offsets.json"), &topic.name);
    let json =
        format!(r#"{{"version":1,"partitions":[{{"topic":"{name}","partition":0,"offset":3}}]}}"#);
    fs::write(&file, json).unwrap();

    let arguments =
        format!("--bootstrap-server {} --offset-json-file {}", cluster.servers(), file.display());
    let printed = tool("DeleteRecordsCommand", &arguments);

    assert_mentions(&printed, &[&format!("partition: {name}-0\tlow_watermark: 3")]);
    for killed in [1, 2] {
        cluster[killed].kill();
        assert_eq!(cluster.values(&topic, 0), ["3", "4"]);
        cluster.start().await_in_sync(&topic);
    }
}

#[test]
fn records_dated_now_long_ago_or_far_ahead_all_expire_by_the_brokers_clock() {
    on_one_node(|node| {
        let mut client = node.start().client();
        let brief = [("retention.ms", "600"), ("segment.ms", "300")];
        let any_date = ("message.timestamp.after.max.ms", "9223372036854775807");
        let strict = client.new_topic(1, &brief);
        let lenient = client.new_topic(3, &[brief[0], brief[1], any_date]);
        let dated = |days: i64| Batch::dated([(now_ms() + days * DAY_MS, "a")]);

        assert_eq!(client.offer(&strict, 0, dated(3650).encode()).error_code, INVALID_TIMESTAMP);
        for (index, days) in [(0, 0), (1, -60), (2, 3650)] {
            client.append(&lenient, index, &dated(days));
        }

        // A segment that is written to all the time never expires whole, so it has to roll.
        wait_until("each first record has expired", || {
            let starts = [0, 1, 2].map(|index| {
                client.append(&lenient, index, &dated(0));
                client.offset(&lenient, index, EARLIEST)
            });
            !starts.contains(&0)
        });
    });
}
