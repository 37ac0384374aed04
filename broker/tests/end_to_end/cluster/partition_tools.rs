//! `kafka-topics`, `kafka-leader-election` and `client.rack` on several brokers.

use std::collections::BTreeSet;

use crate::harness::*;

const MIN_TWO: &[(&str, &str)] = &[("min.insync.replicas", "2")];

#[track_caller]
fn topics(cluster: &Cluster, arguments: &str) -> String {
    tool("TopicCommand", &format!("--bootstrap-server {} {arguments}", cluster.servers()))
}

/// One field of each partition's line in `kafka-topics --describe`.
#[track_caller]
fn described(cluster: &Cluster, topic: &Topic, field: &str) -> Vec<String> {
    let printed = topics(cluster, &format!("--describe --topic {}", topic.name));
    let cells = printed.lines().skip(1).flat_map(|line| line.split('\t'));
    cells
        .filter_map(|cell| Some(cell.strip_prefix(field)?.strip_prefix(':')?.trim().into()))
        .collect()
}

#[track_caller]
fn await_described(cluster: &Cluster, topic: &Topic, field: &str, ids: &[&str]) {
    wait_until(&format!("{field} is {ids:?}"), || {
        let listed = only(described(cluster, topic, field));
        listed.split_terminator(',').collect::<BTreeSet<_>>().iter().eq(ids)
    });
}

#[track_caller]
fn elect(cluster: &Cluster, kind: &str, topic: &Topic) -> Hosted {
    let (servers, name) = (cluster.servers(), &topic.name);
    let arguments =
        format!("--bootstrap-server {servers} --election-type {kind} --topic {name} --partition 0");
    start_tool("LeaderElectionCommand", &arguments)
}

fn brokers_and_a_controller(brokers: usize) -> Cluster {
    Cluster::of(&[vec![Roles::Broker; brokers], vec![Roles::Controller]].concat())
}

#[test]
fn kafka_topics_honours_a_replica_assignment_and_refuses_a_bad_one() {
    let mut cluster = Cluster::of_three();
    cluster.start();
    let orders = Topic::named("orders");

    topics(&cluster, "--create --topic orders --replica-assignment 3:1,2:3");
    cluster.await_in_sync(&orders);
    topics(&cluster, "--alter --topic orders --partitions 3 --replica-assignment 3:1,2:3,1:2");
    wait_until("it has grown", || {
        described(&cluster, &orders, "Replicas") == ["3,1", "2,3", "1,2"]
    });
    assert_eq!([0, 1, 2].map(|index| cluster.leader(&orders, index)), [3, 2, 1]);

    for (flags, error) in [
        ("--replica-assignment 1:9", "InvalidReplicaAssignmentException"),
        ("--replication-factor 4", "InvalidReplicationFactorException"),
    ] {
        let arguments = format!("--bootstrap-server {} --create --topic bad", cluster.servers());
        let complaint = start_tool("TopicCommand", &format!("{arguments} {flags}")).complaint();
        assert_mentions(&complaint, &[error]);
    }
}

#[test]
fn kafka_topics_spreads_replicas_over_racks_and_leaders_over_brokers() {
    let mut cluster = brokers_and_a_controller(4);
    for (id, rack) in [(1, "east"), (2, "east"), (3, "west"), (4, "west")] {
        cluster[id].set("broker.rack", rack);
    }
    let spread = Topic::named("spread");

    topics(cluster.start(), "--create --topic spread --partitions 8 --replication-factor 2");

    cluster.await_in_sync(&spread);
    for replicas in described(&cluster, &spread, "Replicas") {
        assert!(replicas.contains(['1', '2']) && replicas.contains(['3', '4']), "{replicas}");
    }
    let mut leaders = described(&cluster, &spread, "Leader");
    leaders.sort();
    assert_eq!(leaders, ["1", "1", "2", "2", "3", "3", "4", "4"]);
}

#[test]
fn kafka_topics_shows_eligible_replicas_and_only_one_of_them_takes_over() {
    let mut cluster = brokers_and_a_controller(4);
    let topic = cluster.start().topic_on(&[1, 2, 3], MIN_TWO);
    cluster[3].kill();
    cluster.await_in_sync(&topic);
    cluster.append(&topic, 0, &Batch::of(["only on 1 and 2"]));
    await_described(&cluster, &topic, "Elr", &[]);

    cluster[2].kill();
    await_described(&cluster, &topic, "Elr", &["2"]);
    cluster[1].kill();
    await_described(&cluster, &topic, "Elr", &["1", "2"]);
    cluster[3].start();
    cluster[1].wipe().start();
    await_described(&cluster, &topic, "Elr", &["2"]);
    await_described(&cluster, &topic, "LastKnownElr", &["1"]);
    assert_eq!(described(&cluster, &topic, "Leader"), ["none"]);

    cluster.start().await_in_sync(&topic);
    assert_eq!(cluster.values(&topic, 0), ["only on 1 and 2"]);
    await_described(&cluster, &topic, "Elr", &[]);
    await_described(&cluster, &topic, "LastKnownElr", &[]);
}

#[test]
fn kafka_leader_election_brings_back_the_preferred_leader() {
    let mut cluster = Cluster::of_three();
    cluster.set("auto.leader.rebalance.enable", false);
    let topic = cluster.start().topic_on(&[2, 3, 1], MIN_TWO);
    cluster.append(&topic, 0, &Batch::of(["a"]));
    assert_mentions(&elect(&cluster, "preferred", &topic).output(), &["already elected"]);
    cluster[2].stop();
    cluster.await_in_sync(&topic);
    let complaint = elect(&cluster, "preferred", &topic).complaint();
    assert_mentions(&complaint, &["PreferredLeaderNotAvailableException"]);
    cluster.start().await_in_sync(&topic);
    assert_eq!(cluster.leader(&topic, 0), 3);

    assert_mentions(&elect(&cluster, "preferred", &topic).output(), &["Successfully completed"]);

    cluster.await_partitions("broker 2 leads", &topic, |it| it.leader_id == 2);
    assert_eq!(cluster.values(&topic, 0), ["a"]);
}

#[test]
fn kafka_leader_election_elects_a_stale_replica_when_told_to() {
    let mut cluster = brokers_and_a_controller(2);
    let topic = cluster.start().topic_on(&[1, 2], &[]);
    cluster.append(&topic, 0, &Batch::of(["on both"]));
    cluster[2].stop();
    cluster.await_in_sync(&topic);
    cluster.append(&topic, 0, &Batch::of(["given up"]));
    cluster[1].stop();
    cluster[2].start();
    assert_eq!(described(&cluster, &topic, "Leader"), ["none"]);

    assert_mentions(&elect(&cluster, "unclean", &topic).output(), &["Successfully completed"]);

    cluster.append(&topic, 0, &Batch::of(["in its place"]));
    cluster.start().await_in_sync(&topic);
    cluster[2].stop();
    assert_eq!(cluster.values(&topic, 0), ["on both", "in its place"]);
}

#[test]
fn a_java_consumer_reads_from_the_replica_in_its_rack() {
    const RECORD_BYTES: usize = 100_000;
    let mut cluster = Cluster::of_three();
    cluster
        .set("replica.selector.class", "org.apache.kafka.common.replica.RackAwareReplicaSelector");
    for id in 1..=3 {
        cluster[id].set("broker.rack", format!("rack{id}"));
    }
    let topic = cluster.start().topic_on(&[1, 2, 3], MIN_TWO);
    for _ in 0..5 {
        cluster.append(&topic, 0, &Batch::of([vec![b'x'; RECORD_BYTES]]));
    }

    for (rack, source) in [("rack3", "node-3"), ("rack2", "node-2"), ("elsewhere", "node-1")] {
        let (name, servers) = (&topic.name, cluster.servers());
        let arguments = format!("{name} 5 bootstrap.servers={servers} client.rack={rack}");
        let printed = Hosted::start("BytesByBroker", &arguments).output();
        let senders = printed.lines().map(|line| line.split_once(' ').unwrap());
        let senders =
            senders.filter(|(_, bytes)| bytes.parse::<f64>().unwrap() > RECORD_BYTES as f64);
        assert_eq!(only(senders).0, source, "{printed}");
    }
}
