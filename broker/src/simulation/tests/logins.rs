//! Clusters whose nodes log in to each other, in sessions that last two seconds.

use std::time::Duration;

use crate::simulation::{
    cluster::Shape, scenario::Scenario, seeds::for_each_seed, topics::TopicPlan,
};

const PORTS_BETWEEN_NODES: [u16; 2] = [9093, 9094];
const SETTINGS: &str = "\
    listeners=PLAINTEXT://:9092,CONTROLLER://:9093,NODES://:9094
    listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT,NODES:SASL_PLAINTEXT
    inter.broker.listener.name=NODES
    sasl.enabled.mechanisms=PLAIN
    sasl.mechanism.inter.broker.protocol=PLAIN
    sasl.mechanism.controller.protocol=PLAIN
    connections.max.reauth.ms=2000
    sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
        username=node password=secret user_node=secret;";

fn with_logins(mut scenario: Scenario) -> Scenario {
    scenario.settings.push(SETTINGS.to_owned());
    scenario
}

pub(super) fn on_three_nodes(seed: u64) {
    with_logins(Scenario::draw(seed, Shape::combined(3))).run();
}

#[test]
fn busy_links_renew_their_sessions_without_reconnecting() {
    let scenario = Scenario::plain(0, Shape::combined(3), TopicPlan::plain("busy", 3, 2));
    with_logins(scenario).run_with(async |run| {
        let made = || PORTS_BETWEEN_NODES.map(|port| run.cluster.sim.connections_made_to(port));
        run.settled().await;
        let before = made();
        assert!(before.iter().all(|count| *count > 0));

        run.sleep(Duration::from_secs(7)).await;

        assert_eq!(made(), before);
    });
}

#[test]
fn nodes_that_log_in_keep_their_promises() {
    for_each_seed(0..6, on_three_nodes);
}
