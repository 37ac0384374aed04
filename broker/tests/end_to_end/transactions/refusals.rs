//! Late, fenced and misplaced requests, and the code that each version gets.

use super::producer::*;
use crate::harness::*;

#[test]
fn replayed_requests_of_one_transaction_do_not_touch_the_next() {
    with_transactions(|node| {
        let (topic, mut producer) =
            (node.client().new_topic(2, &[]), Producer::new(node, Protocol::Version2));
        producer.write(&topic, 0, "first");
        let mut replayer = producer.twin(node);
        let late = [0, 1].map(|index| replayer.produce_request(&topic, index, "late"));
        producer.end(true);
        assert_eq!(producer.epoch, replayer.epoch + 1);
        producer.write(&topic, 0, "second");

        assert_eq!(replayer.end_as(5, true).0, PRODUCER_FENCED);
        for request in &late {
            assert_eq!(replayer.produce_as(12, request).0, INVALID_PRODUCER_EPOCH);
        }
        assert_eq!(
            replayer.commit_offset_as(5, &replayer.offset_request(&topic, 1)),
            INVALID_PRODUCER_EPOCH
        );
        producer.end(false);
        producer.await_state("CompleteAbort");
        assert_eq!(producer.client.read_committed(&topic, 0, 0), ["first"]);
        assert_eq!(producer.client.offset(&topic, 1, LATEST), 0);
    });
}

#[test]
fn a_fenced_producer_hears_the_code_that_its_version_knows() {
    with_transactions(|node| {
        let (topic, mut zombie) =
            (node.client().new_topic(1, &[]), Producer::new(node, Protocol::Old));
        zombie.write(&topic, 0, "zombie");
        let mut successor = Producer::named(node, &zombie.name, Protocol::Old, 60_000);
        assert_eq!((successor.id, successor.epoch), (zombie.id, zombie.epoch + 2));

        let fenced = |knows| if knows { PRODUCER_FENCED } else { INVALID_PRODUCER_EPOCH };
        for version in 0..=3 {
            assert_eq!(zombie.add_as(version, &topic, &[0]), [fenced(version >= 2)]);
            assert_eq!(zombie.add_offsets_as(version), fenced(version >= 2));
        }
        for version in 0..=5 {
            assert_eq!(zombie.end_as(version, true).0, fenced(version >= 2));
            let request = zombie.offset_request(&topic, 1);
            assert_eq!(zombie.commit_offset_as(version, &request), INVALID_PRODUCER_EPOCH);
        }
        for version in 3..=5 {
            assert_eq!(zombie.init(version, &zombie.init_request()).0, fenced(version >= 4));
        }
        let request = zombie.produce_request(&topic, 0, "late");
        for version in [3, 10, 11, 12] {
            assert_eq!(zombie.produce_as(version, &request).0, INVALID_PRODUCER_EPOCH);
        }
        successor.write(&topic, 0, "successor");
        successor.end(true);
        successor.await_state("CompleteCommit");
        assert_eq!(successor.client.read_committed(&topic, 0, 0), ["successor"]);
    });
}

#[test]
fn an_old_client_cannot_write_where_its_transaction_is_not() {
    with_transactions(|node| {
        let (topic, mut producer) =
            (node.client().new_topic(2, &[]), Producer::new(node, Protocol::Old));
        producer.write(&topic, 0, "added");
        let elsewhere = producer.produce_request(&topic, 1, "never added");
        assert_eq!(producer.produce_as(10, &elsewhere).0, INVALID_TXN_STATE);
        assert_eq!(producer.produce_as(11, &elsewhere).0, TRANSACTION_ABORTABLE);
        let offsets = producer.offset_request(&topic, 1);
        assert_eq!(producer.commit_offset_as(3, &offsets), INVALID_TXN_STATE);
        assert_eq!(producer.commit_offset_as(4, &offsets), TRANSACTION_ABORTABLE);
        let plain = Batch::of(["outside"]).sent_by(producer.id, producer.epoch, 1).encode();
        assert_eq!(producer.client.offer(&topic, 0, plain).error_code, INVALID_TXN_STATE);

        let late = producer.produce_request(&topic, 0, "late");
        producer.end(true);
        producer.await_state("CompleteCommit");
        assert_eq!(producer.produce_as(10, &late).0, INVALID_TXN_STATE);
        assert_eq!([0, 1].map(|index| producer.client.stable_offset(&topic, index)), [2, 0]);
        assert_eq!([0, 1].map(|index| producer.client.offset(&topic, index, LATEST)), [2, 0]);
    });
}

#[test]
fn requests_that_fit_no_transaction_are_refused() {
    with_transactions(|node| {
        let (topic, mut producer) =
            (node.client().new_topic(1, &[]), Producer::new(node, Protocol::Old));
        for timeout_ms in [0, 900_001] {
            let request = producer.init_request().with_transaction_timeout_ms(timeout_ms);
            assert_eq!(producer.init(5, &request).0, INVALID_TRANSACTION_TIMEOUT);
        }
        assert_eq!(
            producer.add_as(3, &topic, &[0, 1]),
            [OPERATION_NOT_ATTEMPTED, UNKNOWN_TOPIC_OR_PARTITION]
        );
        for (version, commits) in [(4, true), (4, false), (5, true)] {
            assert_eq!(producer.end_as(version, commits).0, INVALID_TXN_STATE);
        }
        let mut stranger = Producer { id: producer.id + 1, ..producer.twin(node) };
        assert_eq!(stranger.add_as(3, &topic, &[0]), [INVALID_PRODUCER_ID_MAPPING]);
        assert_eq!(stranger.end_as(5, false).0, INVALID_PRODUCER_ID_MAPPING);
        let request = stranger.produce_request(&topic, 0, "stranger");
        assert_eq!(stranger.produce_as(12, &request).0, INVALID_PRODUCER_ID_MAPPING);
        assert_eq!(producer.describe().transaction_state.as_str(), "Empty");

        producer.client.append(&topic, 0, &Batch::of(["other"]));
        let [first, second] =
            ["first", "second"].map(|value| producer.produce_request(&topic, 0, value));
        assert_eq!(producer.produce_as(12, &second).0, OUT_OF_ORDER_SEQUENCE_NUMBER);
        assert_eq!(producer.produce_as(12, &first), (NONE, 1));
    });
}

#[test]
fn offsets_from_a_member_that_the_group_does_not_have_are_refused() {
    const ILLEGAL_GENERATION: i16 = 22;
    const UNKNOWN_MEMBER_ID: i16 = 25;
    with_transactions(|node| {
        let (topic, mut producer) =
            (node.client().new_topic(1, &[]), Producer::new(node, Protocol::Version2));
        let request =
            producer.offset_request(&topic, 9).with_generation_id(3).with_member_id(text("gone"));
        assert_eq!(producer.commit_offset_as(5, &request), ILLEGAL_GENERATION);
        producer.commit_offset(&topic, 1);
        assert_eq!(producer.commit_offset_as(5, &request), UNKNOWN_MEMBER_ID);
        producer.end(true);
        producer.await_state("CompleteCommit");
        assert_eq!(producer.client.group_offset(&topic, true), (NONE, 1));
    });
}
