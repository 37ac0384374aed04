//! Moving from Apache Kafka, by the steps of `docs/migration.md`.

use std::fs;
use std::path::Path;

use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::offset_commit_request::*;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::*;

use super::*;
use crate::harness::settings::*;

const MANUAL: &str = include_str!("../../../../docs/migration.md");
const GROUP_ID: &str = "billing";

fn start_kafka(dir: &Path, broker: &Port, controller: &Port) -> Standalone {
    let (broker, controller) = (broker.address(), controller.address());
    let settings = format!(
        "node.id=1
         process.roles=broker,controller
         listeners=PLAINTEXT://{broker},CONTROLLER://{controller}
         controller.listener.names=CONTROLLER
         controller.quorum.voters=1@{controller}
         log.dirs={}
         offsets.topic.replication.factor=1
         offsets.topic.num.partitions=1
         log.cleaner.dedupe.buffer.size=2097152
         group.initial.rebalance.delay.ms=0
         authorizer.class.name={AUTHORIZER}
         super.users=User:ANONYMOUS",
        dir.join("kafka-data").display(),
    );
    let file = dir.join("kafka.properties");
    fs::write(&file, settings).unwrap();
    let format = format!("format --cluster-id {CLUSTER_ID} --config {}", file.display());
    Hosted::start("kafka.tools.StorageTool", &format).output();
    let mut kafka = Standalone::java("kafka.Kafka", file.to_str().unwrap());
    await_server("Kafka serves", &mut kafka, || {
        let request = MetadataRequest::default().with_topics(Some(Vec::new()));
        let reply = Client::try_connect(broker).and_then(|mut it| it.try_call(12, &request));
        reply.is_ok_and(|reply| !reply.brokers.is_empty())
    });
    kafka
}

/// The manual's settings, with these addresses, one replica and short intervals.
fn start_mirror_maker(dir: &Path, kafka: &Port, corelane: &Node) -> Standalone {
    let documented = MANUAL.split("```properties\n").nth(1).unwrap().split("```").next().unwrap();
    let settings = format!(
        "{documented}
         kafka.bootstrap.servers={}
         corelane.bootstrap.servers={}
         tasks.max=1
         replication.factor=1
         checkpoints.topic.replication.factor=1
         heartbeats.topic.replication.factor=1
         offset-syncs.topic.replication.factor=1
         config.storage.replication.factor=1
         offset.storage.replication.factor=1
         status.storage.replication.factor=1
         offset.storage.partitions=1
         status.storage.partitions=1
         offset.flush.interval.ms=500
         emit.checkpoints.interval.seconds=1
         sync.group.offsets.interval.seconds=1
         refresh.groups.interval.seconds=2
         refresh.topics.interval.seconds=2
         sync.topic.configs.interval.seconds=2
         sync.topic.acls.interval.seconds=2
         plugin.discovery=service_load",
        kafka.address(),
        corelane.address(),
    );
    let file = dir.join("mm2.properties");
    fs::write(&file, settings).unwrap();
    let arguments = format!("{} --clusters corelane", file.display());
    Standalone::java("org.apache.kafka.connect.mirror.MirrorMaker", &arguments)
}

fn commit(client: &mut Client, topic: &Topic, offset: i64) {
    let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
    let topic = OffsetCommitRequestTopic::default().with_name(topic.wire_name());
    let request = OffsetCommitRequest::default()
        .with_group_id(GroupId(text(GROUP_ID)))
        .with_topics(vec![topic.with_partitions(vec![partition])]);
    wait_until("the offset is committed", || {
        client.call(3, &FindCoordinatorRequest::default().with_key(text(GROUP_ID)));
        only(only(client.call(9, &request).topics).partitions).error_code == NONE
    });
}

fn committed(client: &mut Client) -> Option<i64> {
    let group = OffsetFetchRequestGroup::default().with_group_id(GroupId(text(GROUP_ID)));
    let request = OffsetFetchRequest::default().with_groups(vec![group.with_topics(None)]);
    let group = only(client.call(9, &request).groups);
    Some(group.topics.first()?.partitions.first()?.committed_offset)
}

/// Timestamps, keys, values and headers: all but the offsets.
fn contents(client: &mut Client, topic: &Topic, index: i32) -> Vec<String> {
    let records = client.read_all(topic, index).into_iter().flat_map(|batch| batch.records());
    records.map(|it| format!("{:?}", (it.timestamp, it.key, it.value, it.headers))).collect()
}

#[test]
fn mirror_maker_copies_topics_their_settings_and_acls_and_group_offsets_from_kafka() {
    on_one_node(|node| {
        node.set("authorizer.class.name", AUTHORIZER).set("super.users", "User:ANONYMOUS");
        node.with_quick_groups().start();
        let ports = [Port::reserve(), Port::reserve()];
        let _kafka = start_kafka(node.dir(), &ports[0], &ports[1]);
        let (mut source, mut target) =
            (Client::try_connect(ports[0].address()).unwrap(), node.client());
        let orders = Topic::named("orders");
        source.call(7, &create_topics(vec![orders.creatable(2, &[("retention.ms", "999999999")])]));
        wait_until("Kafka leads the partitions", || {
            (0..2).all(|index| source.lookup(&orders, index, LATEST).error_code == NONE)
        });
        for n in 0..20 {
            let record = Record {
                offset: 0,
                timestamp: now_ms() - HOUR_MS,
                key: Some(format!("key {n}").into()),
                value: Some(format!("value {n}").into()),
                headers: vec![("trace".into(), Some(n.to_string().into()))],
            };
            source.append(&orders, n % 2, &Batch::of_records(&[record]));
        }
        // Offsets then differ between the clusters, so the group's must be translated.
        let deleted = DeleteRecordsTopic::default()
            .with_name(orders.wire_name())
            .with_partitions(vec![DeleteRecordsPartition::default().with_offset(3)]);
        let request = DeleteRecordsRequest::default().with_topics(vec![deleted]);
        source.call(2, &request.with_timeout_ms(TIMEOUT_MS));
        commit(&mut source, &orders, 10);
        let_alice_read(&mut source, 2, "orders");

        let mut mirror = start_mirror_maker(node.dir(), &ports[0], node);

        await_server("the records are copied", &mut mirror, || {
            [(0, 7), (1, 10)]
                .iter()
                .all(|&(index, end)| target.lookup(&orders, index, LATEST).offset >= end)
        });
        for index in 0..2 {
            assert_eq!(
                contents(&mut target, &orders, index),
                contents(&mut source, &orders, index)
            );
        }
        assert_eq!(target.value_and_source(orders.resource(), "retention.ms").0, "999999999");
        await_server("the offset is translated", &mut mirror, || committed(&mut target) == Some(7));

        source.edit(orders.resource(), &[(SET, "segment.ms", "888888888")]);
        await_server("the changed setting is copied", &mut mirror, || {
            target.value_and_source(orders.resource(), "segment.ms").0 == "888888888"
        });
        let any = DescribeAclsRequest::default()
            .with_resource_type_filter(1)
            .with_resource_name_filter(None)
            .with_pattern_type_filter(1)
            .with_principal_filter(None)
            .with_host_filter(None)
            .with_operation(1)
            .with_permission_type(1);
        let acls = only(source.call(3, &any).resources);
        await_server("the ACL is copied", &mut mirror, || {
            target.call(3, &any).resources.contains(&acls)
        });

        let on_kafka = source.call(12, &MetadataRequest::default().with_topics(None)).topics;
        let made = only(on_kafka.into_iter().filter(|topic| !topic.is_internal));
        assert_eq!(made.name, Some(orders.wire_name()), "nothing is written to Kafka");
    });
}
