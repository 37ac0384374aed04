//! Nodes fail while a Java producer and consumer are busy.

use crate::harness::*;

const PER_SECOND: usize = 5000;

/// Runs `faults` under load, after which nothing may be lost, doubled or out of order, and the
/// replicas must end up alike.
fn survives(
    mut cluster: Cluster,
    client_settings: &str,
    faults: impl FnOnce(&mut Cluster, &Topic, &mut Load),
) {
    let topic = cluster.start().replicated_topic(6);
    let mut load = Load::start(&cluster, &topic, PER_SECOND, client_settings);

    faults(&mut cluster, &topic, &mut load);

    cluster.await_in_sync(&topic);
    load.await_progress();
    let sent = load.finish(&cluster);
    let brokers: Vec<_> = cluster.brokers().map(|node| node.id).collect();
    for &id in &brokers {
        wait_until("a replica's segment holds it all", || {
            let batches = cluster[id].stored_batches(&topic);
            batches.last().is_some_and(|last| last.next_offset() as usize >= sent.div_ceil(6))
        });
        assert_same(&values(&cluster[id].stored_batches(&topic)), (0..sent).step_by(6));
    }
    cluster.assert_running();
}

fn kill_and_bring_back(id: i32, cluster: &mut Cluster, topic: &Topic, load: &mut Load) {
    cluster[id].kill();
    load.await_progress();
    cluster.start().await_in_sync(topic);
    load.await_progress();
}

#[test]
fn killing_the_leader_again_and_again_loses_nothing() {
    survives(Cluster::of_three(), "", |cluster, topic, load| {
        for _ in 0..3 {
            kill_and_bring_back(cluster.leader(topic, 0), cluster, topic, load);
        }
    });
}

#[test]
fn killing_the_active_controller_again_and_again_loses_nothing() {
    survives(Cluster::of_three(), "", |cluster, topic, load| {
        for _ in 0..3 {
            kill_and_bring_back(cluster.active_controller(), cluster, topic, load);
        }
    });
}

#[test]
fn killing_all_nodes_at_once_loses_nothing() {
    survives(Cluster::of_three(), "", |cluster, _, load| {
        for id in 1..=3 {
            cluster[id].kill();
        }
        cluster.start();
        load.await_progress();
    });
}

#[test]
fn pausing_the_leader_and_then_the_active_controller_loses_nothing() {
    let mut cluster = Cluster::of_three();
    cluster.set("broker.session.timeout.ms", 3000).set("broker.heartbeat.interval.ms", 500);
    // By default a client waits 30 seconds for a node that says nothing.
    let impatient = "request.timeout.ms=1500 metadata.max.age.ms=1000";
    survives(cluster, impatient, |cluster, topic, load| {
        let victims: [fn(&Cluster, &Topic) -> i32; 2] =
            [|cluster, topic| cluster.leader(topic, 0), |cluster, _| cluster.active_controller()];
        for victim in victims {
            let id = victim(cluster, topic);
            cluster[id].pause();
            cluster.await_in_sync(topic);
            load.await_progress();
            cluster[id].resume();
            cluster.await_in_sync(topic);
        }
    });
}

#[test]
fn a_rolling_restart_gives_a_default_producer_no_failed_send() {
    survives(Cluster::of_three(), "", |cluster, topic, load| {
        for id in 1..=3 {
            cluster[id].stop();
            load.await_progress();
            cluster.start().await_in_sync(topic);
        }
    });
}

#[test]
fn with_separate_roles_data_flows_while_the_quorum_has_no_majority() {
    let roles = [[Roles::Controller; 3], [Roles::Broker; 3]].concat();
    survives(Cluster::of(&roles), "", |cluster, topic, load| {
        assert_eq!(cluster.client().broker_ids(), [4, 5, 6]);
        let active = cluster.active_controller();
        cluster[active].kill();
        cluster[active % 3 + 1].kill();
        load.await_progress();

        cluster.start();
        kill_and_bring_back(cluster.leader(topic, 0), cluster, topic, load);
    });
}

#[test]
fn with_three_replicas_in_sync_the_data_survives_the_loss_of_two_disks() {
    let mut cluster =
        Cluster::of(&[Roles::Broker, Roles::Broker, Roles::Broker, Roles::Controller]);
    let topic = cluster.start().topic_on(&[1, 2, 3], &[("min.insync.replicas", "2")]);
    cluster.append(&topic, 0, &Batch::of(["a", "b"]));

    cluster[1].kill().wipe();
    cluster[2].kill().wipe();
    cluster.start().await_in_sync(&topic);
    cluster[3].kill();

    assert_eq!(cluster.values(&topic, 0), ["a", "b"]);
}
