//! `kafka-transactions`, unmodified.

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::*;

use crate::harness::*;

const TRANSACTIONAL: i16 = 1 << 4;

/// A producer of the old protocol, which can write without telling its coordinator.
struct Producer {
    name: TransactionalId,
    id: i64,
    coordinator: i32,
}

impl Producer {
    fn new(cluster: &Cluster, name: &str) -> Self {
        let find = FindCoordinatorRequest::default().with_key_type(1).with_key(text(name));
        let name = TransactionalId(text(name));
        let init = init_producer_id().with_transactional_id(Some(name.clone()));
        let (mut coordinator, mut id) = (-1, -1);
        wait_until("the coordinator hands out an id", || {
            coordinator = cluster.client().call(3, &find).node_id.0;
            if coordinator >= 0 {
                id = cluster[coordinator].client().call(4, &init).producer_id.0;
            }
            id >= 0
        });
        Self { name, id, coordinator }
    }

    fn add(&self, cluster: &Cluster, topic: &Topic) {
        let topic = AddPartitionsToTxnTopic::default()
            .with_name(topic.wire_name())
            .with_partitions(vec![0]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.name.clone())
            .with_v3_and_below_producer_id(ProducerId(self.id))
            .with_v3_and_below_topics(vec![topic]);
        let reply = cluster[self.coordinator].client().call(3, &request);
        let result = only(only(reply.results_by_topic_v3_and_below).results_by_partition);
        assert_eq!(result.partition_error_code, NONE);
    }

    /// Dated an hour ago, which is longer than any transaction may last.
    fn write(&self, cluster: &Cluster, topic: &Topic) {
        let batch = Batch::dated([(now_ms() - HOUR_MS, "pending")]).sent_by(self.id, 0, 0);
        let records = Batch { attributes: TRANSACTIONAL, ..batch }.encode();
        let request = topic.produce([(0, records)]).with_transactional_id(Some(self.name.clone()));
        let reply = cluster[cluster.leader(topic, 0)].client().call(11, &request);
        assert_eq!(only(produced(reply)).error_code, NONE);
    }
}

#[test]
fn kafka_transactions_lists_describes_finds_and_aborts() {
    let mut cluster = Cluster::of_three();
    cluster.set("transaction.partition.verification.enable", false).start();
    let [healthy, stuck] = [(); 2].map(|()| cluster.topic_on(&[2, 3, 1], &[]));
    let [careful, careless] = ["careful", "careless"].map(|name| Producer::new(&cluster, name));
    careful.add(&cluster, &healthy);
    careful.write(&cluster, &healthy);
    cluster.append(&stuck, 0, &Batch::of(["before"]));
    careless.write(&cluster, &stuck);
    cluster.append(&stuck, 0, &Batch::of(["after"]));
    let server = format!("--bootstrap-server {}", cluster.servers());
    let transactions =
        |arguments: &str| tool("TransactionsCommand", &format!("{server} {arguments}"));
    let on_stuck = format!("--topic {} --partition 0", stuck.name);

    let list = |flags: &str| {
        let printed = transactions(&format!("list {flags}"));
        columns(&printed, "TransactionalId Coordinator ProducerId TransactionState")
    };
    let ongoing = format!("careful {} {} Ongoing", careful.coordinator, careful.id);
    let empty = format!("careless {} {} Empty", careless.coordinator, careless.id);
    assert_eq!(list(""), [&*ongoing, &empty]);
    assert_eq!(list("--transactional-id-pattern .*less"), [empty]);

    let described = transactions("describe --transactional-id careful");
    let names = "ProducerId ProducerEpoch TransactionState TransactionTimeoutMs TopicPartitions";
    assert_eq!(
        columns(&described, names),
        [format!("{} 0 Ongoing 60000 {}-0", careful.id, healthy.name)]
    );
    let producers = || {
        let printed = transactions(&format!("describe-producers {on_stuck}"));
        columns(&printed, "ProducerId LastSequence CurrentTransactionStartOffset")
    };
    assert_eq!(producers(), [format!("{} 0 1", careless.id)]);
    let hanging =
        || columns(&transactions("find-hanging --broker-id 2"), "Topic ProducerId StartOffset");
    assert_eq!(hanging(), [format!("{} {} 1", stuck.name, careless.id)]);

    transactions(&format!("abort {on_stuck} --start-offset 1"));

    assert_eq!(producers(), [format!("{} 0 None", careless.id)]);
    assert_eq!(hanging(), [""; 0]);
    let committed = "--offset 0 --max-messages 2 --isolation-level read_committed";
    assert_eq!(console_consumer(&format!("{server} {on_stuck} {committed}")), "before\nafter\n");
}
