use std::collections::{BTreeMap, BTreeSet};

use corelane_protocol::{BrokerId, ErrorCode, LeaderEpoch, Uuid};
use corelane_quorum::*;

use crate::{CLUSTER, creation, member, propose, registration};

/// A lone voter whose disk finishes every write at once.
pub struct Controller {
    pub node: Node,
    rng: fastrand::Rng,
}

impl Controller {
    fn starting_from(stored: Stored) -> Self {
        let node = Node::new(member(0).id, stored, 1).unwrap();
        Self { node, rng: fastrand::Rng::with_seed(1) }
    }

    fn with_racks(racks: &[Option<&str>]) -> Self {
        let mut controller = Self::starting_from(Stored::founding(CLUSTER, vec![member(0)]));
        for (id, rack) in (0..).zip(racks) {
            controller.ask(registration(id, 1, *rack));
        }
        controller
    }

    pub fn with_brokers(count: usize) -> Self {
        Self::with_racks(&vec![None; count])
    }

    pub fn ask(&mut self, request: Request) -> Reply {
        let request = unseal(&seal(&request)).unwrap();
        let (reply, receipt) = propose(&mut self.node, &request, &mut self.rng).unwrap();
        while let Some(output) = self.node.output().unwrap() {
            self.node.written(output.id);
        }
        assert_eq!(self.node.fate(receipt), Fate::Committed);
        unseal(&seal(&reply)).unwrap()
    }

    pub fn codes(&mut self, request: Request) -> Vec<ErrorCode> {
        fn each<T>(results: Vec<Result<T, Refusal>>) -> Vec<ErrorCode> {
            results.into_iter().map(|r| r.err().map_or(ErrorCode::NONE, |e| e.code)).collect()
        }
        match self.ask(request) {
            Reply::Refused(refusal) => vec![refusal.code],
            Reply::TopicsCreated(results) => each(results),
            Reply::TopicsDeleted(results) => each(results),
            Reply::Each(results) => each(results),
            Reply::Elected(results) => each(results.into_iter().map(|(_, it)| it).collect()),
            _ => vec![ErrorCode::NONE],
        }
    }

    pub fn create(&mut self, topic: NewTopic) -> ErrorCode {
        self.codes(creation(vec![topic]))[0]
    }

    fn grow(&mut self, name: &str, total: i32, assignments: Option<Vec<Vec<i32>>>) -> ErrorCode {
        let topics = vec![MorePartitions { name: name.into(), total, assignments }];
        self.codes(Request::CreatePartitions { topics, validate_only: false })[0]
    }

    /// The replicas of every partition of every topic.
    fn replicas(&self) -> Vec<Vec<i32>> {
        let partitions = self.node.image().topics().flat_map(|topic| &topic.partitions);
        partitions.map(|state| state.replicas.iter().map(|id| id.0).collect()).collect()
    }
}

fn topic(name: &str, partitions: i32, replication_factor: i16) -> NewTopic {
    NewTopic { partitions, replication_factor, ..NewTopic::with_defaults(name) }
}

pub fn assigned(assignments: &[(i32, &[i32])]) -> NewTopic {
    let each = |&(partition, ids): &(i32, &[i32])| Assignment { partition, brokers: ids.to_vec() };
    NewTopic { assignments: assignments.iter().map(each).collect(), ..topic("t", -1, -1) }
}

fn configured(name: &str, key: &str, value: Option<&str>) -> NewTopic {
    NewTopic { configs: vec![(key.into(), value.map(String::from))], ..topic(name, -1, -1) }
}

fn tally(ids: impl Iterator<Item = i32>) -> Vec<usize> {
    let mut counts = BTreeMap::new();
    ids.for_each(|id| *counts.entry(id).or_default() += 1);
    counts.into_values().collect()
}

#[test]
fn a_topic_gets_the_default_counts_and_keeps_its_settings() {
    let mut controller = Controller::with_brokers(1);

    let reply = controller.ask(creation(vec![configured("t", "retention.ms", Some("5"))]));

    let topic = controller.node.image().topic_named("t").unwrap();
    let created = CreatedTopic { id: topic.id, partitions: 2, replication_factor: 1 };
    assert_eq!(reply, Reply::TopicsCreated(vec![Ok(created)]));
    assert_eq!(topic.configs["retention.ms"], "5");
    assert_eq!(topic.partition(1).unwrap().leader, Some(BrokerId(0)));
    assert_eq!((topic.partition(2), topic.partition(-1)), (None, None));
}

#[test]
fn each_bad_topic_gets_kafkas_error_code_and_changes_nothing() {
    let mut controller = Controller::with_brokers(2);
    controller.create(topic("a.b", 1, 1));
    let before = controller.node.image().clone();
    let cases = [
        (topic("", 1, 1), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (topic("..", 1, 1), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (topic("a/b", 1, 1), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (topic(&"x".repeat(250), 1, 1), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (topic("a_b", 1, 1), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (topic("a.b", 0, 0), ErrorCode::TOPIC_ALREADY_EXISTS),
        (topic("__cluster_metadata", 1, 1), ErrorCode::INVALID_REQUEST),
        (topic("t", 0, 1), ErrorCode::INVALID_PARTITIONS),
        (topic("t", -2, 1), ErrorCode::INVALID_PARTITIONS),
        (topic("t", 0, 0), ErrorCode::INVALID_REPLICATION_FACTOR),
        (topic("t", 1, 3), ErrorCode::INVALID_REPLICATION_FACTOR),
        (topic("t", i32::MAX, 1), ErrorCode::POLICY_VIOLATION),
        (configured("t", "retention.ms", None), ErrorCode::INVALID_CONFIG),
        (configured("t", &"é".repeat(16_000), Some("1")), ErrorCode::INVALID_CONFIG),
        (NewTopic { partitions: 1, ..assigned(&[(0, &[0])]) }, ErrorCode::INVALID_REQUEST),
        (assigned(&[(1, &[0])]), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (assigned(&[(0, &[0]), (0, &[1])]), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (assigned(&[(0, &[])]), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (assigned(&[(0, &[9])]), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (assigned(&[(0, &[1, 1])]), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (assigned(&[(0, &[0]), (1, &[0, 1])]), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
    ];
    for (case, (topic, code)) in cases.into_iter().enumerate() {
        assert_eq!(controller.create(topic), code, "case {case}");
    }
    assert_eq!(controller.node.image(), &before);
}

#[test]
fn names_collide_within_one_request_but_not_with_a_deleted_topic() {
    let mut controller = Controller::with_brokers(1);

    let codes = controller.codes(creation(vec![topic("a.b", 1, 1), topic("a_b", 1, 1)]));
    controller.ask(Request::DeleteTopics(vec![TopicRef::Name("a.b".into())]));

    assert_eq!(codes, [ErrorCode::NONE, ErrorCode::INVALID_TOPIC_EXCEPTION]);
    assert_eq!(controller.create(topic("a_b", 1, 1)), ErrorCode::NONE);
}

#[test]
fn the_partition_limit_counts_the_whole_request() {
    let mut controller = Controller::with_brokers(1);

    let too_many = creation(vec![topic("a", 5000, 1), topic("b", 5001, 1)]);

    assert_eq!(controller.codes(too_many), [ErrorCode::POLICY_VIOLATION]);
    assert_eq!(controller.create(topic("a", 10_000, 1)), ErrorCode::NONE);
    assert_eq!(controller.grow("a", 20_001, None), ErrorCode::POLICY_VIOLATION);
    assert_eq!(controller.node.image().partition_count(), 10_000);
}

#[test]
fn a_dry_run_checks_everything_and_changes_nothing() {
    let mut controller = Controller::with_brokers(1);
    controller.create(topic("old", 1, 1));
    let before = controller.node.image().clone();

    let topics = vec![topic("old", 1, 1), topic("new", 1, 1)];
    let created = controller.codes(Request::CreateTopics { topics, validate_only: true });
    let topics = vec![MorePartitions { name: "old".into(), total: 2, assignments: None }];
    let grown = controller.codes(Request::CreatePartitions { topics, validate_only: true });

    assert_eq!(created, [ErrorCode::TOPIC_ALREADY_EXISTS, ErrorCode::NONE]);
    assert_eq!(grown, [ErrorCode::NONE]);
    assert_eq!(controller.node.image(), &before);
}

#[test]
fn manual_assignments_are_kept_and_partitions_can_only_be_added() {
    let mut controller = Controller::with_brokers(3);
    assert_eq!(controller.create(assigned(&[(1, &[0, 1]), (0, &[2, 0])])), ErrorCode::NONE);

    assert_eq!(controller.grow("other", 3, None), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    for total in [2, 1, -1] {
        assert_eq!(controller.grow("t", total, None), ErrorCode::INVALID_PARTITIONS);
    }
    for bad in [vec![], vec![vec![1]], vec![vec![1, 9]]] {
        assert_eq!(controller.grow("t", 3, Some(bad)), ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    }
    assert_eq!(controller.grow("t", 3, Some(vec![vec![1, 2]])), ErrorCode::NONE);
    assert_eq!(controller.grow("t", 4, None), ErrorCode::NONE);
    assert_eq!(controller.replicas(), [[2, 0], [0, 1], [1, 2], [0, 2]]);
}

#[test]
fn topics_are_deleted_by_name_or_id_unless_named_twice() {
    let mut controller = Controller::with_brokers(1);
    controller.ask(creation(["a", "b", "c"].map(NewTopic::with_defaults).into()));
    let id = |name| TopicRef::Id(controller.node.image().topic_named(name).unwrap().id);
    let name = |name: &str| TopicRef::Name(name.into());

    let topics = vec![name("a"), id("b"), name("c"), id("c"), name("d"), TopicRef::Id(CLUSTER)];

    let (done, twice) = (ErrorCode::NONE, ErrorCode::INVALID_REQUEST);
    let (no_name, no_id) = (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::UNKNOWN_TOPIC_ID);
    let codes = controller.codes(Request::DeleteTopics(topics));
    assert_eq!(codes, [done, done, twice, twice, no_name, no_id]);
    assert!(controller.node.image().topics().map(|topic| &*topic.name).eq(["c"]));
}

#[test]
fn leaders_and_replicas_spread_evenly_even_over_topics_of_one_partition() {
    let mut controller = Controller::with_brokers(5);

    for number in 0..40 {
        controller.create(topic(&format!("t{number}"), 1, 3));
    }

    let replicas = controller.replicas();
    assert_eq!(tally(replicas.iter().map(|ids| ids[0])), [8; 5]);
    assert_eq!(tally(replicas.iter().flatten().copied()), [24; 5]);
    let successors = replicas.iter().filter(|ids| ids[0] == 0).map(|ids| ids[1]);
    assert_eq!(tally(successors), [2; 4]);
}

#[test]
fn every_partition_spans_the_racks() {
    let racks = ["a", "a", "b", "b", "c", "c"].map(Some);
    let mut controller = Controller::with_racks(&racks);

    controller.create(topic("t", 60, 3));

    let replicas = controller.replicas();
    for ids in &replicas {
        assert_eq!(ids.iter().map(|&id| racks[id as usize]).collect::<BTreeSet<_>>().len(), 3);
    }
    assert_eq!(tally(replicas.iter().flatten().copied()), [30; 6]);
}

#[test]
fn a_fenced_broker_holds_replicas_but_is_neither_leader_nor_in_sync() {
    let brokers = Controller::with_brokers(2);
    let broker = |id, fenced| {
        let registered = brokers.node.image().broker(BrokerId(id)).unwrap();
        Record::Broker(Broker { fenced, ..Broker::clone(registered) })
    };
    let mut stored = Stored::founding(CLUSTER, vec![member(0)]);
    let data = seal(&vec![broker(0, true), broker(1, false)]);
    stored.entries.push(Entry { index: 2, term: 1, data });
    let mut controller = Controller::starting_from(stored);

    assert_eq!(controller.create(assigned(&[(0, &[0])])), ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    assert_eq!(controller.create(topic("t", 2, 2)), ErrorCode::NONE);

    assert_eq!(controller.replicas(), [[1, 0], [1, 0]]);
    let state = controller.node.image().topic_named("t").unwrap().partition(0).unwrap();
    assert_eq!((state.leader, &state.isr[..]), (Some(BrokerId(1)), &[BrokerId(1)][..]));
}

#[test]
fn only_a_new_incarnation_raises_the_broker_epoch_and_its_leader_epochs() {
    let mut controller = Controller::with_brokers(2);
    controller.create(topic("t", 2, 1));
    let old = controller.node.image().broker(BrokerId(0)).unwrap().epoch;

    assert_eq!(controller.ask(registration(0, 1, None)), Reply::BrokerRegistered { epoch: old });
    controller.ask(registration(0, 2, None));

    let image = controller.node.image();
    assert!(image.broker(BrokerId(0)).unwrap().epoch > old);
    let epochs = image.topic_named("t").unwrap().partitions.iter().map(|state| state.leader_epoch);
    assert!(epochs.eq([LeaderEpoch(1), LeaderEpoch(0)]));
}

#[test]
fn a_broker_of_another_cluster_is_refused() {
    let mut controller =
        Controller::starting_from(Stored::founding(Uuid([8; 16]), vec![member(0)]));

    assert_eq!(controller.codes(registration(0, 1, None)), [ErrorCode::INCONSISTENT_CLUSTER_ID]);
}

#[test]
fn producer_id_blocks_never_overlap_and_need_the_current_epoch() {
    let mut controller = Controller::with_brokers(1);
    let epoch = controller.node.image().broker(BrokerId(0)).unwrap().epoch;
    let ask = |broker_epoch| Request::AllocateProducerIds { broker: BrokerId(0), broker_epoch };

    assert_eq!(controller.ask(ask(epoch)), Reply::ProducerIds(0..1000));
    assert_eq!(controller.codes(ask(epoch - 1)), [ErrorCode::STALE_BROKER_EPOCH]);
    assert_eq!(controller.ask(ask(epoch)), Reply::ProducerIds(1000..2000));
}

#[test]
fn after_random_changes_a_snapshot_restores_the_image_and_differences_are_exact() {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut controller = Controller::with_brokers(2);
    let mut history = vec![controller.node.image().clone()];
    let mut names = BTreeSet::new();
    for _ in 0..1500 {
        let name = format!("t.{}", rng.u32(..400));
        match rng.u8(..4) {
            0 => {
                controller.ask(Request::DeleteTopics(vec![TopicRef::Name(name.clone())]));
                names.remove(&name);
            }
            1 => _ = controller.grow(&name, rng.i32(..8), None),
            _ => {
                controller.create(configured(&name, "retention.ms", Some("1")));
                names.insert(name.clone());
            }
        }
        let image = controller.node.image().clone();
        assert!(image.topics_from(&name).map(|topic| &*topic.name).eq(names.range(name.clone()..)));
        let older = &history[rng.usize(history.len().saturating_sub(40)..history.len())];
        let ids: BTreeSet<_> = image.topics().chain(older.topics()).map(|t| t.id).collect();
        let changed = ids.into_iter().filter(|&id| image.topic(id) != older.topic(id));
        assert_eq!(image.changed_topics(older), changed.collect::<Vec<_>>());
        history.push(image);
    }

    assert!(controller.node.compact());
    assert_eq!(controller.node.stored().entries, []);
    assert_eq!(&controller.node.stored().snapshot.image().unwrap(), controller.node.image());
}
