//! Transactions that are cut short by a crash, a timeout or the last epoch.

use super::producer::*;
use crate::harness::*;

#[test]
fn a_kill_after_any_step_leaves_all_of_a_transaction_or_nothing() {
    with_transactions(|node| {
        for (last_step, protocol) in (0..10).zip(PROTOCOLS.into_iter().cycle()) {
            let (topic, mut producer) =
                (node.client().new_topic(2, &[]), Producer::new(node, protocol));
            for step in 0..=last_step.min(3) {
                match step {
                    0 | 1 => _ = producer.write(&topic, step, "value"),
                    2 => producer.commit_offset(&topic, 7),
                    _ => producer.end(true),
                }
            }
            let mut client = node.kill().start().client();
            client.await_leader(&topic, 1);
            let committed = last_step >= 3;
            if !committed {
                assert_eq!(client.stable_offset(&topic, 0), 0);
                assert_eq!(client.group_offset(&topic, true).0 != NONE, last_step == 2);
            }

            Producer::named(node, &producer.name, protocol, 60_000);
            for index in 0..2 {
                assert_eq!(
                    client.stable_offset(&topic, index),
                    client.offset(&topic, index, LATEST)
                );
                assert_eq!(client.read_committed(&topic, index, 0).len(), usize::from(committed));
            }
            assert_eq!(client.group_offset(&topic, true), (NONE, if committed { 7 } else { -1 }));
        }
    });
}

#[test]
fn a_transaction_goes_on_across_a_restart_and_outlasts_the_expiry_of_producers() {
    on_corelane_only(|node| {
        prepare(node).set("producer.id.expiration.ms", 1).start();
        let (topic, mut producer) =
            (node.client().new_topic(1, &[]), Producer::new(node, Protocol::Version2));
        let first = producer.produce_request(&topic, 0, "first");
        assert_eq!(producer.produce_as(12, &first), (NONE, 0));
        producer.commit_offset(&topic, 7);

        let mut producer = producer.twin(node.stop().start());
        assert_eq!(producer.produce_as(12, &first), (NONE, 0), "it is known as a repeat");
        producer.write(&topic, 0, "second");
        producer.end(true);
        producer.await_state("CompleteCommit");
        assert_eq!(producer.client.read_committed(&topic, 0, 0), ["first", "second"]);
        assert_eq!(producer.client.group_offset(&topic, true), (NONE, 7));
    });
}

#[test]
fn an_abandoned_transaction_times_out_and_frees_the_stable_offset_and_the_groups_offsets() {
    with_transactions(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        let mut producer = Producer::named(node, "abandoned", Protocol::Old, 2000);
        producer.write(&topic, 0, "lost");
        producer.commit_offset(&topic, 7);

        producer.await_state("CompleteAbort");
        assert_eq!(client.stable_offset(&topic, 0), 2);
        assert!(client.read_committed(&topic, 0, 0).is_empty());
        assert_eq!(client.group_offset(&topic, true), (NONE, -1));
        assert_eq!(producer.end_as(4, true).0, PRODUCER_FENCED);
        let recovered = producer.init(5, &producer.init_request());
        assert_eq!(recovered, (NONE, (producer.id, producer.epoch + 1)));
    });
}

#[test]
fn a_transaction_ends_although_one_of_its_topics_was_deleted() {
    with_transactions(|node| {
        let (mut client, mut producer) = (node.client(), Producer::new(node, Protocol::Version2));
        let [deleted, kept] = [(); 2].map(|()| client.new_topic(1, &[]));
        producer.write(&deleted, 0, "gone");
        producer.write(&kept, 0, "kept");
        client.delete(&deleted);
        producer.end(true);
        producer.await_state("CompleteCommit");
        assert_eq!(client.read_committed(&kept, 0, 0), ["kept"]);
    });
}

#[test]
fn the_last_epoch_leads_to_a_new_producer_id_whether_it_commits_or_times_out() {
    on_one_node(|node| {
        let mut client = prepare(node).start().client();
        for (times_out, timeout_ms) in [(false, 60_000), (true, 1000)] {
            let (topic, mut producer) =
                (client.new_topic(1, &[]), Producer::new(node, Protocol::Version2));
            let raise = init_producer_id()
                .with_transactional_id(Some(producer.name.clone()))
                .with_transaction_timeout_ms(timeout_ms);
            while producer.epoch < 32766 {
                let (mut wire, count) = (Vec::new(), (32766 - producer.epoch).min(200));
                let sent: Vec<_> =
                    (0..count).map(|_| client.encode(5, &raise, &mut wire)).collect();
                client.write(&wire);
                sent.into_iter().for_each(|it| producer.epoch = client.receive(it).producer_epoch);
            }
            producer.write(&topic, 0, "last");
            if times_out {
                producer.await_state("CompleteAbort");
            }

            let (code, (id, epoch)) = producer.end_as(5, !times_out);
            assert_eq!((code, epoch, id == producer.id), (NONE, 0, false));
            assert_eq!(producer.end_as(5, !times_out), (NONE, (id, 0)));
            assert_eq!(client.stable_offset(&topic, 0), 2);
            producer.end(!times_out);
            producer.write(&topic, 0, "next");
            producer.end(true);
            producer.await_state("CompleteCommit");
            assert_eq!(
                client.read_committed(&topic, 0, 0),
                ["last", "next"][usize::from(times_out)..]
            );
        }
    });
}
