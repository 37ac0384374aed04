//! JoinGroup, SyncGroup, Heartbeat and LeaveGroup.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::*;

use super::requests::*;
use super::*;

#[test]
fn a_followers_sync_waits_for_the_leaders_and_gets_its_bytes_unchanged() {
    on_coordinators(|node| {
        let (mut group, topic) = (Group::new(node), Topic::unknown());
        let [mut leader, mut follower] = [(); 2].map(|()| Classic::new(node, &group, &topic));
        (leader.join.protocol_type, follower.join.protocol_type) =
            (text("connect"), text("connect"));
        leader.lead_alone("all".into());

        let joining = follower.begin_join();
        wait_until("the leader must rejoin", || leader.heartbeat() == REBALANCE_IN_PROGRESS);
        let led = leader.join();
        let followed = follower.end_join(joining);
        let syncing = follower.client.send(5, &follower.sync_request(&[]));
        assert!(follower.client.stays_silent_for(Duration::from_millis(100)));
        let shares = [(leader.id(), Bytes::from("\0one")), (follower.id(), Bytes::from("\0two"))];

        assert_eq!(leader.sync(&shares), "\0one");
        assert_eq!(follower.client.receive(syncing).assignment, "\0two");
        assert_eq!((led.generation_id, led.members.len(), led.leader), (2, 2, leader.id()));
        assert_eq!((followed.generation_id, followed.members.len()), (2, 0));
        let described = group.describe();
        assert_eq!((&*described.protocol_type, &*described.protocol_data), ("connect", "range"));
        let member = described.members.iter().find(|it| it.member_id == follower.id()).unwrap();
        assert_eq!((&*member.client_id, &*member.client_host), ("end-to-end", "/127.0.0.1"));
        assert_eq!(member.member_assignment, "\0two");
    });
}

#[test]
fn a_newcomer_that_takes_an_id_and_vanishes_holds_a_rebalance_up_only_for_its_session() {
    on_coordinators(|node| {
        let (group, topic) = (Group::new(node), Topic::unknown());
        let [mut member, mut ghost] = [(); 2].map(|()| Classic::new(node, &group, &topic));
        member.join.rebalance_timeout_ms = 600_000;
        member.lead_alone(Bytes::new());
        ghost.join.session_timeout_ms = 300;
        ghost.take_id();

        assert_eq!(member.join().members.len(), 1);
        assert_eq!(ghost.client.call(9, &ghost.join).error_code, UNKNOWN_MEMBER_ID);
    });
}

#[test]
fn a_member_that_leaves_during_its_join_is_answered_and_the_group_ends_empty() {
    on_coordinators(|node| {
        let (mut group, topic) = (Group::new(node), Topic::unknown());
        let [mut first, mut second] = [(); 2].map(|()| Classic::new(node, &group, &topic));
        first.lead_alone(Bytes::new());
        let joining = second.begin_join();
        group.await_state("PreparingRebalance", 2);

        assert_eq!(second.leave(&mut group), NONE);
        assert_eq!(second.client.receive(joining).error_code, UNKNOWN_MEMBER_ID);
        assert_eq!(second.leave(&mut group), UNKNOWN_MEMBER_ID);
        assert_eq!(first.leave(&mut group), NONE);
        group.await_state("Empty", 0);
    });
}

#[test]
fn a_silent_member_is_removed_after_its_session() {
    on_coordinators(|node| {
        let (mut group, topic) = (Group::new(node), Topic::unknown());
        let mut member = Classic::new(node, &group, &topic);
        member.take_id();
        member.join.session_timeout_ms = 200;
        member.join();

        group.await_state("Empty", 0);
        assert_eq!(member.heartbeat(), UNKNOWN_MEMBER_ID);
    });
}

#[test]
fn a_restarted_static_member_fences_its_old_self_and_spares_a_stable_group_the_rebalance() {
    on_coordinators(|node| {
        let (group, topic) = (Group::new(node), Topic::unknown());
        let [mut first, mut second, mut third] = [(); 3].map(|()| {
            let mut member = Classic::new(node, &group, &topic);
            member.join.group_instance_id = Some(text("instance"));
            member
        });
        first.join();

        second.lead_alone("mine".into());
        let replaced = third.join();

        assert_eq!(first.client.call(5, &first.sync_request(&[])).error_code, FENCED_INSTANCE_ID);
        assert_eq!((replaced.generation_id, replaced.skip_assignment), (second.generation, true));
        assert_eq!(third.sync(&[]), "mine");
        assert_eq!((second.heartbeat(), third.heartbeat()), (FENCED_INSTANCE_ID, NONE));
    });
}

#[test]
fn bad_requests_get_their_codes_and_leave_the_group_as_it_was() {
    on_coordinators(|node| {
        let (mut group, topic) = (Group::new(node), node.client().new_topic(1, &[]));
        let mut member = Classic::new(node, &group, &topic);
        member.lead_alone("mine".into());
        let (before, new) = (group.describe(), || Classic::new(node, &group, &topic).join);

        for (request, code) in [
            (new().with_group_id(GroupId(text(""))), INVALID_GROUP_ID),
            (new().with_session_timeout_ms(1), INVALID_SESSION_TIMEOUT),
            (new().with_session_timeout_ms(1_800_001), INVALID_SESSION_TIMEOUT),
            (new().with_protocol_type(text("connect")), INCONSISTENT_GROUP_PROTOCOL),
            (new().with_protocols(vec![protocol("sticky", &topic)]), INCONSISTENT_GROUP_PROTOCOL),
            (new().with_protocols(vec![]), INCONSISTENT_GROUP_PROTOCOL),
            (new().with_member_id(text("stranger")), UNKNOWN_MEMBER_ID),
        ] {
            for version in [0, 9] {
                assert_eq!(member.client.call(version, &request).error_code, code, "{request:?}");
            }
        }
        let sync = || member.sync_request(&[]);
        for (request, code) in [
            (sync().with_protocol_type(None), INCONSISTENT_GROUP_PROTOCOL),
            (sync().with_generation_id(0), ILLEGAL_GENERATION),
            (sync().with_member_id(text("stranger")), UNKNOWN_MEMBER_ID),
            (sync().with_group_id(GroupId(text("nowhere"))), UNKNOWN_MEMBER_ID),
            (sync().with_protocol_name(Some(text("sticky"))), INCONSISTENT_GROUP_PROTOCOL),
        ] {
            assert_eq!(group.client.call(5, &request).error_code, code, "{request:?}");
        }
        assert_eq!(group.commit_as(&member.id(), 0, &topic, 0, 1), ILLEGAL_GENERATION);
        assert_eq!(group.commit_as(&text("stranger"), 1, &topic, 0, 1), UNKNOWN_MEMBER_ID);
        assert_eq!(group.commit(&topic, 0, 1), UNKNOWN_MEMBER_ID);
        assert_eq!(group.delete(), NON_EMPTY_GROUP);

        assert_eq!((group.describe(), group.offsets()), (before, vec![]));
        assert_eq!(member.heartbeat(), NONE);
        member.generation += 1;
        assert_eq!(member.heartbeat(), ILLEGAL_GENERATION);
    });
}

#[test]
fn a_full_group_and_an_enormous_member_are_refused() {
    on_one_node(|node| {
        node.with_quick_groups().set("group.max.size", 1).start();
        let (group, topic) = (Group::new(node), Topic::unknown());
        let [mut first, mut second] = [(); 2].map(|()| Classic::new(node, &group, &topic));
        first.lead_alone(Bytes::new());

        assert_eq!(second.client.call(9, &second.join).error_code, GROUP_MAX_SIZE_REACHED);
        first.join.protocols[0].metadata = vec![0; 2 << 20].into();
        assert_eq!(first.client.call(9, &first.join).error_code, MESSAGE_TOO_LARGE);
        assert_eq!(first.heartbeat(), NONE);
    });
}

#[test]
fn a_parked_join_leaves_the_cores_memory_to_others() {
    on_one_node(|node| {
        node.with_quick_groups().set("core.count", 1).set("core.memory.bytes", 1 << 20).start();
        let (mut group, topic) = (Group::new(node), node.client().new_topic(1, &[]));
        let [mut first, mut second] = [(); 2].map(|()| Classic::new(node, &group, &topic));
        (first.join.session_timeout_ms, first.join.rebalance_timeout_ms) = (600_000, 600_000);
        first.lead_alone(Bytes::new());
        second.take_id();
        second.join.protocols[0].metadata = vec![0; 900_000].into();
        let _parked = second.begin_join();
        group.await_state("PreparingRebalance", 2);

        assert_eq!(group.client.append(&topic, 0, &Batch::filler(900_000)), 0);
    });
}
