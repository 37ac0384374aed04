//! Incremental fetch sessions.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use kafka_protocol::messages::fetch_request::ForgottenTopic;
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use crate::harness::*;

struct Session {
    client: Client,
    version: i16,
    id: i32,
    epoch: i32,
}

impl Session {
    /// Opens a session on the first `partitions` of an empty topic.
    fn open(node: &Node, version: i16, topic: &Topic, partitions: i32) -> Self {
        let mut client = node.client();
        let request = topic.fetch((0..partitions).map(|index| (index, 0)));
        let reply = client.call(version, &request.with_session_epoch(0));
        let id = reply.session_id;
        assert_ne!(id, 0);
        assert_eq!(fetched(reply).len(), partitions as usize);
        Self { client, version, id, epoch: 0 }
    }

    fn next(&mut self, request: FetchRequest) -> FetchRequest {
        self.epoch += 1;
        request.with_session_id(self.id).with_session_epoch(self.epoch)
    }

    fn call(&mut self, request: FetchRequest) -> FetchResponse {
        let request = self.next(request);
        self.client.call(self.version, &request)
    }

    /// The partitions in the next reply, as "index:values".
    #[track_caller]
    fn news(&mut self, request: FetchRequest) -> Vec<String> {
        let reply = self.call(request);
        assert_eq!(reply.session_id, self.id);
        summary(reply)
    }
}

fn summary(reply: FetchResponse) -> Vec<String> {
    let partitions = fetched(reply).into_iter();
    partitions
        .map(|it| format!("{}:{}", it.partition_index, values(&batches(&it)).concat()))
        .collect()
}

#[test]
fn an_incremental_fetch_returns_only_what_changed_in_every_version() {
    on_every_shape(|node| {
        let mut producer = node.client();
        for version in 7..=18 {
            let topic = producer.new_topic(4, &[]);
            let mut session = Session::open(node, version, &topic, 3);
            assert_eq!(session.news(topic.fetch([])), [""; 0]);

            producer.append(&topic, 1, &Batch::of(["a"]));
            assert_eq!(session.news(topic.fetch([])), ["1:a"]);
            assert_eq!(session.news(topic.fetch([])), ["1:a"], "the offset has not moved");
            assert_eq!(session.news(topic.fetch([(1, 1)])), [""; 0]);
            assert_eq!(session.news(topic.fetch([(3, 0)])), ["3:"], "a new partition");
            assert_eq!(session.news(topic.fetch([(1, 0)])), ["1:a"], "a seek");
        }
    });
}

#[test]
fn a_forgotten_partition_is_no_longer_returned() {
    on_every_shape(|node| {
        let mut producer = node.client();
        for version in [7, 12, 13, 18] {
            let topic = producer.new_topic(2, &[]);
            let mut session = Session::open(node, version, &topic, 2);
            producer.append(&topic, 0, &Batch::of(["a"]));
            producer.append(&topic, 1, &Batch::of(["b"]));
            let forgotten = ForgottenTopic::default()
                .with_topic(topic.wire_name())
                .with_topic_id(topic.id)
                .with_partitions(vec![0]);

            let forget = topic.fetch([]).with_forgotten_topics_data(vec![forgotten]);
            assert_eq!(session.news(forget), ["1:b"]);
            assert_eq!(session.news(topic.fetch([(1, 1)])), [""; 0]);
            assert_eq!(session.news(topic.fetch([(0, 0)])), ["0:a"]);
        }
    });
}

#[test]
fn a_wrong_epoch_an_unknown_id_and_a_closed_session_have_their_own_errors() {
    on_every_shape(|node| {
        let topic = node.client().new_topic(1, &[]);
        let Session { mut client, id, .. } = Session::open(node, 12, &topic, 1);
        let mut ask = |id, epoch| {
            let request = topic.fetch([(0, 0)]).with_session_id(id).with_session_epoch(epoch);
            let reply = client.call(12, &request);
            (reply.error_code, reply.session_id, reply.responses.len())
        };
        assert_eq!(ask(id, 2), (INVALID_FETCH_SESSION_EPOCH, 0, 0));
        assert_eq!(ask(id, 1), (NONE, id, 0));
        assert_eq!(ask(id, 1), (INVALID_FETCH_SESSION_EPOCH, 0, 0));
        assert_eq!(ask(id ^ 0x5555, 2), (FETCH_SESSION_ID_NOT_FOUND, 0, 0));
        assert_eq!(ask(id, -1), (NONE, 0, 1));
        assert_eq!(ask(id, 2), (FETCH_SESSION_ID_NOT_FOUND, 0, 0));
    });
}

#[test]
fn a_session_is_not_found_from_another_connection() {
    on_one_node(|node| {
        let topic = node.start().client().new_topic(1, &[]);
        let mut session = Session::open(node, 12, &topic, 1);
        session.client = node.client();
        assert_eq!(session.call(topic.fetch([])).error_code, FETCH_SESSION_ID_NOT_FOUND);
    });
}

#[test]
fn without_a_free_slot_a_fetch_is_served_without_a_session() {
    on_own_nodes(|node| {
        node.set("max.incremental.fetch.session.cache.slots", 0);
        let mut client = node.start().client();
        let topic = client.new_topic(1, &[]);
        client.append(&topic, 0, &Batch::of(["a"]));
        let reply = client.call(12, &topic.fetch([(0, 0)]).with_session_epoch(0));
        assert_eq!((reply.session_id, summary(reply)), (0, vec!["0:a".to_owned()]));
    });
}

#[test]
fn a_session_cannot_switch_between_topic_names_and_ids() {
    on_every_shape(|node| {
        let topic = node.client().new_topic(1, &[]);
        for (opened_with, continued_with) in [(12, 13), (13, 12)] {
            let mut session = Session::open(node, opened_with, &topic, 1);
            session.version = continued_with;
            assert_eq!(session.call(topic.fetch([])).error_code, FETCH_SESSION_TOPIC_ID_ERROR);
        }
    });
}

#[test]
fn a_session_keeps_reporting_a_deleted_topic() {
    on_every_shape(|node| {
        let topic = node.client().new_topic(1, &[]);
        let mut session = Session::open(node, 16, &topic, 1);
        node.client().delete(&topic);
        for _ in 0..2 {
            assert_ne!(only(fetched(session.call(topic.fetch([])))).error_code, NONE);
        }
    });
}

#[test]
fn a_busy_partition_does_not_starve_the_others_in_its_session() {
    on_every_shape(|node| {
        let mut producer = node.client();
        let topic = producer.new_topic(8, &[]);
        let mut session = Session::open(node, 16, &topic, 8);
        for partition in [0; 10].into_iter().chain(1..8) {
            producer.append(&topic, partition, &Batch::filler(500_000));
        }
        let mut served = BTreeSet::new();
        let mut moved = None;
        for _ in 0..8 {
            let reply = fetched(session.call(topic.fetch(moved).with_max_bytes(1)));
            let data = only(reply.iter().filter(|it| !batches(it).is_empty()));
            moved = Some((data.partition_index, only(batches(data)).next_offset()));
            served.insert(data.partition_index);
        }
        assert_eq!(served, (0..8).collect());
    });
}

#[test]
fn an_empty_incremental_fetch_waits_and_wakes_like_a_full_one() {
    on_every_shape(|node| {
        let mut producer = node.client();
        let topic = producer.new_topic(4, &[]);
        let mut session = Session::open(node, 16, &topic, 4);
        let started = Instant::now();
        assert_eq!(session.news(topic.fetch([]).with_max_wait_ms(1000)), [""; 0]);
        assert!(started.elapsed() > Duration::from_millis(950));

        let mut moved = None;
        for partition in 0..4 {
            let request = session.next(topic.fetch(moved).with_max_wait_ms(i32::MAX));
            let pending = session.client.send(16, &request);
            assert!(session.client.stays_silent_for(Duration::from_millis(200)));
            producer.append(&topic, partition, &Batch::of(["a"]));
            assert_eq!(summary(session.client.receive(pending)), [format!("{partition}:a")]);
            moved = Some((partition, 1));
        }
    });
}
