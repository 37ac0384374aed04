//! Producer ids, sequences and duplicates.

use std::collections::BTreeSet;

use kafka_protocol::messages::{ProducerId, TransactionalId};

use crate::harness::*;

/// Each record's value is its sequence number.
fn sequenced(producer: i64, epoch: i16, first: i32, count: i64) -> Batch {
    let numbers = (0..count).map(|n| (i64::from(first) + n).to_string());
    Batch::of(numbers).sent_by(producer, epoch, first)
}

fn outcome(client: &mut Client, topic: &Topic, batch: &Batch) -> (i16, i64) {
    let result = client.offer(topic, 0, batch.encode());
    (result.error_code, result.base_offset)
}

#[test]
fn every_version_hands_out_a_new_id_at_epoch_0() {
    on_every_shape(|node| {
        let first = node.client().new_producer_id();
        let mut seen = BTreeSet::from([first]);
        let renewal = init_producer_id().with_producer_id(ProducerId(first)).with_producer_epoch(0);
        let fresh = (0..=5).map(|version| (version, init_producer_id()));
        for (version, request) in fresh.chain((3..=5).map(|version| (version, renewal.clone()))) {
            let reply = node.client().call(version, &request);
            assert_eq!((reply.error_code, reply.producer_epoch), (NONE, 0), "v{version}");
            assert!(reply.producer_id.0 >= 0 && seen.insert(reply.producer_id.0));
        }
    });
}

#[test]
fn no_producer_id_is_handed_out_twice_across_connections_and_restarts() {
    on_own_nodes(|node| {
        let mut seen = BTreeSet::new();
        for end in [Node::kill, Node::stop, Node::kill] {
            node.start();
            for ids_wanted in [1200, 3, 3, 3, 3] {
                let mut client = node.client();
                assert!((0..ids_wanted).all(|_| seen.insert(client.new_producer_id())));
            }
            end(node);
        }
    });
}

#[test]
fn an_id_without_a_coordinator_or_half_an_identity_gets_no_producer_id() {
    on_every_shape(|node| {
        let named = |id| init_producer_id().with_transactional_id(Some(TransactionalId(text(id))));
        for (request, expected) in [
            (named("payments"), &[NOT_COORDINATOR, COORDINATOR_NOT_AVAILABLE][..]),
            (named(""), &[INVALID_REQUEST]),
            (init_producer_id().with_producer_id(ProducerId(3)), &[INVALID_REQUEST]),
        ] {
            let reply = node.client().call(5, &request);
            assert!(expected.contains(&reply.error_code), "{request:?} got {reply:?}");
            assert_eq!((reply.producer_id.0, reply.producer_epoch), (-1, -1));
        }
    });
}

#[test]
fn a_partition_that_never_held_a_record_takes_only_sequence_0() {
    on_corelane_only(|node| {
        let mut client = node.start().client();
        let (topic, producer) = (client.new_topic(1, &[]), client.new_producer_id());
        let (first, second) = (sequenced(producer, 0, 0, 17), sequenced(producer, 0, 17, 5));

        assert_eq!(outcome(&mut client, &topic, &second), (OUT_OF_ORDER_SEQUENCE_NUMBER, -1));
        assert_eq!(outcome(&mut client, &topic, &first), (NONE, 0));
        assert_eq!(outcome(&mut client, &topic, &second), (NONE, 17));
        let in_order: Vec<_> = (0..22).map(|n| n.to_string()).collect();
        assert_eq!(values(&client.read_all(&topic, 0)), in_order);
    });
}

#[test]
fn the_last_five_batches_are_recognised_when_resent_and_older_ones_are_refused() {
    on_every_shape(|node| {
        let mut client = node.client();
        let (topic, producer) = (client.new_topic(1, &[]), client.new_producer_id());
        let sent: Vec<_> = (0..6).map(|n| sequenced(producer, 0, 2 * n, 2)).collect();
        let offsets: Vec<_> = sent.iter().map(|batch| client.append(&topic, 0, batch)).collect();

        for (batch, &offset) in sent.iter().zip(&offsets).skip(1) {
            assert_eq!(outcome(&mut node.client(), &topic, batch), (NONE, offset));
        }
        assert_eq!(outcome(&mut client, &topic, &sent[0]), (OUT_OF_ORDER_SEQUENCE_NUMBER, -1));
        assert_eq!(client.offset(&topic, 0, LATEST), 12);
    });
}

#[test]
fn a_duplicate_pipelined_behind_its_original_is_not_appended() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[("flush.messages", "1")]);
        let producer = client.new_producer_id();
        let mut wire = Vec::new();
        let pending = [0, 0, 1, 0, 1, 2].map(|sequence| {
            let request = topic.produce([(0, sequenced(producer, 0, sequence, 1).encode())]);
            client.encode(12, &request, &mut wire)
        });
        client.write(&wire);

        let offsets = pending.map(|it| only(produced(client.receive(it))).base_offset);
        assert_eq!(offsets, [0, 0, 1, 0, 1, 2]);
        assert_eq!(values(&client.read_all(&topic, 0)), ["0", "1", "2"]);
    });
}

#[test]
fn all_five_batches_are_still_recognised_after_restarts() {
    on_corelane_only(|node| {
        let mut client = node.start().client();
        let (topic, producer) = (client.new_topic(1, &[]), client.new_producer_id());
        for (round, end) in (0..).zip([Node::kill, Node::stop, Node::kill]) {
            let sequences = round * 5..round * 5 + 5;
            let batch = |sequence| sequenced(producer, 0, sequence, 1);
            for sequence in sequences.clone() {
                assert_eq!(client.append(&topic, 0, &batch(sequence)), i64::from(sequence));
            }
            client = end(node).start().client();
            for sequence in sequences.clone() {
                assert_eq!(client.append(&topic, 0, &batch(sequence)), i64::from(sequence));
            }
            assert_eq!(client.offset(&topic, 0, LATEST), i64::from(sequences.end));
        }
    });
}

#[test]
fn batches_sent_to_an_earlier_leader_are_recognised_behind_any_number_of_newer_ones() {
    on_corelane_only(|node| {
        let mut client = node.start().client();
        let (topic, producer) = (client.new_topic(1, &[]), client.new_producer_id());
        let batch = |sequence| sequenced(producer, 0, sequence, 1);
        for sequence in 0..5 {
            client.append(&topic, 0, &batch(sequence));
        }
        client = node.stop().start().client();
        for sequence in (5..40).chain(0..5) {
            assert_eq!(client.append(&topic, 0, &batch(sequence)), i64::from(sequence));
        }
        assert_eq!(client.offset(&topic, 0, LATEST), 40);
    });
}

#[test]
fn after_a_change_of_leader_an_unknown_producer_gets_to_send_its_first_batch_first() {
    on_corelane_only(|node| {
        let mut client = node.start().client();
        let topic = client.new_topic(1, &[]);
        client.append(&topic, 0, &Batch::of(["not empty"]));
        client = node.stop().start().client();
        client.append(&topic, 0, &Batch::of(["the new leader serves"]));
        let (new, forgotten) = (client.new_producer_id(), client.new_producer_id());
        for (what, batch, expected) in [
            ("a batch that overtakes", sequenced(new, 0, 3, 1), (REQUEST_TIMED_OUT, -1)),
            ("the first batch", sequenced(new, 0, 0, 3), (NONE, 2)),
            ("the second again", sequenced(new, 0, 3, 1), (NONE, 5)),
            ("a forgotten producer", sequenced(forgotten, 0, 50, 1), (REQUEST_TIMED_OUT, -1)),
            ("its retry", sequenced(forgotten, 0, 50, 1), (NONE, 6)),
        ] {
            assert_eq!(outcome(&mut client, &topic, &batch), expected, "{what}");
        }
    });
}

#[test]
fn a_producer_whose_batches_lie_in_old_segments_is_remembered_after_a_crash() {
    on_own_nodes(|node| {
        let mut client = node.start().client();
        let topic = client.new_topic(1, &[("segment.bytes", "1048576")]);
        let producer = client.new_producer_id();
        client.append(&topic, 0, &sequenced(producer, 0, 0, 3));
        for _ in 0..5 {
            client.append(&topic, 0, &Batch::filler(600_000));
        }
        let mut client = node.kill().start().client();
        client.await_leader(&topic, 0);

        assert_eq!(outcome(&mut client, &topic, &sequenced(producer, 0, 0, 3)), (NONE, 0));
        assert_eq!(outcome(&mut client, &topic, &sequenced(producer, 0, 3, 1)), (NONE, 8));
    });
}

#[test]
fn a_silent_producer_is_forgotten_after_producer_id_expiration_ms() {
    on_one_node(|node| {
        let mut client = node.set("producer.id.expiration.ms", 300).start().client();
        let (topic, producer) = (client.new_topic(1, &[]), client.new_producer_id());
        client.append(&topic, 0, &sequenced(producer, 0, 0, 1));
        let after_a_gap = || sequenced(producer, 0, 50, 1);
        wait_until("any sequence will do", || {
            outcome(&mut client, &topic, &after_a_gap()) == (NONE, 1)
        });
    });
}

#[test]
fn gaps_overlaps_and_old_epochs_are_refused_while_strangers_and_wrapping_are_not() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        client.append(&topic, 0, &Batch::of(["not empty"]));
        let (producer, wrapping) = (client.new_producer_id(), client.new_producer_id());
        let out_of_order = (OUT_OF_ORDER_SEQUENCE_NUMBER, -1);
        for (what, batch, expected) in [
            ("an unknown producer", sequenced(producer, 0, 7, 2), (NONE, 1)),
            ("a gap", sequenced(producer, 0, 10, 1), out_of_order),
            ("an overlap", sequenced(producer, 0, 8, 2), out_of_order),
            ("a new epoch that skips 0", sequenced(producer, 1, 9, 1), out_of_order),
            ("a new epoch", sequenced(producer, 1, 0, 1), (NONE, 3)),
            ("the old epoch", sequenced(producer, 0, 9, 1), (INVALID_PRODUCER_EPOCH, -1)),
            ("a batch that wraps", sequenced(wrapping, 0, i32::MAX - 1, 3), (NONE, 4)),
            ("the same again", sequenced(wrapping, 0, i32::MAX - 1, 3), (NONE, 4)),
            ("the batch after it", sequenced(wrapping, 0, 1, 1), (NONE, 7)),
        ] {
            assert_eq!(outcome(&mut client, &topic, &batch), expected, "{what}");
        }
    });
}
