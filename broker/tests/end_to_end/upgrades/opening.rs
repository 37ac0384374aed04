//! Checks all that `writing` has stored, by nothing that depends on today's date.

use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::*;

use super::*;
use crate::compaction::{read_with_gaps, shown};
use crate::coordinator::requests::{Consumer, partitions_in};
use crate::harness::settings::*;
use crate::security::acls::rights::TOPIC_DENIED;
use crate::transactions::producer::{PROTOCOLS, Producer, patiently};

#[test]
fn every_fixture_opens_whole_and_stays_so_through_a_restart() {
    for fixture in fixtures() {
        on_one_node(|node| {
            unpack(&fixture, node);
            for _ in 0..2 {
                node.start();
                check_topics(node);
                check_producers(node);
                check_transactions(node);
                check_groups(node);
                check_rules(node);
                let log = node.stop().log();
                for word in ["ERROR", "damaged", "rebuilding", "cutting"] {
                    assert!(!log.contains(word), "{fixture:?}: {word}");
                }
            }
            run(corelane("log").arg("verify").arg(node.data_dir()), "");
            let appended =
                node.start().client().append(&Topic::named("plain"), 0, &Batch::of(["new"]));
            assert_eq!(appended, 180);
        });
    }
}

fn check_topics(node: &Node) {
    let mut client = node.client();
    let all = client.call(12, &MetadataRequest::default().with_topics(None)).topics;
    let listed = all
        .iter()
        .map(|it| format!("{}:{}", it.name.as_ref().unwrap().as_str(), it.partitions.len()));
    let mut listed: Vec<_> = listed.collect();
    listed.sort();
    assert_eq!(
        listed.join(" "),
        "__consumer_offsets:4 __transaction_state:1 compacted:1 compressed:1 journalled:1 plain:3 \
         transactional:1"
    );

    let plain = Topic::named("plain");
    let records = client.read_all(&plain, 0).into_iter().flat_map(|batch| batch.records());
    let records =
        records.map(|it| (it.timestamp, String::from_utf8(it.value.unwrap().into()).unwrap()));
    assert!(records.eq((0..60).flat_map(plain_values)));
    assert_eq!(node.segment_files(&plain, "log").len(), 3);
    for nth in [0, 17, 40, 59] {
        assert_eq!(client.offset(&plain, 0, LONG_AGO_MS + nth * HOUR_MS), nth * 3);
        assert_eq!(batches(&client.fetch(&plain, 0, nth * 3 + 1))[0].base_offset, nth * 3);
    }
    let ends =
        |client: &mut Client, index| [EARLIEST, LATEST].map(|at| client.offset(&plain, index, at));
    assert_eq!([ends(&mut client, 1), ends(&mut client, 2)], [[1, 2], [0, 0]]);
    let setting = client.value_and_source(plain.resource(), "index.interval.bytes");
    assert_eq!(setting, ("1000".to_owned(), FROM_TOPIC));

    let compressed = client.read_all(&Topic::named("compressed"), 0);
    assert!(compressed.iter().map(Batch::codec).eq(Codec::ALL));
    assert_eq!(values(&compressed), Codec::ALL.map(|codec| format!("{codec:?}")));
    assert_eq!(shown(&read_with_gaps(&mut client, &Topic::named("compacted"))), "2:c=1 3:a=2 4:b");
    let journalled = values(&client.read_all(&Topic::named("journalled"), 0));
    assert_eq!(journalled, ["x".repeat(100_000), "x".repeat(5000), "acknowledged".to_owned()]);
}

fn check_producers(node: &Node) {
    let (mut client, journalled) = (node.client(), Topic::named("journalled"));
    let last = client.read_all(&journalled, 0).pop().unwrap();
    let again = Batch::of(["acknowledged"]).sent_by(last.producer_id, 0, 0);
    assert_eq!(client.append(&journalled, 0, &again), 2, "a retry is still known");
    assert!(client.new_producer_id() > last.producer_id);

    let plain =
        TopicRequest::default().with_name(TopicName(text("plain"))).with_partition_indexes(vec![0]);
    let reply = client.call(0, &DescribeProducersRequest::default().with_topics(vec![plain]));
    assert_eq!(only(only(only(reply.topics).partitions).active_producers).last_sequence, 179);
}

fn check_transactions(node: &Node) {
    let (mut client, topic) = (node.client(), Topic::named("transactional"));
    let open = vec![TransactionalId(text("open"))];
    let request = DescribeTransactionsRequest::default().with_transactional_ids(open);
    let (code, ()) =
        patiently(|| (only(client.call(0, &request).transaction_states).error_code, ()));
    assert_eq!(code, NONE);
    // It times out by itself, unless this clock is behind the one that wrote it.
    Producer::named(node, "open", PROTOCOLS[1], 60_000);
    wait_until("the open transaction is aborted", || client.stable_offset(&topic, 0) == 11);
    assert_eq!(client.read_committed(&topic, 0, 0), ["committed", "committed", "behind"]);
    let plain = Topic::named("plain");
    wait_until("its offset is dropped", || client.group_offset(&plain, true) == (NONE, 3));
}

fn check_groups(node: &Node) {
    let stored = |index, offset, epoch, note: &str| {
        ("plain".to_owned(), index, offset, epoch, note.to_owned())
    };
    assert_eq!(group(node, "empty").offsets(), [stored(1, 33, 0, "note"), stored(2, 44, -1, "")]);

    let mut classic = group(node, "classic");
    let described = classic.describe();
    assert_eq!((&*described.group_state, &*described.protocol_data), ("Stable", "range"));
    let member = only(described.members);
    assert_eq!(partitions_in(member.member_assignment), [0, 1, 2]);
    let heartbeat = HeartbeatRequest::default().with_group_id(classic.id.clone());
    let heartbeat = heartbeat.with_member_id(member.member_id).with_generation_id(1);
    assert_eq!(classic.client.call(4, &heartbeat).error_code, NONE);
    assert_eq!(classic.offsets(), [stored(0, 11, -1, "")]);

    let mut consumer = group(node, "consumer");
    let member = only(consumer.describe_consumer().members);
    assert_eq!(only(member.assignment.topic_partitions).partitions, [0, 1, 2]);
    let mut resumed = Consumer::new(node, &consumer, "member", &Topic::named("plain"));
    resumed.request.member_epoch = member.member_epoch;
    assert_eq!(resumed.heartbeat(), [0, 1, 2]);
    assert_eq!(consumer.offsets(), [stored(0, 22, -1, "")]);
}

fn check_rules(node: &Node) {
    let (mut admin, plain) = (node.client(), Topic::named("plain"));
    for user in ["alice", "bob"] {
        for mechanism in [SCRAM_256, SCRAM_512] {
            let mut client = node.stranger();
            assert_eq!(client.scram(mechanism, user, &password_of(user)).error_code, NONE);
            assert_eq!(client.fetch(&plain, 0, 0).error_code, NONE);
            assert_eq!(client.offer(&plain, 0, Batch::filler(1).encode()).error_code, TOPIC_DENIED);
        }
        let setting = admin.value_and_source((GROUP, user), "consumer.heartbeat.interval.ms");
        assert_eq!(setting, ("6000".to_owned(), FROM_GROUP));
    }
    assert_eq!(admin.acl_count(), 4);

    let quotas = admin.call(1, &DescribeClientQuotasRequest::default()).entries.unwrap();
    let quotas = quotas.into_iter().map(|entry| {
        let (user, quota) = (only(entry.entity).entity_name.unwrap(), only(entry.values));
        format!("{} {}={}", &*user, &*quota.key, quota.value)
    });
    let mut quotas: Vec<_> = quotas.collect();
    quotas.sort();
    assert_eq!(quotas, ["alice producer_byte_rate=1000000", "bob producer_byte_rate=1000000"]);

    let id = NODE_ID.to_string();
    let mut setting = |key| admin.value_and_source((BROKER, &id), key);
    assert_eq!(setting("message.max.bytes"), ("2000000".to_owned(), FROM_ALL_BROKERS));
    assert_eq!(setting("max.connections"), ("5000".to_owned(), FROM_THIS_BROKER));
}
