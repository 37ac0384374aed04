//! Who leads after a fault, and what survives it.

use std::time::Duration;

use corelane_protocol::{
    ErrorCode,
    batch::BatchBuilder,
    messages::{metadata::MetadataRequest, offset_for_leader_epoch::*},
};

use super::script::{answer_in, direct};
use crate::simulation::{
    admin::create_topic,
    client::PartitionInfo,
    cluster::{SESSION_TIMEOUT, Shape},
    consumer::fetch,
    scenario::{Run, Scenario},
    seeds::for_each_seed,
    topics::TopicPlan,
};

#[test]
fn a_leader_that_wakes_from_a_long_pause_acknowledges_nothing_that_is_not_committed() {
    direct(Shape::combined(3), TopicPlan::plain("t", 3, 2), async |run| {
        for _ in 0..3 {
            let (key, old) = run.settled().await;
            run.stage.stir();
            run.cluster.host(old.leader).pause();
            let has_moved = |leader| leader >= 0 && leader != old.leader;
            let (_, new) = run.until(old.followers()[0], |it| has_moved(it.leader)).await;
            run.write(new.leader, &key).await;
            run.cluster.host(old.leader).resume();
            let response = run.offer(old.leader, &key).await.unwrap();
            assert_ne!(answer_in(&response).error_code, ErrorCode::NONE);
        }
    });
}

#[test]
fn a_leader_that_was_replaced_unawares_tells_no_reader_that_the_log_ends_before_its_position() {
    direct(Shape::separate(3, 1), TopicPlan::plain("t", 3, 2), async |run| {
        let ((key, old), client) = (run.settled().await, &mut run.cluster.client());
        let new = replace_unawares(run, &old).await;
        let beyond = run.write(new.leader, &key).await + 1_000_000;

        for (node, offset, expected) in [
            (old.leader, 0, ErrorCode::NONE),
            (old.leader, beyond, ErrorCode::NOT_LEADER_OR_FOLLOWER),
            (new.leader, beyond, ErrorCode::OFFSET_OUT_OF_RANGE),
        ] {
            assert_eq!(fetch(client, node, &key, offset, "").await.unwrap().error_code, expected);
        }
        let partitions = vec![OffsetForLeaderPartition {
            partition: key.index,
            leader_epoch: new.epoch,
            ..Default::default()
        }];
        let topics = vec![OffsetForLeaderTopic { topic: key.topic.clone(), partitions }];
        let request = OffsetForLeaderEpochRequest { topics, ..Default::default() };
        let answer = client.call(old.leader, request).await.unwrap();
        assert_eq!(answer.topics[0].partitions[0].error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);

        run.cluster.reconnect(old.leader);
    });
}

#[test]
fn a_leader_that_was_replaced_unawares_tells_no_producer_that_its_sequence_is_wrong() {
    direct(Shape::separate(3, 1), TopicPlan::plain("t", 3, 2), async |run| {
        let (key, old) = run.settled().await;
        let send = async |node, sequence| {
            let batch = BatchBuilder::new().producer(1 << 40, 0, sequence);
            answer_in(&run.offer_in(batch, node, &key).await.unwrap()).error_code
        };
        assert_eq!(send(old.leader, 0).await, ErrorCode::NONE);
        let new = replace_unawares(run, &old).await;
        run.write(new.leader, &key).await;

        for (node, sequence, expected) in [
            (new.leader, 1, ErrorCode::NONE),
            (new.leader, 2, ErrorCode::NONE),
            (old.leader, 2, ErrorCode::NOT_LEADER_OR_FOLLOWER),
            (new.leader, 4, ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER),
        ] {
            assert_eq!(send(node, sequence).await, expected, "sequence {sequence} at {node}");
        }

        run.cluster.reconnect(old.leader);
    });
}

/// Cuts the leader off from the other nodes, though not from clients, until it has a successor.
async fn replace_unawares(run: &Run, old: &PartitionInfo) -> PartitionInfo {
    run.cluster.cut_off(old.leader);
    let has_moved = |leader| leader >= 0 && leader != old.leader;
    let (_, new) = run.until(old.followers()[0], |it| has_moved(it.leader)).await;
    run.until(old.leader, |it| it.leader == old.leader).await;
    new
}

#[test]
fn a_leader_that_lost_its_unsynced_tail_does_not_lead_although_it_is_back_first() {
    direct(Shape::separate(3, 1), TopicPlan::plain("t", 3, 2), async |run| {
        let (_, old) = run.settled().await;
        old.followers().into_iter().for_each(|node| run.cluster.host(node).kill());
        run.until(old.leader, |it| it.isr == [old.leader]).await;
        run.cluster.host(old.leader).power_loss();
        run.cluster.start(old.leader);
        run.sleep(SESSION_TIMEOUT * 3).await;
        assert_eq!(run.until(old.leader, |_| true).await.1.leader, -1);
    });
}

#[test]
fn a_wiped_voter_neither_votes_nor_founds_a_cluster_until_it_is_rebuilt() {
    direct(Shape::combined(3), TopicPlan::plain("t", 3, 2), async |run| {
        let (cluster, mut client) = (&run.cluster, run.cluster.client());
        let mut cluster_id =
            async |node| client.call(node, MetadataRequest::default()).await?.cluster_id;
        let founded = cluster_id(1).await.unwrap();
        run.settled().await;
        [1, 2].into_iter().for_each(|node| cluster.host(node).kill());
        cluster.host(1).disk().wipe();
        cluster.start(1);

        let (mut admin, later) = (cluster.client(), TopicPlan::plain("u", 1, 1));
        let deadline = cluster.sim.now() + SESSION_TIMEOUT * 4;
        let created = run.stage.io.timeout_at(deadline, create_topic(&mut admin, &later)).await;
        assert_eq!(created, None, "one real voter of three is no majority");

        run.settled().await;
        run.sleep(SESSION_TIMEOUT).await;
        cluster.host(3).kill();
        let last = TopicPlan::plain("v", 1, 1);
        run.in_time("a change with the rebuilt voter", create_topic(&mut admin, &last)).await;
        assert_eq!(cluster_id(1).await.or(cluster_id(1).await), Some(founded));
    });
}

#[test]
fn with_three_replicas_in_sync_the_records_survive_the_loss_of_any_two_brokers() {
    for survivor in 1..=3 {
        direct(Shape::separate(3, 1), TopicPlan::plain("t", 3, 1), async |run| {
            let (key, old) = run.settled().await;
            for node in old.replicas.into_iter().filter(|node| *node != survivor) {
                run.cluster.host(node).power_loss();
                run.cluster.host(node).disk().wipe();
            }
            run.write(survivor, &key).await;
        });
    }
}

#[test]
fn records_survive_on_a_replica_that_left_the_isr_before_the_other_two_were_wiped() {
    for_each_seed(0..2, |seed| {
        let topic = TopicPlan::plain("t", 3, 2);
        let quiet =
            Scenario { workloads: vec![], ..Scenario::plain(seed, Shape::separate(3, 1), topic) };
        quiet.run_with(async |run| {
            run.settled().await;
            run.cluster.host(1).kill();
            run.until(2, |it| !it.isr.contains(&1)).await;
            for node in [2, 3] {
                run.cluster.host(node).kill();
                run.cluster.host(node).disk().wipe();
            }
            [2, 3].into_iter().for_each(|node| run.cluster.start(node));
            run.sleep(SESSION_TIMEOUT * 2).await;
        });
    });
}

#[test]
fn synced_records_survive_power_loss_on_all_machines_at_once() {
    let topic = TopicPlan { syncs_every_batch: true, ..TopicPlan::plain("t", 3, 2) };
    direct(Shape::combined(3), topic, async |run| {
        for _ in 0..3 {
            run.settled().await;
            (1..=3).for_each(|node| run.cluster.host(node).power_loss());
        }
    });
}

/// Leaves only a replica running that lacks a committed record, and returns it.
async fn keep_only_a_stale_replica(run: &Run) -> i32 {
    let (key, old) = run.settled().await;
    let stale = old.followers()[0];
    run.cluster.host(stale).kill();
    run.write(old.leader, &key).await;
    run.cluster.host(old.leader).kill();
    run.cluster.start(stale);
    stale
}

#[test]
fn a_stale_replica_is_not_elected_by_default() {
    direct(Shape::separate(2, 1), TopicPlan::plain("t", 2, 1), async |run| {
        let stale = keep_only_a_stale_replica(run).await;
        run.sleep(SESSION_TIMEOUT * 3).await;
        assert_eq!(run.until(stale, |_| true).await.1.leader, -1);
    });
}

#[test]
fn a_stale_replica_leads_if_unclean_elections_are_on_and_the_old_leader_then_follows_it() {
    let topic = TopicPlan::plain("t", 2, 1).with("unclean.leader.election.enable", true);
    direct(Shape::separate(2, 1), topic, async |run| {
        let began = run.stage.io.now();
        let stale = keep_only_a_stale_replica(run).await;
        let (key, _) = run.until(stale, |it| it.leader == stale).await;
        run.stage.history.borrow_mut().excuse("t", began..=run.stage.io.now());
        run.write(stale, &key).await;
    });
}

#[test]
fn records_keep_flowing_while_the_quorum_has_no_majority() {
    direct(Shape::separate(3, 3), TopicPlan::plain("t", 3, 2), async |run| {
        let (key, old) = run.settled().await;
        [4, 5].into_iter().for_each(|voter| run.cluster.host(voter).kill());
        for _ in 0..10 {
            run.sleep(SESSION_TIMEOUT / 2).await;
            let response = run.offer(old.leader, &key).await.unwrap();
            assert_eq!(answer_in(&response).error_code, ErrorCode::NONE);
        }
    });
}

#[test]
fn neither_a_slow_disk_nor_a_short_pause_sets_off_an_election() {
    direct(Shape::combined(3), TopicPlan::plain("t", 3, 2), async |run| {
        let (_, old) = run.settled().await;
        for host in (1..=3).map(|node| run.cluster.host(node)) {
            host.disk().slow_down(Duration::from_millis(400));
            run.sleep(SESSION_TIMEOUT * 2).await;
            host.disk().heal();
            host.pause();
            run.sleep(SESSION_TIMEOUT / 3).await;
            host.resume();
        }
        let (_, new) = run.settled().await;
        assert_eq!((new.leader, new.epoch), (old.leader, old.epoch));
    });
}
