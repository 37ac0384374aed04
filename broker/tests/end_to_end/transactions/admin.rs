//! What `kafka-transactions` asks and does.

use bytes::Bytes;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::messages::*;

use super::producer::*;
use crate::harness::*;

fn marker(producer: &Producer, topic: &Topic, coordinator_epoch: i32) -> WritableTxnMarker {
    let topic = WritableTxnMarkerTopic::default()
        .with_name(topic.wire_name())
        .with_partition_indexes(vec![0]);
    WritableTxnMarker::default()
        .with_producer_id(ProducerId(producer.id))
        .with_producer_epoch(producer.epoch)
        .with_coordinator_epoch(coordinator_epoch)
        .with_topics(vec![topic])
}

fn write(client: &mut Client, marker: WritableTxnMarker) -> i16 {
    let reply = client.call(1, &WriteTxnMarkersRequest::default().with_markers(vec![marker]));
    only(only(only(reply.markers).topics).partitions).error_code
}

#[test]
fn version_2_is_announced_as_a_feature() {
    on_every_shape(|node| {
        let request = ApiVersionsRequest::default()
            .with_client_software_name(text("tests"))
            .with_client_software_version(text("1"));
        let reply = node.client().call(4, &request);
        let is_ours = |name: &str| name == "transaction.version";
        let supported = only(reply.supported_features.iter().filter(|it| is_ours(&it.name)));
        let finalized = only(reply.finalized_features.iter().filter(|it| is_ours(&it.name)));
        assert_eq!((supported.max_version, finalized.max_version_level), (2, 2));
        assert!(reply.finalized_features_epoch >= 0);
    });
}

#[test]
fn transactions_are_described_and_listed_by_state_producer_age_and_pattern() {
    with_transactions(|node| {
        let (mut client, before_ms) = (node.client(), now_ms());
        let topic = client.new_topic(2, &[]);
        let [mut busy, mut idle] =
            ["busy", "idle"].map(|name| Producer::named(node, name, Protocol::Version2, 50_000));
        busy.write(&topic, 1, "value");

        let state = busy.describe();
        assert_eq!(
            (state.transaction_state.as_str(), state.transaction_timeout_ms),
            ("Ongoing", 50_000)
        );
        assert_eq!((state.producer_id.0, state.producer_epoch), (busy.id, busy.epoch));
        assert!((before_ms..=now_ms()).contains(&state.transaction_start_time_ms));
        assert_eq!(only(state.topics).partitions, [1]);

        let all = ListTransactionsRequest::default;
        let mut list = |request| {
            let (code, reply) = patiently(|| {
                let reply: ListTransactionsResponse =
                    client.call::<ListTransactionsRequest>(2, &request);
                (reply.error_code, reply)
            });
            let states = reply.transaction_states.iter().map(|it| it.transactional_id.to_string());
            let mut names: Vec<_> =
                states.chain(reply.unknown_state_filters.iter().map(|it| it.to_string())).collect();
            names.sort();
            (code, names.join(" "))
        };
        assert_eq!(list(all()).1, "busy idle");
        assert_eq!(
            list(all().with_state_filters(vec![text("Ongoing"), text("Odd")])).1,
            "Odd busy"
        );
        assert_eq!(list(all().with_producer_id_filters(vec![ProducerId(idle.id)])).1, "idle");
        assert_eq!(list(all().with_duration_filter(HOUR_MS)).1, "idle", "it never started");
        assert_eq!(list(all().with_transactional_id_pattern(Some(text("b.*|id")))).1, "busy");
        assert_eq!(list(all().with_transactional_id_pattern(Some(text("(")))).0, 128);
        idle.name = TransactionalId(text("nobody"));
        assert_eq!(idle.describe().error_code, TRANSACTIONAL_ID_NOT_FOUND);
    });
}

#[test]
fn an_operator_finds_an_open_transaction_on_its_partition_and_aborts_it() {
    with_transactions(|node| {
        let (mut client, mut producer) = (node.client(), Producer::new(node, Protocol::Version2));
        let topic = client.new_topic(1, &[]);
        producer.end(false);
        client.append(&topic, 0, &Batch::of(["plain"]));
        producer.write(&topic, 0, "hanging");
        let describe = |client: &mut Client, index| {
            let asked = TopicRequest::default()
                .with_name(topic.wire_name())
                .with_partition_indexes(vec![index]);
            let reply =
                client.call(0, &DescribeProducersRequest::default().with_topics(vec![asked]));
            only(only(reply.topics).partitions)
        };
        let state = |client: &mut Client| {
            let it = only(describe(client, 0).active_producers);
            (it.producer_epoch, it.last_sequence, it.coordinator_epoch, it.current_txn_start_offset)
        };
        assert_eq!(state(&mut client), (1, 0, -1, 1));
        assert_eq!(describe(&mut client, 1).error_code, UNKNOWN_TOPIC_OR_PARTITION);

        let abort = |coordinator_epoch| marker(&producer, &topic, coordinator_epoch);
        assert_eq!(write(&mut client, abort(5).with_producer_epoch(0)), INVALID_PRODUCER_EPOCH);
        assert_eq!(write(&mut client, abort(5)), NONE);
        assert_eq!(write(&mut client, abort(4)), TRANSACTION_COORDINATOR_FENCED);
        assert_eq!(state(&mut client), (1, 0, 5, -1));
        assert_eq!(client.stable_offset(&topic, 0), 3);
        assert_eq!(client.read_committed(&topic, 0, 0), ["plain"]);
    });
}

#[test]
fn a_late_copy_of_a_coordinators_marker_does_not_end_the_next_transaction() {
    on_one_node(|node| {
        let mut client = prepare(node).start().client();
        let (topic, mut producer) =
            (client.new_topic(1, &[]), Producer::new(node, Protocol::Version2));
        producer.write(&topic, 0, "first");
        producer.end(true);
        producer.write(&topic, 0, "second");

        let mut copy = marker(&producer, &topic, 1000).with_transaction_result(true);
        copy.unknown_tagged_fields.insert(10000, Bytes::from_static(&[1]));
        assert_eq!(write(&mut client, copy), NONE);
        assert_eq!(client.stable_offset(&topic, 0), 2);
    });
}
