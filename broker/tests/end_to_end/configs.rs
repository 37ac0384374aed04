//! DescribeConfigs.

use kafka_protocol::messages::DescribeConfigsRequest;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResourceResult as Setting;

use crate::harness::*;

const TOPIC: i8 = 2;
const BROKER: i8 = 4;

const FROM_TOPIC: i8 = 1;
const FROM_FILE: i8 = 4;
const FROM_DEFAULT: i8 = 5;

/// Every topic setting of Kafka 4.1, each with a value that it accepts.
const TOPIC_SETTINGS: [(&str, &str); 33] = [
    ("cleanup.policy", "compact,delete"),
    ("compression.gzip.level", "3"),
    ("compression.lz4.level", "4"),
    ("compression.type", "lz4"),
    ("compression.zstd.level", "5"),
    ("delete.retention.ms", "1001"),
    ("file.delete.delay.ms", "1002"),
    ("flush.messages", "1003"),
    ("flush.ms", "1004"),
    ("follower.replication.throttled.replicas", "0:7"),
    ("index.interval.bytes", "1005"),
    ("leader.replication.throttled.replicas", "*"),
    ("local.retention.bytes", "1006"),
    ("local.retention.ms", "1007"),
    ("max.compaction.lag.ms", "2008"),
    ("max.message.bytes", "1009"),
    ("message.timestamp.after.max.ms", "1010"),
    ("message.timestamp.before.max.ms", "1011"),
    ("message.timestamp.type", "LogAppendTime"),
    ("min.cleanable.dirty.ratio", "0.25"),
    ("min.compaction.lag.ms", "1012"),
    ("min.insync.replicas", "2"),
    ("preallocate", "true"),
    ("remote.log.copy.disable", "true"),
    ("remote.log.delete.on.disable", "true"),
    ("remote.storage.enable", "false"),
    ("retention.bytes", "2013"),
    ("retention.ms", "2014"),
    ("segment.bytes", "2000000"),
    ("segment.index.bytes", "1015"),
    ("segment.jitter.ms", "16"),
    ("segment.ms", "1017"),
    ("unclean.leader.election.enable", "true"),
];

fn describe(kind: i8, name: &str) -> DescribeConfigsRequest {
    let resource = DescribeConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configuration_keys(None);
    DescribeConfigsRequest::default().with_resources(vec![resource])
}

pub fn describe_topic(topic: &Topic) -> DescribeConfigsRequest {
    describe(TOPIC, &topic.name)
}

#[track_caller]
fn settings(client: &mut Client, version: i16, request: &DescribeConfigsRequest) -> Vec<Setting> {
    let result = only(client.call(version, request).results);
    assert_eq!(result.error_code, NONE);
    result.configs
}

#[track_caller]
fn find<'a>(settings: &'a [Setting], key: &str) -> &'a Setting {
    only(settings.iter().filter(|setting| &*setting.name == key))
}

#[track_caller]
fn value_and_source<'a>(settings: &'a [Setting], key: &str) -> (&'a str, i8) {
    let setting = find(settings, key);
    (setting.value.as_deref().unwrap(), setting.config_source)
}

#[test]
fn every_version_describes_a_topics_own_and_default_settings() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[("segment.ms", "5000")]);
        for version in 1..=4 {
            let all = settings(&mut client, version, &describe_topic(&topic));
            assert_eq!(value_and_source(&all, "segment.ms"), ("5000", FROM_TOPIC));
            for (key, default) in [
                ("cleanup.policy", "delete"),
                ("compression.type", "producer"),
                ("flush.messages", "9223372036854775807"),
                ("max.message.bytes", "1048588"),
                ("retention.ms", "604800000"),
                ("segment.bytes", "1073741824"),
            ] {
                assert_eq!(value_and_source(&all, key), (default, FROM_DEFAULT), "{key}");
            }
            let types = ["preallocate", "segment.bytes", "segment.ms", "cleanup.policy"]
                .map(|key| find(&all, key).config_type);
            assert_eq!(types, if version >= 3 { [1, 3, 5, 7] } else { [0; 4] });
            assert!(
                all.iter().all(|it| !it.read_only && !it.is_sensitive && it.synonyms.is_empty())
            );
        }
    });
}

#[test]
fn every_topic_setting_is_stored_and_outlasts_a_crash() {
    on_own_nodes(|node| {
        let topic = node.start().client().new_topic(1, &TOPIC_SETTINGS);
        let all = settings(&mut node.kill().start().client(), 4, &describe_topic(&topic));
        assert_eq!(all.len(), TOPIC_SETTINGS.len());
        for (key, value) in TOPIC_SETTINGS {
            assert_eq!(value_and_source(&all, key), (value, FROM_TOPIC), "{key}");
        }
    });
}

#[test]
fn a_broker_setting_is_the_default_for_topics_and_shows_among_their_synonyms() {
    on_own_nodes(|node| {
        let mut client = node.set("message.max.bytes", 5000).start().client();
        let inheriting = client.new_topic(1, &[]);
        let overriding = client.new_topic(1, &[("max.message.bytes", "9000")]);
        let records = Batch::filler(6000).encode();
        assert_eq!(client.offer(&inheriting, 0, records.clone()).error_code, MESSAGE_TOO_LARGE);
        assert_eq!(client.offer(&overriding, 0, records).error_code, NONE);

        let all = settings(&mut client, 4, &describe_topic(&inheriting));
        assert_eq!(value_and_source(&all, "max.message.bytes"), ("5000", FROM_FILE));
        let mut request = describe_topic(&overriding)
            .with_include_synonyms(true)
            .with_include_documentation(true);
        request.resources[0].configuration_keys =
            Some(vec![text("max.message.bytes"), text("nope")]);
        let setting = only(settings(&mut client, 4, &request));
        let synonyms = setting.synonyms.iter();
        assert_eq!(
            synonyms
                .map(|it| (&*it.name, it.value.as_deref().unwrap(), it.source))
                .collect::<Vec<_>>(),
            [
                ("max.message.bytes", "9000", FROM_TOPIC),
                ("message.max.bytes", "5000", FROM_FILE),
                ("message.max.bytes", "1048588", FROM_DEFAULT),
            ]
        );
        assert!(setting.documentation.is_some_and(|doc| !doc.is_empty()));
    });
}

#[test]
fn every_version_describes_the_broker() {
    on_every_shape(|node| {
        for version in 1..=4 {
            let all = settings(&mut node.client(), version, &describe(BROKER, "7"));
            assert_eq!(value_and_source(&all, "node.id"), ("7", FROM_FILE));
            assert_eq!(value_and_source(&all, "num.partitions"), ("1", FROM_DEFAULT));
            assert_eq!(value_and_source(&all, "log.dirs").0, node.data_dir().to_str().unwrap());
            assert!(find(&all, "node.id").read_only);
        }
    });
}

#[test]
fn a_resource_that_cannot_be_described_gets_its_own_error() {
    on_every_shape(|node| {
        for (request, expected) in [
            (describe_topic(&Topic::unknown()), UNKNOWN_TOPIC_OR_PARTITION),
            (describe(TOPIC, "no spaces"), INVALID_TOPIC_EXCEPTION),
            (describe(BROKER, "8"), INVALID_REQUEST),
            (describe(BROKER, "seven"), INVALID_REQUEST),
            (describe(BROKER, ""), NONE),
        ] {
            let result = only(node.client().call(4, &request).results);
            assert_eq!(result.error_code, expected, "{request:?}");
            assert_eq!(result.resource_name, request.resources[0].resource_name);
        }
    });
}
