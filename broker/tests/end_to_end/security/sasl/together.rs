//! TLS, logins, ACLs and quotas at once, with a controller that is no broker.

use kafka_protocol::messages::*;

use super::cluster::{transact, with_scram_between_controllers};
use super::*;
use crate::security::acls::rights::*;
use crate::security::quotas;

#[test]
fn a_cluster_with_every_protection_forms_serves_and_comes_back_from_a_crash() {
    if against_kafka() {
        return;
    }
    let mut cluster = Cluster::of(&[Roles::Controller, Roles::Broker, Roles::Broker]);
    cluster.with_tls(&Authority::new());
    format_with_users(&cluster[1], "", &["node", "ann"]);
    for id in 1..=3 {
        with_scram_between_controllers(&mut cluster[id]);
    }
    let own_login = jaas(SCRAM_512, &jaas_user("node"));
    cluster
        .set("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-512")
        .set("sasl.mechanism.inter.broker.protocol", SCRAM_512)
        .set("listener.name.plaintext.scram-sha-512.sasl.jaas.config", own_login)
        .set("authorizer.class.name", AUTHORIZER)
        .set("super.users", "User:admin;User:node")
        .set("auto.leader.rebalance.enable", false)
        .set("transaction.state.log.num.partitions", 1)
        .set("transaction.state.log.replication.factor", 2);
    let topic = cluster.start().replicated_topic(3);

    let mut admin = cluster.client();
    for (user, key, rate) in
        [("node", "request_percentage", 1e-9), ("ann", "producer_byte_rate", 1000.0)]
    {
        assert_eq!(quotas::alter(&mut admin, &[("user", Some(user))], key, Some(rate)), NONE);
    }
    admin.add_acls([allow("ann", WRITE, &On::topic(&topic))]);
    for node in cluster.brokers() {
        wait_until("the broker has the ACL", || node.client().acl_count() == 1);
    }
    transact(&cluster, &topic, "first");
    transact(&cluster, &topic, "the nodes' own requests are not throttled");

    for id in 1..=3 {
        cluster[id].kill();
    }
    cluster.start().await_in_sync(&topic);

    let mut ann = cluster[cluster.leader(&topic, 0)].stranger();
    assert_eq!(ann.scram(SCRAM_512, "ann", &password_of("ann")).error_code, NONE);
    assert_eq!(ann.fetch(&topic, 0, 0).error_code, TOPIC_DENIED);
    let reply = ann.call(12, &topic.produce([(0, Batch::filler(300_000).encode())]).with_acks(1));
    assert!(reply.throttle_time_ms > 0);
    assert_eq!(only(produced(reply)).error_code, NONE);
    assert!((1..=3).all(|id| !cluster[id].log().contains("hunter2")));
}

#[test]
fn requests_that_only_nodes_may_send_count_against_the_quota_of_anyone_else() {
    on_one_node(|node| {
        let mut admin = node.with_acls().start().client();
        quotas::alter(&mut admin, &[("user", None)], "request_percentage", Some(1e-12));
        let ask = |user| node.client_as(user).call(4, &AddPartitionsToTxnRequest::default());

        wait_until("the denied request is throttled", || {
            let reply = ask("alice");
            reply.error_code == CLUSTER_DENIED && reply.throttle_time_ms > 0
        });
        assert_eq!(ask(ADMIN).throttle_time_ms, 0);
    });
}
