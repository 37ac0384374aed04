//! Metadata, DescribeCluster and DescribeTopicPartitions.

use kafka_protocol::messages::describe_topic_partitions_request::{Cursor, TopicRequest};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::*;

use crate::harness::*;

const THIS_NODE: BrokerId = BrokerId(NODE_ID);
const OPERATIONS_NOT_REQUESTED: i32 = i32::MIN;

fn names(reply: MetadataResponse) -> Vec<String> {
    let mut names: Vec<_> =
        reply.topics.into_iter().map(|it| it.name.unwrap().to_string()).collect();
    names.sort();
    names
}

fn by_id(topic: &Topic) -> MetadataRequest {
    let topic = MetadataRequestTopic::default().with_name(None).with_topic_id(topic.id);
    MetadataRequest::default().with_topics(Some(vec![topic]))
}

#[test]
fn every_version_describes_the_broker_and_the_topic() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(3, &[]);
        for version in 0..=13 {
            let reply = client.call(version, &topic.metadata());
            let broker = only(reply.brokers);
            assert_eq!((broker.node_id, broker.rack), (THIS_NODE, None));
            assert_eq!(format!("{}:{}", broker.host, broker.port), node.address().to_string());
            assert_eq!(reply.controller_id.0, if version >= 1 { NODE_ID } else { -1 });
            assert_eq!(reply.cluster_id.map(|id| id.len()), (version >= 2).then_some(22));

            let mut described = only(reply.topics);
            assert_eq!((described.error_code, described.is_internal), (NONE, false));
            assert_eq!(described.name, Some(topic.wire_name()));
            assert_eq!(described.topic_id == topic.id, version >= 10);
            assert_eq!(described.topic_authorized_operations, OPERATIONS_NOT_REQUESTED);
            assert_eq!(described.partitions.len(), 3);
            described.partitions.sort_by_key(|partition| partition.partition_index);
            for (index, it) in (0..).zip(described.partitions) {
                assert_eq!(
                    (it.error_code, it.partition_index, it.leader_id),
                    (NONE, index, THIS_NODE)
                );
                assert_eq!(it.leader_epoch, if version >= 7 { 0 } else { -1 });
                assert_eq!((it.replica_nodes, it.isr_nodes), (vec![THIS_NODE], vec![THIS_NODE]));
                assert!(it.offline_replicas.is_empty());
            }
        }
    });
}

#[test]
fn null_means_all_topics_and_empty_means_none_and_ids_outlast_a_restart() {
    on_own_nodes(|node| {
        let mut client = node.set("auto.create.topics.enable", false).start().client();
        let topics = ["a", "b"].map(|name| client.create(&Topic::named(name), 1, &[]));
        let with_topics = |topics| MetadataRequest::default().with_topics(topics);
        let check = |mut client: Client| {
            for version in [0, 1, 12] {
                let unknown = only(client.call(version, &Topic::unknown().metadata()).topics);
                assert_eq!(unknown.error_code, UNKNOWN_TOPIC_OR_PARTITION);
                assert!(unknown.partitions.is_empty());
                let all = with_topics((version == 0).then(Vec::new));
                assert_eq!(names(client.call(version, &all)), ["a", "b"]);
            }
            for version in [1, 12] {
                assert!(client.call(version, &with_topics(Some(Vec::new()))).topics.is_empty());
            }
            for topic in &topics {
                assert_eq!(client.describe(topic).topic_id, topic.id);
            }
            client.call(12, &with_topics(None)).cluster_id.unwrap()
        };
        let cluster_id = check(client);
        assert_eq!(check(node.stop().start().client()), cluster_id);
        assert_eq!(check(node.kill().start().client()), cluster_id);
    });
}

#[test]
fn a_topic_is_found_by_its_id() {
    on_every_shape(|node| {
        let mut client = node.client();
        let (topic, unknown) = (client.new_topic(1, &[]), Topic::unknown());
        for version in 12..=13 {
            let found = only(client.call(version, &by_id(&topic)).topics);
            assert_eq!((found.error_code, found.name), (NONE, Some(topic.wire_name())));
            let missing = only(client.call(version, &by_id(&unknown)).topics);
            assert_eq!((missing.error_code, missing.topic_id), (UNKNOWN_TOPIC_ID, unknown.id));
        }
    });
}

#[test]
fn asking_for_a_missing_topic_creates_it_unless_the_request_forbids_that() {
    on_own_nodes(|node| {
        let mut client = node.set("num.partitions", 3).start().client();
        let forbidden = Topic::unknown();
        assert_eq!(client.describe(&forbidden).error_code, UNKNOWN_TOPIC_OR_PARTITION);
        for version in [0, 3, 4, 13] {
            let topic = Topic::unknown();
            client.call(version, &topic.metadata());
            wait_until("it is created", || client.describe(&topic).partitions.len() == 3);
        }
        let illegal = only(client.call(12, &Topic::named("no spaces").metadata()).topics);
        assert_eq!(illegal.error_code, INVALID_TOPIC_EXCEPTION);
        assert_eq!(client.describe(&forbidden).error_code, UNKNOWN_TOPIC_OR_PARTITION);
    });
}

#[test]
fn without_an_authorizer_every_operation_is_allowed() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        let request = topic.metadata().with_include_topic_authorized_operations(true);
        let described = only(client.call(12, &request).topics);
        assert_eq!(described.topic_authorized_operations, 0b1101_1111_1000);

        let request =
            DescribeClusterRequest::default().with_include_cluster_authorized_operations(true);
        assert_eq!(client.call(2, &request).cluster_authorized_operations, 0b1_1111_1010_0000);
    });
}

#[test]
fn every_version_of_describe_cluster_agrees_with_metadata() {
    on_every_shape(|node| {
        let mut client = node.client();
        let cluster_id = client.call(12, &MetadataRequest::default()).cluster_id.unwrap();
        for version in 0..=2 {
            let reply = client.call(version, &DescribeClusterRequest::default());
            assert_eq!((reply.error_code, reply.controller_id), (NONE, THIS_NODE));
            assert_eq!(reply.cluster_id, cluster_id);
            assert_eq!(reply.cluster_authorized_operations, OPERATIONS_NOT_REQUESTED);
            let broker = only(reply.brokers);
            assert_eq!((broker.broker_id, broker.is_fenced), (THIS_NODE, false));
            assert_eq!(format!("{}:{}", broker.host, broker.port), node.address().to_string());
        }
        for (kind, expected) in [(2, MISMATCHED_ENDPOINT_TYPE), (9, UNSUPPORTED_ENDPOINT_TYPE)] {
            let request = DescribeClusterRequest::default().with_endpoint_type(kind);
            assert_eq!(client.call(1, &request).error_code, expected);
        }
    });
}

fn describe_partitions(topics: &[&Topic]) -> DescribeTopicPartitionsRequest {
    let topics = topics.iter().map(|topic| TopicRequest::default().with_name(topic.wire_name()));
    DescribeTopicPartitionsRequest::default().with_topics(topics.collect())
}

#[test]
fn describe_topic_partitions_describes_known_topics_and_creates_none() {
    on_every_shape(|node| {
        let mut client = node.client();
        let (topic, unknown) = (client.new_topic(1, &[]), Topic::unknown());

        let described = only(client.call(0, &describe_partitions(&[&topic])).topics);
        assert_eq!((described.error_code, described.topic_id), (NONE, topic.id));
        let it = only(described.partitions);
        assert_eq!((it.error_code, it.leader_id, it.leader_epoch), (NONE, THIS_NODE, 0));
        assert_eq!((it.replica_nodes, it.isr_nodes), (vec![THIS_NODE], vec![THIS_NODE]));
        assert_eq!((it.eligible_leader_replicas, it.last_known_elr), (Some(vec![]), Some(vec![])));

        for _ in 0..2 {
            let missing = only(client.call(0, &describe_partitions(&[&unknown])).topics);
            assert_eq!(missing.error_code, UNKNOWN_TOPIC_OR_PARTITION);
        }
        let everything = client.call(0, &describe_partitions(&[])).topics;
        assert!(everything.iter().any(|it| it.topic_id == topic.id));
    });
}

#[test]
fn describe_topic_partitions_pages_through_topics_by_name() {
    on_every_shape(|node| {
        let mut client = node.client();
        let (first, second) = (client.new_topic(5, &[]), client.new_topic(2, &[]));
        let mut request = describe_partitions(&[&second, &first]).with_response_partition_limit(3);
        let mut pages = Vec::new();
        for _ in 0..3 {
            let reply = client.call(0, &request);
            let page = reply.topics.iter().flat_map(|topic| {
                topic.partitions.iter().map(|partition| (topic.topic_id, partition.partition_index))
            });
            pages.push(page.collect::<Vec<_>>());
            request.cursor = reply.next_cursor.map(|next| {
                Cursor::default()
                    .with_topic_name(next.topic_name)
                    .with_partition_index(next.partition_index)
            });
        }
        let (a, b) = (first.id, second.id);
        assert_eq!(pages, [&[(a, 0), (a, 1), (a, 2)][..], &[(a, 3), (a, 4), (b, 0)], &[(b, 1)]]);
        assert_eq!(request.cursor, None);
    });
}
