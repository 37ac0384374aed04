//! What happens when members are slow, and what the settings forbid.

use super::*;

const NO_DELAY: &str = "group.initial.rebalance.delay.ms=0";

/// Makes an empty group stable, and gives its member.
pub(super) fn lead_alone(rig: &mut Rig, request: JoinGroupRequest) -> Identity {
    let ticket = rig.join(request, 3);
    rig.wait(rig.config.group_initial_rebalance_delay_ms);
    let JoinGroupResponse { member_id, generation_id, .. } = rig.joined(ticket).unwrap();
    rig.sync(SyncGroupRequest {
        member_id: member_id.clone(),
        generation_id,
        ..Default::default()
    });
    identity(&member_id, generation_id)
}

/// Keeps the member's session alive, whatever it is told.
fn only_heartbeat(rig: &mut Rig, member: &Identity, ms: i32) {
    for _ in 0..ms / 1000 {
        _ = rig.heartbeat(member);
        rig.wait(1000);
    }
}

#[test]
fn each_newcomer_extends_the_first_wait_but_not_past_the_rebalance_timeout() {
    let mut rig = Rig::new("");
    let first = rig.join(join_request("", []), 3);
    for _ in 0..14 {
        rig.wait(2000);
        rig.join(join_request("", []), 3);
    }
    rig.wait(1999);
    assert_eq!(rig.joined(first), None);

    rig.wait(1);

    assert_eq!(rig.joined(first).unwrap().members.len(), 15);
}

#[test]
fn a_member_that_heartbeats_but_never_rejoins_goes_at_the_rebalance_timeout() {
    let mut rig = Rig::new(NO_DELAY);
    let stubborn = lead_alone(&mut rig, join_request("", []));
    let newcomer = rig.join(join_request("", []), 3);
    only_heartbeat(&mut rig, &stubborn, REBALANCE_MS - 1000);
    assert_eq!(rig.joined(newcomer), None, "its own session does not run while it waits");

    rig.wait(1000);

    let joined = rig.joined(newcomer).unwrap();
    assert_eq!((joined.leader, joined.members.len()), (joined.member_id, 1));
    assert_eq!(rig.heartbeat(&stubborn), Err(ErrorCode::UNKNOWN_MEMBER_ID));
}

#[test]
fn a_leader_that_never_syncs_goes_and_its_followers_are_released() {
    let mut rig = Rig::new("");
    let tickets = [(); 2].map(|()| rig.join(join_request("", []), 3));
    rig.wait(3000);
    let [leader, follower] = tickets.map(|ticket| rig.joined(ticket).unwrap().member_id);
    let sync =
        rig.sync(SyncGroupRequest { member_id: follower, generation_id: 1, ..Default::default() });

    only_heartbeat(&mut rig, &identity(&leader, 1), REBALANCE_MS);

    let code = ErrorCode::REBALANCE_IN_PROGRESS;
    assert!(matches!(&rig.answers[&sync], Answer::Sync(synced) if synced.error_code == code));
    assert_eq!(rig.heartbeat(&identity(&leader, 1)), Err(ErrorCode::UNKNOWN_MEMBER_ID));
}

#[test]
fn the_protocol_is_the_most_popular_of_those_that_all_members_have() {
    let mut rig = Rig::new("");
    let tickets = [&["a", "b", "c"][..], &["c", "b"], &["a", "c", "b"]].map(|names| {
        let named =
            |name: &&str| JoinGroupRequestProtocol { name: (*name).into(), metadata: Bytes::new() };
        let protocols = names.iter().map(named).collect();
        rig.join(JoinGroupRequest { protocols, ..join_request("", []) }, 3)
    });
    rig.wait(3000);

    assert_eq!(rig.joined(tickets[0]).unwrap().protocol_name.unwrap(), "c");
}

#[test]
fn a_consumer_that_never_gives_partitions_up_goes_at_its_rebalance_timeout() {
    let mut rig = Rig::new("");
    let [hoarder, waiter] = ["a", "b"].map(|id| {
        let joined = rig.consumer_heartbeat(&first_heartbeat(id)).unwrap();
        let (member_epoch, topic_partitions) = (joined.member_epoch, None);
        ConsumerGroupHeartbeatRequest { member_epoch, topic_partitions, ..first_heartbeat(id) }
    });
    for _ in 0..REBALANCE_MS / 5000 {
        assert_eq!(rig.consumer_heartbeat(&hoarder).unwrap().heartbeat_interval_ms, 5000);
        let waiting = rig.consumer_heartbeat(&waiter).unwrap();
        assert_eq!((waiting.assignment, waiting.heartbeat_interval_ms), (None, 500));
        rig.wait(5000);
    }

    assert_eq!(rig.consumer_heartbeat(&hoarder), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    let assignment = rig.consumer_heartbeat(&waiter).unwrap().assignment.unwrap();
    assert_eq!(assignment.topic_partitions[0].partitions, [0, 1, 2, 3]);
}

#[test]
fn a_topic_that_grows_or_appears_is_assigned_at_the_next_heartbeat_even_after_a_failover() {
    let mut rig = Rig::new("");
    let mut request = first_heartbeat("a");
    request.subscribed_topic_regex = Some("new.*".into());
    let mut assigned = |rig: &mut Rig| {
        let response = rig.consumer_heartbeat(&request).unwrap();
        request.member_epoch = response.member_epoch;
        let topics = response.assignment.unwrap().topic_partitions;
        (response.member_epoch, topics.iter().map(|topic| topic.partitions.len()).sum::<usize>())
    };
    assert_eq!(assigned(&mut rig), (1, 4));

    rig.grow_topic(&TOPIC, 1);
    assert_eq!(assigned(&mut rig), (2, 5));
    rig.grow_topic("unrelated", 1);
    rig.reload(false);
    assert_eq!(assigned(&mut rig), (2, 5));
    rig.image = rig.next_image(rig.growth("newer", None, 2));
    rig.reload(false);
    assert_eq!(assigned(&mut rig), (3, 7));
}

#[test]
fn the_migration_policy_decides_which_way_a_live_group_may_go() {
    for (policy, joined, left) in [
        ("bidirectional", Ok(()), "classic PreparingRebalance"),
        ("upgrade", Ok(()), "consumer Assigning"),
        ("downgrade", Err(ErrorCode::GROUP_ID_NOT_FOUND), "classic Stable"),
        ("DISABLED", Err(ErrorCode::GROUP_ID_NOT_FOUND), "classic Stable"),
    ] {
        let mut rig = Rig::new(&format!("group.consumer.migration.policy={policy}"));
        lead_alone(&mut rig, join_request("", []));

        assert_eq!(rig.consumer_heartbeat(&first_heartbeat("a")).map(drop), joined, "{policy}");
        let leave = ConsumerGroupHeartbeatRequest { member_epoch: -1, ..first_heartbeat("a") };
        _ = rig.consumer_heartbeat(&leave);
        assert_eq!(rig.state().unwrap(), left, "{policy}");
    }
}

#[test]
fn a_full_consumer_group_refuses_a_newcomer_without_a_record() {
    let mut rig = Rig::new("group.consumer.max.size=1");
    rig.consumer_heartbeat(&first_heartbeat("a")).unwrap();
    let batches = rig.log.len();

    let refused = rig.consumer_heartbeat(&first_heartbeat("b"));

    assert_eq!((refused, rig.log.len()), (Err(ErrorCode::GROUP_MAX_SIZE_REACHED), batches));
}

#[test]
fn a_coordinator_holds_only_so_many_groups_and_forgets_those_that_nobody_joined() {
    const MAX_GROUPS: usize = 20_000;
    let mut rig = Rig::new("");
    let ask_for_id = |rig: &mut Rig, group: usize| {
        let request =
            JoinGroupRequest { group_id: group.to_string().into(), ..join_request("", []) };
        let ticket = rig.join(request, 9);
        rig.joined(ticket).unwrap().error_code
    };
    assert!((0..MAX_GROUPS).all(|n| ask_for_id(&mut rig, n) == ErrorCode::MEMBER_ID_REQUIRED));

    assert_eq!(ask_for_id(&mut rig, MAX_GROUPS), ErrorCode::POLICY_VIOLATION);
    rig.wait(SESSION_MS);
    assert_eq!((rig.state(), rig.log.len()), (None, 0));
}
