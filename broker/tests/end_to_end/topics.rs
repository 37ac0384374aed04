//! CreateTopics, CreatePartitions and DeleteTopics.

use kafka_protocol::messages::create_partitions_request::*;
use kafka_protocol::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::{BrokerId, DeleteTopicsRequest};

use crate::configs::describe_topic;
use crate::harness::*;

fn brokers(ids: &[i32]) -> Vec<BrokerId> {
    ids.iter().copied().map(BrokerId).collect()
}

fn assigned(topic: &Topic, replicas: &[(i32, &[i32])]) -> CreatableTopic {
    let assignments = replicas.iter().map(|&(index, ids)| {
        CreatableReplicaAssignment::default()
            .with_partition_index(index)
            .with_broker_ids(brokers(ids))
    });
    topic.creatable(-1, &[]).with_replication_factor(-1).with_assignments(assignments.collect())
}

fn grow(topic: &Topic, count: i32, replicas: Option<&[&[i32]]>) -> CreatePartitionsRequest {
    let assignment =
        |ids: &&[i32]| CreatePartitionsAssignment::default().with_broker_ids(brokers(ids));
    let topic = CreatePartitionsTopic::default()
        .with_name(topic.wire_name())
        .with_count(count)
        .with_assignments(replicas.map(|all| all.iter().map(assignment).collect()));
    CreatePartitionsRequest::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS)
}

fn delete_by_name(version: i16, topic: &Topic) -> DeleteTopicsRequest {
    match version {
        6.. => delete(DeleteTopicState::default().with_name(Some(topic.wire_name()))),
        _ => DeleteTopicsRequest::default()
            .with_timeout_ms(TIMEOUT_MS)
            .with_topic_names(vec![topic.wire_name()]),
    }
}

fn delete(topic: DeleteTopicState) -> DeleteTopicsRequest {
    DeleteTopicsRequest::default().with_timeout_ms(TIMEOUT_MS).with_topics(vec![topic])
}

#[test]
fn every_version_creates_a_topic_once() {
    on_every_shape(|node| {
        let mut client = node.client();
        for version in 2..=7 {
            let topic = Topic::unknown();
            let request = create_topics(vec![topic.creatable(2, &[])]);
            let created = only(client.call(version, &request).topics);
            assert_eq!((created.name, created.error_code), (topic.wire_name(), NONE));
            assert_eq!(created.num_partitions, if version >= 5 { 2 } else { -1 });
            client.await_leader(&topic, 1);
            assert_eq!(
                only(client.call(version, &request).topics).error_code,
                TOPIC_ALREADY_EXISTS
            );
        }
    });
}

#[test]
fn the_reply_holds_the_real_counts_the_id_and_every_setting_and_a_dry_run_creates_nothing() {
    on_every_shape(|node| {
        let mut client = node.client();
        let defaults = |topic: &Topic| {
            let topic = topic.creatable(-1, &[("retention.ms", "86400001")]);
            create_topics(vec![topic.with_replication_factor(-1)])
        };
        let (topic, imagined) = (Topic::unknown(), Topic::unknown());
        let created = only(client.call(7, &defaults(&topic)).topics);
        client.await_leader(&topic, 0);
        assert_eq!(client.describe(&topic).topic_id, created.topic_id);
        assert!(!created.topic_id.is_nil());

        let again = only(client.call(7, &defaults(&topic).with_validate_only(true)).topics);
        assert_eq!(again.error_code, TOPIC_ALREADY_EXISTS);
        let dry = only(client.call(7, &defaults(&imagined).with_validate_only(true)).topics);
        assert_eq!(client.describe(&imagined).error_code, UNKNOWN_TOPIC_OR_PARTITION);

        for reply in [created, dry] {
            assert_eq!(
                (reply.error_code, reply.num_partitions, reply.replication_factor),
                (NONE, 1, 1)
            );
            let configs = reply.configs.unwrap();
            let setting = |key: &str| {
                let found = only(configs.iter().filter(|config| &*config.name == key));
                (found.value.as_deref().unwrap(), found.config_source)
            };
            assert_eq!(configs.len(), 33);
            assert_eq!(setting("retention.ms"), ("86400001", 1));
            assert_eq!(setting("cleanup.policy"), ("delete", 5));
        }
    });
}

#[test]
fn a_bad_topic_is_refused_with_a_reason_in_a_dry_run_too() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = Topic::unknown();
        let named = |name: &str| Topic::named(name).creatable(1, &[]);
        let with = |key, value| topic.creatable(1, &[(key, value)]);
        let replicated = |factor| topic.creatable(1, &[]).with_replication_factor(factor);
        let mut null_value = with("retention.ms", "1");
        null_value.configs[0].value = None;
        for (creatable, expected) in [
            (named(""), INVALID_TOPIC_EXCEPTION),
            (named(".."), INVALID_TOPIC_EXCEPTION),
            (named("a/b"), INVALID_TOPIC_EXCEPTION),
            (named("ü"), INVALID_TOPIC_EXCEPTION),
            (named(&"n".repeat(250)), INVALID_TOPIC_EXCEPTION),
            (named("__cluster_metadata"), INVALID_REQUEST),
            (topic.creatable(0, &[]), INVALID_PARTITIONS),
            (topic.creatable(-2, &[]), INVALID_PARTITIONS),
            (topic.creatable(1_000_000, &[]), POLICY_VIOLATION),
            (replicated(0), INVALID_REPLICATION_FACTOR),
            (replicated(2), INVALID_REPLICATION_FACTOR),
            (with("no.such.key", "1"), INVALID_CONFIG),
            (with("retention.ms", "soon"), INVALID_CONFIG),
            (with("segment.bytes", "1000"), INVALID_CONFIG),
            (with("cleanup.policy", "shred"), INVALID_CONFIG),
            (with("compression.type", "brotli"), INVALID_CONFIG),
            (with("min.insync.replicas", "0"), INVALID_CONFIG),
            (with("remote.storage.enable", "true"), INVALID_CONFIG),
            (null_value, INVALID_CONFIG),
            (assigned(&topic, &[(0, &[NODE_ID])]).with_num_partitions(1), INVALID_REQUEST),
            (assigned(&topic, &[(0, &[99])]), INVALID_REPLICA_ASSIGNMENT),
            (assigned(&topic, &[(0, &[])]), INVALID_REPLICA_ASSIGNMENT),
            (assigned(&topic, &[(0, &[NODE_ID, NODE_ID])]), INVALID_REPLICA_ASSIGNMENT),
            (assigned(&topic, &[(1, &[NODE_ID])]), INVALID_REPLICA_ASSIGNMENT),
        ] {
            for dry_run in [true, false] {
                let request = create_topics(vec![creatable.clone()]).with_validate_only(dry_run);
                let refused = only(client.call(7, &request).topics);
                assert_eq!(refused.error_code, expected, "{creatable:?}");
                assert!(refused.error_message.is_some_and(|reason| !reason.is_empty()));
            }
        }
        assert_eq!(client.describe(&topic).error_code, UNKNOWN_TOPIC_OR_PARTITION);
    });
}

#[test]
fn each_topic_in_a_request_succeeds_or_fails_alone() {
    on_every_shape(|node| {
        let mut client = node.client();
        let [good, bad, twice] = [(); 3].map(|()| Topic::unknown());
        let reply = client.call(
            7,
            &create_topics(vec![
                twice.creatable(1, &[]),
                bad.creatable(0, &[]),
                assigned(&good, &[(0, &[NODE_ID]), (1, &[NODE_ID])]),
                twice.creatable(2, &[]),
            ]),
        );
        let code = |topic: &Topic| {
            only(reply.topics.iter().filter(|it| it.name == topic.wire_name())).error_code
        };
        assert_eq!([&good, &bad, &twice].map(code), [NONE, INVALID_PARTITIONS, INVALID_REQUEST]);
        client.await_leader(&good, 1);
    });
}

#[test]
fn names_that_differ_only_in_dots_and_underscores_collide() {
    on_every_shape(|node| {
        let mut client = node.client();
        client.create(&Topic::named("metric.name"), 1, &[]);
        let request = create_topics(vec![Topic::named("metric_name").creatable(1, &[])]);
        assert_eq!(only(client.call(7, &request).topics).error_code, INVALID_TOPIC_EXCEPTION);
    });
}

#[test]
fn a_topic_with_the_longest_name_can_be_written_and_deleted() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.create(&Topic::named(&"n".repeat(249)), 1, &[]);
        client.append(&topic, 0, &Batch::filler(500_000));
        assert_eq!(client.read_all(&topic, 0).len(), 1);
        client.delete(&topic);
        let folder = node.data_dir().join(format!("{}-0", topic.name));
        wait_until("its folder is gone", || !folder.exists());
    });
}

#[test]
fn a_new_topic_is_known_on_every_connection_as_soon_as_it_is_acknowledged() {
    on_corelane_only(|node| {
        let mut admin = node.start().client();
        for round in 0..200 {
            let topic = Topic::unknown();
            let request = create_topics(vec![topic.creatable(4, &[])]);
            let mut fresh = [(); 3].map(|()| node.client());
            assert_eq!(only(admin.call(7, &request).topics).error_code, NONE);

            let metadata =
                fresh[0].send(12, &topic.metadata().with_allow_auto_topic_creation(false));
            let configs = fresh[1].send(4, &describe_topic(&topic));
            let produce =
                fresh[2].send(12, &topic.produce([(round % 4, Batch::of(["a"]).encode())]));
            assert_eq!(only(fresh[0].receive(metadata).topics).partitions.len(), 4);
            assert_eq!(only(fresh[1].receive(configs).results).error_code, NONE);
            assert_eq!(only(produced(fresh[2].receive(produce))).error_code, NONE);
        }
    });
}

#[test]
fn every_version_adds_partitions_and_keeps_the_old_ones() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        client.append(&topic, 0, &Batch::of(["before"]));
        for version in 0..=3 {
            let newest = i32::from(version) + 1;
            let here: &[&[i32]] = &[&[NODE_ID]];
            let replicas = (version % 2 == 1).then_some(here);
            let grown = only(client.call(version, &grow(&topic, newest + 1, replicas)).results);
            assert_eq!((grown.name, grown.error_code), (topic.wire_name(), NONE));
            client.await_leader(&topic, newest);
            assert_eq!(client.append(&topic, newest, &Batch::of(["after"])), 0);
        }
        assert_eq!(values(&client.read_all(&topic, 0)), ["before"]);
    });
}

#[test]
fn a_bad_or_dry_request_for_partitions_changes_nothing() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(2, &[]);
        for (request, expected) in [
            (grow(&topic, 3, None).with_validate_only(true), NONE),
            (grow(&topic, 2, None), INVALID_PARTITIONS),
            (grow(&topic, 1, None), INVALID_PARTITIONS),
            (grow(&topic, 3, Some(&[&[99]])), INVALID_REPLICA_ASSIGNMENT),
            (grow(&topic, 4, Some(&[&[NODE_ID]])), INVALID_REPLICA_ASSIGNMENT),
            (grow(&Topic::unknown(), 3, None), UNKNOWN_TOPIC_OR_PARTITION),
        ] {
            assert_eq!(only(client.call(3, &request).results).error_code, expected, "{request:?}");
        }
        assert_eq!(client.describe(&topic).partitions.len(), 2);
    });
}

#[test]
fn every_version_deletes_a_topic_once() {
    on_every_shape(|node| {
        let mut client = node.client();
        for version in 1..=6 {
            let topic = client.new_topic(2, &[]);
            for expected in [NONE, UNKNOWN_TOPIC_OR_PARTITION] {
                let result = only(client.call(version, &delete_by_name(version, &topic)).responses);
                assert_eq!((result.name, result.error_code), (Some(topic.wire_name()), expected));
            }
            settles("it is gone", || client.describe(&topic).error_code != NONE);
        }
    });
}

#[test]
fn a_topic_is_deleted_by_its_id_or_its_name_but_not_by_both_or_neither() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        let by_id = DeleteTopicState::default().with_name(None).with_topic_id(topic.id);
        for (state, expected) in [
            (by_id.clone().with_name(Some(topic.wire_name())), INVALID_REQUEST),
            (DeleteTopicState::default().with_name(None), INVALID_REQUEST),
            (by_id.clone(), NONE),
            (by_id, UNKNOWN_TOPIC_ID),
        ] {
            assert_eq!(only(client.call(6, &delete(state)).responses).error_code, expected);
        }
    });
}

#[test]
fn deletion_can_be_switched_off() {
    on_own_nodes(|node| {
        let mut client = node.set("delete.topic.enable", false).start().client();
        let topic = client.new_topic(1, &[]);
        for (version, expected) in [(2, INVALID_REQUEST), (6, TOPIC_DELETION_DISABLED)] {
            let result = only(client.call(version, &delete_by_name(version, &topic)).responses);
            assert_eq!(result.error_code, expected);
        }
        assert_eq!(client.describe(&topic).error_code, NONE);
    });
}

#[test]
fn a_topic_created_again_is_new_and_empty_and_stays_so_after_a_crash() {
    on_own_nodes(|node| {
        let mut client = node.start().client();
        let old = client.new_topic(1, &[]);
        for batch in [Batch::filler(500_000), Batch::of(["old"])] {
            client.append(&old, 0, &batch);
        }
        client.delete(&old);
        let new = client.create(&old, 1, &[]);
        assert_ne!(new.id, old.id);
        assert_eq!(client.append(&new, 0, &Batch::of(["new"])), 0);

        let stale = only(fetched(client.call(16, &old.fetch([(0, 0)]))));
        assert_eq!(stale.error_code, UNKNOWN_TOPIC_ID);
        let mut client = node.kill().start().client();
        client.await_leader(&new, 0);
        assert_eq!(values(&client.read_all(&new, 0)), ["new"]);
    });
}
