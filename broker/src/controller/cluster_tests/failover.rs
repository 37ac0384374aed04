use std::time::Duration;

use corelane_protocol::{
    ErrorCode,
    messages::{
        alter_partition_reassignments::*, elect_leaders::*, list_partition_reassignments::*,
    },
};

use super::cluster::*;

/// Far below any timeout, so only a confirmed death or a handover can be this quick.
const AT_ONCE: Duration = Duration::from_millis(400);

async fn until_all_partitions_take_writes(cluster: &Cluster, node: i32) {
    for index in 0..3 {
        cluster.until(async || cluster.produce(node, index).await).await;
    }
}

#[test]
fn writes_resume_at_once_after_a_kill_of_the_active_controller_or_of_another_node() {
    for seed in 0..20 {
        let cluster = Cluster::of_three(seed, "min.insync.replicas=2");
        cluster.sim.run(async {
            for round in 0..3 {
                let active = cluster.quorum(1, CLIENTS).await.leader_id;
                let victim = if round == 1 { others(active)[0] } else { active };
                let killed_at = cluster.sim.now();

                cluster.host(victim).kill();
                until_all_partitions_take_writes(&cluster, others(victim)[0]).await;

                assert!(cluster.sim.now() - killed_at < AT_ONCE);
                cluster.restart(victim);
                cluster.until_in_sync(victim, 3).await;
            }
        });
    }
}

#[test]
fn a_silent_node_is_replaced_after_a_session_and_rejoins() {
    for seed in 0..6 {
        let cluster = Cluster::of_three(seed, "");
        cluster.sim.run(async {
            let (victim, paused_at) = (seed as i32 % 3 + 1, cluster.sim.now());

            cluster.host(victim).pause();
            cluster.until_in_sync(others(victim)[0], 2).await;

            let waited = cluster.sim.now() - paused_at;
            assert!(waited > SESSION * 2 / 3 && waited < SESSION * 4 / 3, "{waited:?}");
            until_all_partitions_take_writes(&cluster, others(victim)[0]).await;
            cluster.host(victim).resume();
            cluster.until_in_sync(others(victim)[0], 3).await;
        });
    }
}

#[test]
fn short_pauses_a_pause_of_all_and_slow_disks_set_off_no_election() {
    let cluster = Cluster::of_three(1, "");
    cluster.sim.run(async {
        let epochs = async || {
            let partitions = cluster.partitions(1).await.unwrap();
            let epochs = partitions.iter().map(|partition| partition.leader_epoch);
            (cluster.quorum(1, CLIENTS).await.leader_epoch, epochs.collect::<Vec<_>>())
        };
        let before = epochs().await;

        for (nodes, seconds) in [(1..=1, 4), (2..=2, 4), (3..=3, 4), (1..=3, 30)] {
            nodes.clone().for_each(|node| cluster.host(node).pause());
            cluster.sim.sleep(Duration::from_secs(seconds)).await;
            nodes.for_each(|node| cluster.host(node).resume());
            cluster.sim.sleep(Duration::from_secs(1)).await;
        }
        (1..=3).for_each(|node| cluster.host(node).disk().slow_down(SESSION));
        assert_eq!(cluster.create(1, "slow", 1, 1).await, None);
        cluster.sim.sleep(SESSION * 5).await;
        (1..=3).for_each(|node| cluster.host(node).disk().heal());
        cluster.sim.sleep(SESSION).await;

        assert_eq!(epochs().await, before);
        assert_eq!(cluster.create(1, "slow", 1, 1).await, Some(ErrorCode::TOPIC_ALREADY_EXISTS));
    });
}

#[test]
fn a_node_that_is_told_to_stop_hands_over_before_it_ends() {
    for seed in 0..10 {
        let cluster = Cluster::of_three(seed, "");
        cluster.sim.run(async {
            let active = cluster.quorum(1, CLIENTS).await.leader_id;
            cluster.host(active).kill();
            let ending = cluster.restart(active);
            cluster.until_in_sync(active, 3).await;
            let elect = ElectLeadersRequest { topic_partitions: None, ..Default::default() };
            cluster.ask(active, CLIENTS, &elect).await.unwrap();
            assert_eq!(cluster.leaders(active).await, Some(vec![1, 2, 3]));

            cluster.host(active).terminate();
            assert_eq!(ending.await, Some(Ok(())));

            let survivor = others(active)[0];
            assert!(!cluster.leaders(survivor).await.unwrap().contains(&active));
            until_all_partitions_take_writes(&cluster, survivor).await;
        });
    }
}

#[test]
fn a_node_stops_when_told_to_even_without_a_quorum() {
    let cluster = Cluster::of_three(1, "");
    cluster.sim.run(async {
        (1..=3).for_each(|node| cluster.host(node).kill());
        for wipes in [false, true] {
            if wipes {
                cluster.host(1).disk().wipe();
            }
            let ending = cluster.restart(1);
            cluster.sim.sleep(SESSION).await;

            cluster.host(1).terminate();

            assert_eq!(ending.await, Some(Ok(())));
        }
    });
}

#[test]
fn brokers_serve_without_a_quorum_and_fail_over_at_once_with_one() {
    let cluster = Cluster::new(1, THREE_VOTERS);
    (1..=3).for_each(|node| drop(cluster.start(node, CONTROLLER)));
    (4..=6).for_each(|node| drop(cluster.start(node, BROKER)));
    cluster.sim.run(async {
        cluster.until_brokers(4, &[4, 5, 6]).await;
        assert_eq!(cluster.create(5, "t", 3, 3).await, Some(ErrorCode::NONE));
        assert_eq!(cluster.leaders(5).await, Some(vec![4, 5, 6]));

        (1..=3).for_each(|node| cluster.host(node).kill());
        cluster.sim.sleep(SESSION * 3).await;
        until_all_partitions_take_writes(&cluster, 4).await;
        cluster.host(6).kill();
        (1..=3).for_each(|node| drop(cluster.restart(node)));
        let restarted_at = cluster.sim.now();
        cluster.until_brokers(4, &[4, 5]).await;
        assert!(cluster.sim.now() - restarted_at < SESSION / 3);

        cluster.host(5).kill();
        let killed_at = cluster.sim.now();
        until_all_partitions_take_writes(&cluster, 4).await;
        assert!(cluster.sim.now() - killed_at < AT_ONCE);
    });
}

#[test]
fn after_all_lose_power_the_longest_log_leads_and_not_the_first_one_back() {
    for seed in 0..9 {
        let cluster =
            Cluster::of_three(seed, "min.insync.replicas=3\nlog.flush.interval.messages=1");
        let (wiped, late) = (seed as i32 % 3 + 1, others(seed as i32 % 3 + 1)[0]);
        cluster.sim.run(async {
            for offset in 0..5 {
                assert_eq!(cluster.until(async || cluster.produce(1, 0).await).await, offset);
            }
            (1..=3).for_each(|node| cluster.host(node).power_loss());
            let files = cluster.host(wiped).disk().files("/data");
            let holds_records = |name: &str| name.contains("journal") || name.ends_with("0.log");
            let logs = files.iter().filter(|file| holds_records(&file.to_string_lossy()));
            assert!(logs.clone().next().is_some());
            logs.for_each(|file| cluster.host(wiped).disk().remove(file));

            others(late).into_iter().for_each(|node| drop(cluster.restart(node)));
            cluster.sim.sleep(SESSION * 2).await;
            assert_eq!(cluster.leaders(wiped).await, Some(vec![-1; 3]));
            cluster.restart(late);

            assert_eq!(cluster.until(async || cluster.produce(wiped, 0).await).await, 5);
        });
    }
}

#[test]
fn leaders_return_to_their_preferred_replicas_unasked() {
    let cluster = Cluster::of_three(1, "leader.imbalance.check.interval.seconds=5");
    cluster.sim.run(async {
        cluster.host(2).kill();
        cluster.until_in_sync(1, 2).await;
        cluster.restart(2);

        cluster.until(async || (cluster.leaders(1).await? == [1, 2, 3]).then_some(())).await;
    });
}

#[test]
fn a_partition_moves_to_other_brokers_with_its_records() {
    let cluster = Cluster::of_three(1, "");
    cluster.start(4, BROKER);
    cluster.sim.run(async {
        cluster.until_brokers(1, &[1, 2, 3, 4]).await;
        assert_eq!(cluster.until(async || cluster.produce(1, 0).await).await, 0);
        cluster.host(4).pause();
        let partitions =
            vec![ReassignablePartition { partition_index: 0, replicas: Some(vec![4]) }];
        let topics = vec![ReassignableTopic { name: "t".into(), partitions }];
        let moving = AlterPartitionReassignmentsRequest { topics, ..Default::default() };
        let list = ListPartitionReassignmentsRequest::default();

        let moved = cluster.ask(2, CLIENTS, &moving).await.unwrap();

        assert_eq!(moved.responses[0].partitions[0].error_code, ErrorCode::NONE);
        let listed = cluster.ask(3, CONTROLLERS, &list).await.unwrap();
        assert_eq!(listed.topics[0].partitions[0].adding_replicas, [4]);
        assert_eq!(cluster.until(async || cluster.produce(1, 0).await).await, 1);
        cluster.host(4).resume();
        cluster
            .until(async || (cluster.partitions(4).await?[0].replica_nodes == [4]).then_some(()))
            .await;
        assert_eq!(cluster.until(async || cluster.produce(4, 0).await).await, 2);
        assert!(cluster.ask(3, CLIENTS, &list).await.unwrap().topics.is_empty());
    });
}
