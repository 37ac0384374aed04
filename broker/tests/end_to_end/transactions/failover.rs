//! Transactions whose coordinator and partitions are on different nodes, some of which die.

use kafka_protocol::messages::{EndTxnRequest, FindCoordinatorRequest, ProducerId};

use super::producer::*;
use crate::harness::*;

const TRANSACTIONS: &str = "__transaction_state";
const OFFSETS: &str = "__consumer_offsets";

fn started_cluster() -> Cluster {
    let mut cluster = Cluster::of_three();
    cluster.set("transaction.state.log.num.partitions", 1).set("offsets.topic.num.partitions", 1);
    let mut client = cluster.start().client();
    for key_type in [0, 1] {
        let find = FindCoordinatorRequest::default().with_key_type(key_type).with_key(text("any"));
        assert_eq!(patiently(|| (client.call(3, &find).error_code, ())).0, NONE);
    }
    cluster
}

fn coordinator(cluster: &Cluster, topic: &str) -> i32 {
    cluster.leader(&Topic::named(topic), 0)
}

impl Producer {
    fn at(&mut self, cluster: &Cluster, node: i32) -> &mut Self {
        self.client = cluster[node].client();
        self
    }

    fn write_everywhere(&mut self, cluster: &Cluster, topic: &Topic, value: &str, offset: i64) {
        let is_old = self.protocol == Protocol::Old;
        if is_old {
            self.at(cluster, coordinator(cluster, TRANSACTIONS));
            assert_eq!(self.add_as(3, topic, &[0, 1, 2]), [NONE; 3]);
            assert_eq!(self.add_offsets_as(4), NONE);
        }
        for index in 0..3 {
            let request = self.produce_request(topic, index, value);
            self.at(cluster, cluster.leader(topic, index));
            assert_eq!(self.produce_as(if is_old { 11 } else { 12 }, &request).0, NONE);
        }
        let request = self.offset_request(topic, offset);
        self.at(cluster, coordinator(cluster, OFFSETS));
        assert_eq!(self.commit_offset_as(if is_old { 4 } else { 5 }, &request), NONE);
    }
}

#[test]
fn transactions_across_nodes_go_on_when_their_coordinator_dies_in_the_middle() {
    let mut cluster = started_cluster();
    for protocol in PROTOCOLS {
        let topic = cluster.replicated_topic(3);
        let first = coordinator(&cluster, TRANSACTIONS);
        let mut producer = Producer::new(&cluster[first], protocol);
        producer.write_everywhere(&cluster, &topic, "aborted", 1);
        producer.at(&cluster, first).end(false);
        producer.write_everywhere(&cluster, &topic, "before", 2);

        cluster[first].kill();
        producer.write_everywhere(&cluster, &topic, "after", 3);
        producer.at(&cluster, coordinator(&cluster, TRANSACTIONS)).end(true);
        producer.await_state("CompleteCommit");

        for index in 0..3 {
            let mut leader = cluster[cluster.leader(&topic, index)].client();
            assert_eq!(leader.read_committed(&topic, index, 0), ["before", "after"]);
        }
        let mut groups = cluster[coordinator(&cluster, OFFSETS)].client();
        assert_eq!(groups.group_offset(&topic, true), (NONE, 3));
        cluster.start();
        for name in [TRANSACTIONS, OFFSETS] {
            cluster.await_in_sync(&Topic::named(name));
        }
    }
}

#[test]
fn a_commit_waits_for_a_partition_that_is_down_and_the_next_coordinator_finishes_it() {
    const CONCURRENT_TRANSACTIONS: i16 = 51;
    let mut cluster = started_cluster();
    let first = coordinator(&cluster, TRANSACTIONS);
    let (holder, mut producer) =
        (first % 3 + 1, Producer::new(&cluster[first], Protocol::Version2));
    let topic = cluster.topic_on(&[holder], &[]);
    producer.at(&cluster, holder).write(&topic, 0, "value");

    cluster[holder].stop();
    producer.at(&cluster, first).end(true);
    let next = EndTxnRequest::default()
        .with_transactional_id(producer.name.clone())
        .with_producer_id(ProducerId(producer.id))
        .with_producer_epoch(producer.epoch);
    if !against_kafka() {
        assert_eq!(producer.client.call(5, &next).error_code, CONCURRENT_TRANSACTIONS);
    }
    assert_eq!(producer.describe().transaction_state.as_str(), "PrepareCommit");

    cluster[first].kill();
    cluster.start();
    let mut leader = cluster[cluster.leader(&topic, 0)].client();
    wait_until("the marker has arrived", || leader.read_committed(&topic, 0, 0) == ["value"]);
}
