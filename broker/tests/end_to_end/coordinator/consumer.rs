//! ConsumerGroupHeartbeat, and groups that change their protocol.

use kafka_protocol::messages::*;

use super::requests::*;
use super::*;

#[test]
fn a_partition_moves_only_after_its_owner_has_given_it_up() {
    on_coordinators(|node| {
        let (mut group, topic) = (Group::new(node), node.client().new_topic(2, &[]));
        let [mut first, mut second] = ["a", "b"].map(|id| Consumer::new(node, &group, id, &topic));
        assert_eq!(first.heartbeat(), [0, 1]);

        assert_eq!(second.heartbeat(), [0; 0]);
        let kept = only(first.heartbeat());
        assert_eq!(second.heartbeat(), [0; 0], "the first has not confirmed yet");
        assert_eq!(&*group.describe_consumer().group_state, "Reconciling");
        first.heartbeat();
        assert_eq!(second.heartbeat(), [1 - kept]);

        let described = group.describe_consumer();
        assert_eq!((&*described.group_state, &*described.assignor_name), ("Stable", "uniform"));
        assert_eq!((described.group_epoch, described.members.len()), (2, 2));
        assert_eq!(group.describe().error_code, GROUP_ID_NOT_FOUND);
        assert_eq!(second.try_with(|request| request.member_epoch = -1), NONE);
        assert_eq!(first.heartbeat(), [0, 1]);
    });
}

#[test]
fn a_member_may_repeat_its_last_epoch_and_commit_with_it_what_it_still_owns() {
    on_coordinators(|node| {
        let (mut group, topic) = (Group::new(node), node.client().new_topic(2, &[]));
        let [mut first, mut second] = ["a", "b"].map(|id| Consumer::new(node, &group, id, &topic));
        first.heartbeat();
        second.heartbeat();
        let kept = only(first.heartbeat());
        let old_epoch = first.request.member_epoch;

        assert_eq!(first.try_with(|_| ()), NONE, "the reply with the new epoch is lost");
        assert_eq!(first.heartbeat(), [kept]);
        assert_eq!(first.request.member_epoch, old_epoch + 1);

        let mut commit =
            |epoch, partition| group.commit_as(&text("a"), epoch, &topic, partition, 5);
        assert_eq!(commit(old_epoch, 1 - kept), STALE_MEMBER_EPOCH);
        assert_eq!(commit(old_epoch + 2, kept), STALE_MEMBER_EPOCH);
        assert_eq!(commit(old_epoch + 1, kept), NONE);
        if !against_kafka() {
            assert_eq!(commit(old_epoch, kept), NONE);
            (first.request.member_epoch, first.request.topic_partitions) = (0, Some(vec![]));
            assert_eq!(first.heartbeat(), [kept], "a known member may start again from epoch 0");
        }
    });
}

#[test]
fn bad_heartbeats_get_their_codes_and_leave_the_group_as_it_was() {
    type Change = fn(&mut ConsumerGroupHeartbeatRequest);
    on_coordinators(|node| {
        let (mut group, topic) = (Group::new(node), node.client().new_topic(1, &[]));
        let [mut known, mut new] = ["a", "b"].map(|id| Consumer::new(node, &group, id, &topic));
        known.request.instance_id = Some(text("instance"));
        known.heartbeat();
        let before = group.describe_consumer();

        let joins: [(Change, i16); 9] = [
            (|it| it.group_id = GroupId(text("")), INVALID_REQUEST),
            (|it| it.member_id = text(""), INVALID_REQUEST),
            (|it| it.rebalance_timeout_ms = -1, INVALID_REQUEST),
            (|it| it.subscribed_topic_names = None, INVALID_REQUEST),
            (|it| it.member_epoch = -3, INVALID_REQUEST),
            (|it| it.member_epoch = 1, UNKNOWN_MEMBER_ID),
            (|it| it.server_assignor = Some(text("sticky")), UNSUPPORTED_ASSIGNOR),
            (|it| it.subscribed_topic_regex = Some(text("[")), INVALID_REGULAR_EXPRESSION),
            (|it| it.instance_id = Some(text("instance")), UNRELEASED_INSTANCE_ID),
        ];
        for (row, (change, code)) in joins.into_iter().enumerate() {
            assert_eq!(new.try_with(change), code, "row {row}");
        }
        assert_eq!(known.try_with(|it| it.member_epoch += 1), FENCED_MEMBER_EPOCH);
        assert_eq!(known.try_with(|it| it.member_id = text("b")), FENCED_INSTANCE_ID);
        assert_eq!(known.try_with(|it| it.group_id = GroupId(text("nowhere"))), GROUP_ID_NOT_FOUND);
        let commit = group.commit_request(&topic, 0, 1).with_member_id(text("a"));
        let commit = commit.with_generation_id_or_member_epoch(1);
        assert_eq!(group.send_commit(8, &commit), UNSUPPORTED_VERSION);

        assert_eq!((group.describe_consumer(), group.offsets()), (before, vec![]));
    });
}

#[test]
fn a_static_member_that_is_away_keeps_its_partitions_for_its_next_self() {
    on_coordinators(|node| {
        let (mut group, topic) = (Group::new(node), node.client().new_topic(2, &[]));
        let [mut old, mut new] = ["a", "b"].map(|id| Consumer::new(node, &group, id, &topic));
        (old.request.instance_id, new.request.instance_id) = (Some(text("i")), Some(text("i")));
        old.heartbeat();

        assert_eq!(old.try_with(|request| request.member_epoch = -2), NONE);

        assert_eq!(new.heartbeat(), [0, 1]);
        assert_eq!(group.describe_consumer().group_epoch, 1);
        assert_eq!(old.try_with(|_| ()), FENCED_INSTANCE_ID);
    });
}

#[test]
fn a_regular_expression_follows_the_topics_that_come_and_go() {
    on_coordinators(|node| {
        let (mut group, topic) = (Group::new(node), node.client().new_topic(1, &[]));
        let mut member = Consumer::new(node, &group, "a", &topic);
        member.request.subscribed_topic_names = Some(vec![]);
        member.request.subscribed_topic_regex = Some(text(&format!("{}(-eu)?", topic.name)));
        settles("it has the first topic", || member.heartbeat() == [0]);

        group.client.create(&Topic::named(&format!("{}-europe", topic.name)), 5, &[]);
        group.client.create(&Topic::named(&format!("{}-eu", topic.name)), 2, &[]);
        settles("it has both topics", || member.heartbeat() == [0, 0, 1]);
        group.client.delete(&topic);
        settles("it has the second topic", || member.heartbeat() == [0, 1]);
    });
}

#[test]
fn a_live_group_moves_to_the_consumer_protocol_and_back() {
    on_coordinators(|node| {
        let (mut group, topic) = (Group::new(node), node.client().new_topic(2, &[]));
        let mut old = Classic::new(node, &group, &topic);
        let mut new = Consumer::new(node, &group, "new", &topic);
        old.lead_alone(assignment(&topic, &[0, 1]));

        assert_eq!(new.heartbeat(), [0; 0], "the classic member still has both");
        assert_eq!(old.heartbeat(), REBALANCE_IN_PROGRESS);
        assert_eq!(group.commit_as(&old.id(), old.generation, &topic, 0, 5), NONE);
        old.join();
        let kept = only(partitions_in(old.sync(&[])));
        assert_eq!(new.heartbeat(), [1 - kept]);
        assert_eq!(old.heartbeat(), NONE);
        let mut types: Vec<_> =
            group.describe_consumer().members.iter().map(|m| m.member_type).collect();
        types.sort();
        assert_eq!(types, [0, 1]);

        assert_eq!(new.try_with(|request| request.member_epoch = -1), NONE);
        assert_eq!(old.heartbeat(), REBALANCE_IN_PROGRESS);
        old.lead_alone(assignment(&topic, &[0, 1]));
        group.await_state("Stable", 1);
        assert_eq!(group.offsets().len(), 1);
    });
}

#[test]
fn the_consumer_protocol_cannot_join_a_group_of_another_type() {
    on_coordinators(|node| {
        let (group, topic) = (Group::new(node), Topic::unknown());
        let mut worker = Classic::new(node, &group, &topic);
        worker.join.protocol_type = text("connect");
        worker.lead_alone("tasks".into());

        assert_eq!(Consumer::new(node, &group, "a", &topic).try_with(|_| ()), GROUP_ID_NOT_FOUND);
        assert_eq!(worker.heartbeat(), NONE);
    });
}
