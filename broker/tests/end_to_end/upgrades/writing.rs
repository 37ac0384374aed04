//! Writes a fixture. Later releases may add to it, and `opening` then asks for that where it is.

use kafka_protocol::messages::DeleteRecordsRequest;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};

use super::*;
use crate::compaction::{await_records, keyed};
use crate::coordinator::requests::{Classic, Consumer, assignment};
use crate::harness::settings::{ALL_BROKERS, BROKER, GROUP, SET};
use crate::security::acls::rights::{On, READ, WRITE, allow, deny};
use crate::security::{quotas, sasl::users};
use crate::transactions::producer::{PROTOCOLS, Producer};

#[test]
#[ignore = "it adds a file to the repository; see docs/formats.md"]
fn write_a_fixture_of_this_release() {
    let file = Path::new(FIXTURES).join(concat!(env!("CARGO_PKG_VERSION"), ".tar.gz"));
    assert!(!file.exists(), "{file:?} exists, and a released fixture never changes");
    let mut node = Node::new(Shape::ANY);
    prepare(&mut node).set(TIMEOUT_CHECK, i32::MAX).set(SNAPSHOT_BYTES, 1).start();
    let plain = write_topics(&node);
    write_rules(&node, "alice");
    write_groups(&node, &plain);
    write_ended_transactions(&node, &plain);

    // What follows is in no checkpoint, and in no snapshot of the metadata.
    node.stop().unset(SNAPSHOT_BYTES).start();
    write_rules(&node, "bob");
    write_tail(&mut node, &plain);

    forget_this_machine(&node);
    fs::create_dir_all(FIXTURES).unwrap();
    let flags = ["--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner", "-czf"];
    run(Command::new("tar").args(flags).arg(file).arg("-C").arg(node.data_dir()).arg("."), "");
}

fn write_topics(node: &Node) -> Topic {
    let mut client = node.client();
    let daily = ("segment.ms", "86400000");
    let plain =
        client.create(&Topic::named("plain"), 3, &[daily, ("index.interval.bytes", "1000")]);
    let producer_id = client.new_producer_id();
    for nth in 0..60 {
        let batch = Batch::dated(plain_values(nth)).sent_by(producer_id, 0, nth as i32 * 3);
        client.append(&plain, 0, &batch);
    }
    client.append(&plain, 1, &Batch::of(["deleted", "kept"]));
    let partition = DeleteRecordsPartition::default().with_partition_index(1).with_offset(1);
    let topic =
        DeleteRecordsTopic::default().with_name(plain.wire_name()).with_partitions(vec![partition]);
    let deletion =
        DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS);
    assert_eq!(only(only(client.call(2, &deletion).topics).partitions).error_code, NONE);

    let compressed = client.create(&Topic::named("compressed"), 1, &[]);
    for codec in Codec::ALL {
        client.append(&compressed, 0, &Batch::of([format!("{codec:?}")]).compressed(codec));
    }

    let forever = i64::MAX.to_string();
    let settings = [
        ("cleanup.policy", "compact"),
        ("max.compaction.lag.ms", "1"),
        ("delete.retention.ms", &forever),
    ];
    let compacted = client.create(&Topic::named("compacted"), 1, &settings);
    for records in ["a=1 b=1 c=1", "a=2", "b"] {
        client.append(&compacted, 0, &keyed(records));
    }
    await_records(&mut client, &compacted, "2:c=1 3:a=2 4:b");

    let deleted = client.create(&Topic::named("deleted"), 1, &[]);
    client.append(&deleted, 0, &Batch::of(["gone"]));
    client.delete(&deleted);
    plain
}

/// One of each kind of metadata record that is not about topics or nodes.
fn write_rules(node: &Node, user: &str) {
    let mut client = node.client();
    let on = On::Topic("plain".to_owned());
    client.add_acls([allow(user, READ, &on), deny(user, WRITE, &on)]);
    let credentials = [1, 2].map(|mechanism| users::upsertion(user, mechanism, 4096));
    for credential in credentials {
        assert_eq!(only(users::alter(&mut client, &[], vec![credential])).1, NONE);
    }
    assert_eq!(
        quotas::alter(&mut client, &[("user", Some(user))], "producer_byte_rate", Some(1e6)),
        NONE
    );
    client.edit((GROUP, user), &[(SET, "consumer.heartbeat.interval.ms", "6000")]);
    match user {
        "alice" => client.edit(ALL_BROKERS, &[(SET, "message.max.bytes", "2000000")]),
        _ => client.edit((BROKER, &NODE_ID.to_string()), &[(SET, "max.connections", "5000")]),
    }
}

fn write_groups(node: &Node, plain: &Topic) {
    let mut classic = group(node, "classic");
    let mut member = Classic::new(node, &classic, plain);
    member.join.session_timeout_ms = LONGEST_SESSION_MS;
    member.lead_alone(assignment(plain, &[0, 1, 2]));
    assert_eq!(classic.commit_as(&member.id(), member.generation, plain, 0, 11), NONE);

    let mut consumer = group(node, "consumer");
    let mut member = Consumer::new(node, &consumer, "member", plain);
    wait_until("it has all partitions", || member.heartbeat() == [0, 1, 2]);
    let epoch = member.request.member_epoch;
    assert_eq!(consumer.commit_as(&text("member"), epoch, plain, 0, 22), NONE);

    let mut empty = group(node, "empty");
    let mut commit = empty.commit_request(plain, 1, 33);
    let partition = &mut commit.topics[0].partitions[0];
    (partition.committed_leader_epoch, partition.committed_metadata) = (0, Some(text("note")));
    assert_eq!(empty.send_commit(9, &commit), NONE);
}

fn write_ended_transactions(node: &Node, plain: &Topic) {
    let topic = node.client().create(&Topic::named("transactional"), 1, &[]);
    for (protocol, offset) in PROTOCOLS.into_iter().zip([1, 3]) {
        let mut producer = Producer::named(node, &format!("{protocol:?}"), protocol, 60_000);
        for (value, commits) in [("committed", true), ("aborted", false)] {
            producer.write(&topic, 0, value);
            producer.commit_offset(plain, offset + i64::from(!commits));
            producer.end(commits);
        }
        producer.await_state("CompleteAbort");
    }
}

/// Ends with a kill, while a transaction is open and batches are only in a journal.
fn write_tail(node: &mut Node, plain: &Topic) {
    let mut client = node.client();
    let journalled = client.create(&Topic::named("journalled"), 1, &[]);
    let transactional = Topic::named("transactional");
    assert_eq!(group(node, "empty").commit(plain, 2, 44), NONE);
    // No timeout is long enough for a fixture, so this one has passed from the first day on.
    let mut producer = Producer::named(node, "open", PROTOCOLS[1], 1);
    producer.write(&transactional, 0, "open");
    producer.commit_offset(plain, 5);
    assert_eq!(producer.describe().transaction_state.as_str(), "Ongoing");
    client.append(&transactional, 0, &Batch::of(["behind"]));
    // The first is too large for a journal, and the second for the inside of a frame.
    for bytes in [100_000, 5000] {
        client.append(&journalled, 0, &Batch::filler(bytes));
    }
    let producer_id = client.new_producer_id();
    client.append(&journalled, 0, &Batch::of(["acknowledged"]).sent_by(producer_id, 0, 0));
    node.kill();
    assert_eq!(node.stored_batches(&journalled).len(), 1, "the kill came late; try again");
}

fn forget_this_machine(node: &Node) {
    let marker = node.data_dir().join("corelane.properties");
    let text = fs::read_to_string(&marker).unwrap();
    let boot = text.lines().find(|line| line.starts_with("boot.id=")).unwrap();
    fs::write(marker, text.replace(boot, &format!("boot.id={CLUSTER_ID}"))).unwrap();

    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    for (path, content) in snapshot(&node.data_dir()) {
        let content = String::from_utf8_lossy(&content.unwrap_or_default()).into_owned();
        for word in [host.trim(), env!("CARGO_TARGET_TMPDIR")] {
            assert!(!content.contains(word), "{path:?} mentions {word}");
        }
    }
}
