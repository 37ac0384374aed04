//! Nodes that log in to each other, on every listener.

use kafka_protocol::messages::*;

use super::issuer::{Issuer, Key};
use super::users::{alter, describe, upsertion};
use super::*;
use crate::transactions::producer::{Producer, Protocol, patiently};

const CONTROLLER: &str = "listener.name.controller";

/// The harness keeps to PLAIN, whose sessions have no end.
pub(super) fn with_scram_between_controllers(node: &mut Node) -> &mut Node {
    let map = format!("PLAINTEXT:{0},CONTROLLER:{0}", node.sasl_protocol());
    node.with_sasl(&[])
        .set("listener.security.protocol.map", map)
        .set(&format!("{CONTROLLER}.sasl.enabled.mechanisms"), SCRAM_512)
        .set(
            &format!("{CONTROLLER}.scram-sha-512.sasl.jaas.config"),
            jaas(SCRAM_512, &jaas_user("node")),
        )
        .set("sasl.mechanism.controller.protocol", SCRAM_512)
}

/// Writes to every partition's leader in one transaction, and reads that back as committed.
pub(super) fn transact(cluster: &Cluster, topic: &Topic, value: &str) {
    let find = FindCoordinatorRequest::default().with_key_type(1).with_key(text("any"));
    assert_eq!(patiently(|| (cluster.client().call(3, &find).error_code, ())).0, NONE);
    let coordinator = &cluster[cluster.leader(&Topic::named("__transaction_state"), 0)];
    let mut producer = Producer::new(coordinator, Protocol::Version2);
    for index in 0..3 {
        let request = producer.produce_request(topic, index, value);
        producer.client = cluster[cluster.leader(topic, index)].client();
        assert_eq!(producer.produce_as(12, &request).0, NONE);
    }
    producer.client = coordinator.client();
    producer.end(true);
    for index in 0..3 {
        producer.client = cluster[cluster.leader(topic, index)].client();
        wait_until("the marker arrives", || {
            producer.client.read_committed(topic, index, 0).last().is_some_and(|last| last == value)
        });
    }
}

#[test]
fn a_new_cluster_replicates_transacts_and_fails_over_with_tls_scram_and_expiring_tokens() {
    if against_kafka() {
        return;
    }
    let (mut cluster, issuer) = (Cluster::of_three(), Issuer::start());
    cluster.with_tls(&Authority::new());
    issuer.with(|state| state.token_lifetime_ms = 4000);
    let client = format!("clientId=node clientSecret=\"{}\"", password_of("node"));
    for id in 1..=3 {
        format_with_users(&cluster[id], "", &["node"]);
        with_scram_between_controllers(&mut cluster[id])
            .trust_issuer(&format!("{}/keys", issuer.url))
            .set(&format!("{CONTROLLER}.connections.max.reauth.ms"), 6000)
            .set("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,OAUTHBEARER")
            .set("sasl.mechanism.inter.broker.protocol", "OAUTHBEARER")
            .set("sasl.oauthbearer.token.endpoint.url", format!("{}/token", issuer.url))
            .set(
                "listener.name.plaintext.oauthbearer.sasl.jaas.config",
                jaas("OAUTHBEARER", &client),
            )
            .set("auto.leader.rebalance.enable", false)
            .set("transaction.state.log.num.partitions", 1);
    }
    let topic = cluster.start().replicated_topic(3);
    transact(&cluster, &topic, "first");

    let issued = issuer.with(|state| state.tokens_issued);
    wait_until("the nodes renew their tokens", || issuer.with(|it| it.tokens_issued) >= issued + 4);
    transact(&cluster, &topic, "renewed");

    assert_eq!(only(alter(&mut cluster.client(), &[], vec![upsertion("ann", 1, 4096)])).1, NONE);
    let leader = cluster.active_controller();
    cluster[leader].kill();
    cluster.await_in_sync(&topic);
    cluster.start().await_in_sync(&topic);
    for node in cluster.brokers() {
        assert_eq!(node.stranger().scram(SCRAM_256, "ann", &password_of("ann")).error_code, NONE);
        assert!(!node.log().contains("hunter2"));
    }
    let values = cluster.values(&topic, 0);
    assert!(["first", "renewed"].iter().all(|it| values.iter().any(|value| value == it)));
}

#[test]
fn the_controllers_listener_serves_nothing_before_a_login_and_a_wrong_node_says_why() {
    if against_kafka() {
        return;
    }
    let mut cluster = Cluster::of(&[Roles::Controller, Roles::Broker]);
    format_with_users(&cluster[1], "", &["node"]);
    with_scram_between_controllers(&mut cluster[1]).start();
    let key = format!("{CONTROLLER}.scram-sha-512.sasl.jaas.config");
    let wrong = jaas(SCRAM_512, "username=node password=wrong-hunter2");
    with_scram_between_controllers(&mut cluster[2]).set(&key, wrong).launch();

    await_line(&cluster[2], &["WARN", "turns this node away", "SCRAM-SHA-512"]);
    await_line(&cluster[1], &["audit", "node", "CONTROLLER", "is wrong"]);
    let connect = || Client::try_connect(cluster[1].controller_address()).unwrap();
    let request = DescribeClusterRequest::default().with_endpoint_type(2);
    assert!(connect().try_call(1, &request).is_err());
    let mut tool = connect();
    assert_eq!(tool.scram(SCRAM_512, "node", &password_of("node")).error_code, NONE);
    assert_eq!(tool.call(1, &request).cluster_id, text(CLUSTER_ID));

    with_scram_between_controllers(cluster[2].kill()).start();
}

#[test]
fn voters_formatted_with_different_users_agree_on_one_set_and_a_wiped_one_learns_it() {
    if against_kafka() {
        return;
    }
    let mut cluster = Cluster::with_bootstrap_servers(&[Roles::Combined; 3]);
    let voter = |node: &Node| format!("{}:Y29yZWxhbmUtZGlzay{}AAA", node.as_voter(), node.id);
    let voters: Vec<_> = cluster.controllers().map(voter).collect();
    let flag = format!("--initial-controllers {}", voters.join(","));
    for id in 1..=3 {
        format_with_users(&cluster[id], &flag, &["node", &format!("only-{id}")]);
        with_scram_between_controllers(&mut cluster[id]);
    }
    cluster.start();

    let users = |id: i32| describe(&mut cluster[id].client(), None);
    wait_until("all know the same users", || users(1) == users(2) && users(2) == users(3));
    let agreed = users(1);
    assert_eq!(agreed.len(), 2);

    // A voter with an empty disk knows no user until it has called the others.
    cluster[3].kill().wipe();
    assert_eq!(describe(&mut cluster.start()[3].client(), None), agreed);
}

#[test]
fn a_node_logs_in_with_the_token_in_a_file_once_that_holds_a_good_one() {
    if against_kafka() {
        return;
    }
    let (mut cluster, key) = (Cluster::of(&[Roles::Controller, Roles::Broker]), Key::new("one"));
    let (keys_url, file) = (key.publish_to(&cluster[1]), cluster[1].dir().join("token"));
    replace_file(&file, Key::new("withdrawn").token("node"));
    for id in [1, 2] {
        cluster[id]
            .trust_issuer(&keys_url)
            .set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT")
            .set("sasl.enabled.mechanisms", "OAUTHBEARER")
            .set("sasl.mechanism.controller.protocol", "OAUTHBEARER")
            .set("sasl.oauthbearer.token.endpoint.url", format!("file:{}", file.display()))
            .launch();
    }
    await_line(&cluster[2], &["turns this node away", "invalid_token"]);

    replace_file(&file, key.token("node") + "\n");

    cluster[2].await_serving();
}
