//! Changing a topic's settings, and what that does to its live partitions.

use kafka_protocol::messages::alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{AlterConfigsRequest, ListConfigResourcesRequest};

use super::*;
use crate::harness::settings::*;

const POLICY: &str = "cleanup.policy";

#[track_caller]
fn await_own(client: &mut Client, topic: &Topic, expected: &[&str]) {
    settles(&format!("the topic sets {expected:?}"), || {
        let own = client.settings_of(topic.resource()).into_iter();
        let own = own.filter(|setting| setting.config_source == FROM_TOPIC);
        let mut own: Vec<_> = own.map(|it| format!("{}={}", it.name, it.value.unwrap())).collect();
        own.sort();
        own == expected
    });
}

#[test]
fn every_version_sets_deletes_appends_and_subtracts_and_a_dry_run_does_not() {
    on_every_shape(|node| {
        let mut client = node.client();
        for version in 0..=1 {
            let topic = client.new_topic(1, &[("segment.ms", "5000")]);
            for (edit, expected) in [
                ((SET, "flush.ms", "7"), &["flush.ms=7", "segment.ms=5000"][..]),
                ((DELETE, "segment.ms", ""), &["flush.ms=7"]),
                ((DELETE, "flush.ms", ""), &[]),
                ((APPEND, POLICY, "compact"), &["cleanup.policy=delete,compact"]),
                ((APPEND, POLICY, "compact,delete"), &["cleanup.policy=delete,compact"]),
                ((SUBTRACT, POLICY, "delete"), &["cleanup.policy=compact"]),
            ] {
                let request = edit_request(topic.resource(), &[edit]);
                assert_eq!(only(client.call(version, &request).responses).error_code, NONE);
                await_own(&mut client, &topic, expected);
            }
            let dry = edit_request(topic.resource(), &[(DELETE, POLICY, "")]);
            let reply = client.call(version, &dry.with_validate_only(true));
            assert_eq!(only(reply.responses).error_code, NONE);
            await_own(&mut client, &topic, &["cleanup.policy=compact"]);
        }
    });
}

#[test]
fn every_version_of_the_older_request_replaces_all_settings() {
    on_every_shape(|node| {
        let mut client = node.client();
        for version in 0..=2 {
            let topic = client.new_topic(1, &[("segment.ms", "5000")]);
            let setting = AlterableConfig::default().with_name(text("flush.ms"));
            let resource = AlterConfigsResource::default()
                .with_resource_type(TOPIC)
                .with_resource_name(text(&topic.name))
                .with_configs(vec![setting.with_value(Some(text("7")))]);
            for (is_dry, expected) in [(true, "segment.ms=5000"), (false, "flush.ms=7")] {
                let request = AlterConfigsRequest::default().with_resources(vec![resource.clone()]);
                let reply = client.call(version, &request.with_validate_only(is_dry));
                assert_eq!(only(reply.responses).error_code, NONE);
                await_own(&mut client, &topic, &[expected]);
            }
        }
    });
}

#[test]
fn a_bad_edit_is_refused_with_its_reason_and_takes_the_resources_other_edits_along() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[("max.compaction.lag.ms", "10")]);
        let good = (SET, "flush.ms", "7");
        for (bad, code) in [
            ((SET, "colour", "red"), INVALID_CONFIG),
            ((SET, "segment.bytes", "many"), INVALID_CONFIG),
            ((SET, "min.compaction.lag.ms", "11"), INVALID_CONFIG),
            ((SET, "remote.storage.enable", "true"), INVALID_CONFIG),
            ((APPEND, "segment.ms", "1"), INVALID_CONFIG),
            ((APPEND, POLICY, "shred"), INVALID_CONFIG),
            ((DELETE, "flush.ms", ""), INVALID_REQUEST),
        ] {
            let (got, message) = client.try_edit(topic.resource(), &[good, bad]);
            assert_eq!(got, code, "{bad:?}");
            assert!(against_kafka() || message.contains(bad.1), "{message}");
        }
        let mut without_value = edit_request(topic.resource(), &[good]);
        without_value.resources[0].configs[0].value = None;
        assert_eq!(only(client.call(1, &without_value).responses).error_code, INVALID_REQUEST);
        await_own(&mut client, &topic, &["max.compaction.lag.ms=10"]);

        let mut request = edit_request((TOPIC, "missing"), &[good]);
        request.resources.extend(edit_request((3, "x"), &[good]).resources);
        request.resources.extend(edit_request(topic.resource(), &[good]).resources);
        let codes: Vec<_> =
            client.call(1, &request).responses.iter().map(|it| it.error_code).collect();
        assert_eq!(codes, [UNKNOWN_TOPIC_OR_PARTITION, INVALID_REQUEST, NONE]);
        await_own(&mut client, &topic, &["flush.ms=7", "max.compaction.lag.ms=10"]);
    });
}

#[test]
fn appending_cannot_grow_a_value_beyond_what_can_be_described() {
    on_one_node(|node| {
        let mut client = node.start().client();
        let (topic, key) = (client.new_topic(1, &[]), "leader.replication.throttled.replicas");
        let list =
            |broker| (0..3000).map(|n| format!("{n}:{broker}")).collect::<Vec<_>>().join(",");
        client.edit(topic.resource(), &[(APPEND, key, &list(1))]);
        let (code, _) = client.try_edit(topic.resource(), &[(APPEND, key, &list(2))]);
        assert_eq!(code, INVALID_CONFIG);
        assert_eq!(client.value_and_source(topic.resource(), key).0, list(1));
    });
}

#[test]
fn the_next_produce_on_any_connection_obeys_a_changed_setting_and_so_does_a_restart() {
    on_corelane_only(|node| {
        let mut admin = node.start().client();
        let topic = admin.new_topic(4, &[]);
        let mut set = |key, value| admin.edit(topic.resource(), &[(SET, key, value)]);
        let stored = |index, batch: Batch| {
            let mut client = node.client();
            let offset = client.append(&topic, index, &batch);
            only(batches(&client.fetch(&topic, index, offset)))
        };
        let refusal = |batch: Batch| node.client().offer(&topic, 3, batch.encode()).error_code;

        assert_eq!(stored(0, Batch::of(["a"])).codec(), Codec::Plain);
        set("compression.type", "gzip");
        assert_eq!(stored(0, Batch::of(["a"])).codec(), Codec::Gzip);
        let words = || Batch::of((0..500).map(|n| format!("record {}", n * n)));
        let mut size_at = |key, level| {
            set(key, level);
            stored(1, words()).size()
        };
        assert_ne!(size_at("compression.gzip.level", "1"), size_at("compression.gzip.level", "9"));
        size_at("compression.type", "zstd");
        assert!(size_at("compression.zstd.level", "-50") > size_at("compression.zstd.level", "9"));
        set("compression.type", "producer");

        set("message.timestamp.before.max.ms", "3600000");
        assert_eq!(refusal(Batch::dated([(now_ms() - DAY_MS, "a")])), INVALID_TIMESTAMP);
        set("message.timestamp.after.max.ms", "999999999");
        assert_eq!(refusal(Batch::dated([(now_ms() + DAY_MS, "a")])), NONE);
        set("message.timestamp.type", "LogAppendTime");
        assert_ne!(stored(2, Batch::of(["a"])).attributes & LOG_APPEND_TIME_BIT, 0);
        set("max.message.bytes", "500");
        assert_eq!(refusal(Batch::filler(600)), MESSAGE_TOO_LARGE);
        set(POLICY, "compact");
        assert_eq!(refusal(Batch::of(["no key"])), INVALID_RECORD);

        let mut client = node.kill().start().client();
        let too_large = client.offer(&topic, 0, Batch::filler(600).encode());
        assert_eq!(too_large.error_code, MESSAGE_TOO_LARGE);
    });
}

#[test]
fn a_live_partition_rolls_and_expires_by_its_changed_settings() {
    on_one_node(|node| {
        let mut client = node.start().client();
        let topic = client.new_topic(1, &[]);
        for _ in 0..2 {
            client.append(&topic, 0, &Batch::filler(600_000));
        }
        client.edit(topic.resource(), &[(SET, "segment.bytes", "1048576")]);
        client.append(&topic, 0, &Batch::filler(600_000));
        assert_eq!(node.segment_files(&topic, "log").len(), 2);

        client.edit(topic.resource(), &[(SET, "retention.bytes", "1")]);
        wait_until("the first segment is gone", || client.offset(&topic, 0, EARLIEST) == 2);
        client.edit(topic.resource(), &[(SET, "retention.ms", "1")]);
        wait_until("all is gone", || client.offset(&topic, 0, EARLIEST) == 3);
    });
}

#[test]
fn a_live_partition_syncs_by_its_changed_settings() {
    ["flush.messages", "flush.ms"].into_iter().for_each(syncs_once_set_to_1);
}

fn syncs_once_set_to_1(key: &str) {
    on_one_node(|node| {
        node.set("io.engine", "epoll").set("log.flush.offset.checkpoint.interval.ms", HOUR_MS);
        let mut client = node.inject("fsync,fdatasync,pwritev2", "delay_exit=1").start().client();
        let syncs_of_records = || {
            let syncs = |call: &&str| call.contains("sync(") || call.contains("RWF_DSYNC");
            let holds_records = |call: &&str| call.contains(".journal>") || call.contains("0.log>");
            node.traced_calls().lines().filter(syncs).filter(holds_records).count()
        };
        let topic = client.new_topic(1, &[]);
        client.append(&topic, 0, &Batch::filler(10));
        assert_eq!(syncs_of_records(), 0);

        client.edit(topic.resource(), &[(SET, key, "1")]);
        client.append(&topic, 0, &Batch::filler(10));

        wait_until("the records are synced", || syncs_of_records() > 0);
    });
}

#[test]
fn a_changed_minimum_stops_and_resumes_writes_to_a_partition_that_lacks_a_replica() {
    let mut cluster = brokers_and_a_controller(2);
    let topic = cluster.start().topic_on(&[1, 2], &[("min.insync.replicas", "2")]);
    cluster[2].stop();
    cluster.await_in_sync(&topic);
    let mut client = cluster[1].client();
    for (resource, edit, code) in [
        (topic.resource(), (SET, "min.insync.replicas", "2"), NOT_ENOUGH_REPLICAS),
        (topic.resource(), (DELETE, "min.insync.replicas", ""), NONE),
        (ALL_BROKERS, (SET, "min.insync.replicas", "2"), NOT_ENOUGH_REPLICAS),
        (topic.resource(), (SET, "min.insync.replicas", "1"), NONE),
    ] {
        client.edit(resource, &[edit]);
        settles(&format!("a write gets {code} after {edit:?}"), || {
            client.offer(&topic, 0, Batch::of(["a"]).encode()).error_code == code
        });
    }
}

#[test]
fn allowing_unclean_elections_gives_a_leader_to_partitions_that_wait_for_one() {
    const ALLOW: (i8, &str, &str) = (SET, "unclean.leader.election.enable", "true");
    if against_kafka() {
        return;
    }
    let mut cluster = brokers_and_a_controller(2);
    cluster.start();
    let topics = [(); 2].map(|()| cluster.topic_on(&[1, 2], &[]));
    let strict = cluster.topic_on(&[1, 2], &[(ALLOW.1, "false")]);
    cluster[2].stop();
    topics.iter().chain([&strict]).for_each(|topic| cluster.await_in_sync(topic));
    cluster[1].stop();
    let mut client = cluster[2].start().client();
    let leaders = |client: &mut Client| {
        [&topics[0], &topics[1], &strict].map(|it| only(client.describe(it).partitions).leader_id.0)
    };
    wait_until("no partition has a leader", || leaders(&mut client) == [-1, -1, -1]);

    client.edit(topics[0].resource(), &[ALLOW]);
    assert_eq!(leaders(&mut client), [2, -1, -1]);
    client.edit(ALL_BROKERS, &[ALLOW]);
    assert_eq!(leaders(&mut client), [2, 2, -1]);
}

#[test]
fn the_resources_that_have_settings_are_listed_by_type() {
    on_one_node(|node| {
        let mut client = node.start().client();
        client.create(&Topic::named("orders"), 1, &[]);
        client.edit((GROUP, "billing"), &[(SET, "consumer.session.timeout.ms", "50000")]);
        let mut list = |version, types: &[i8]| {
            let request = ListConfigResourcesRequest::default().with_resource_types(types.into());
            let reply = client.call(version, &request);
            let found = reply.config_resources.iter();
            let found = found.map(|it| format!("{} {}", it.resource_type, it.resource_name));
            (reply.error_code, found.collect::<Vec<_>>().join(", "))
        };
        assert_eq!(list(1, &[]), (NONE, "32 billing, 8 7, 4 7, 2 orders".into()));
        assert_eq!(list(1, &[TOPIC, TOPIC]), (NONE, "2 orders".into()));
        assert_eq!(list(1, &[TOPIC, 3]), (UNSUPPORTED_VERSION, "".into()));
        assert_eq!(list(0, &[]), (NONE, "".into()));
    });
}
