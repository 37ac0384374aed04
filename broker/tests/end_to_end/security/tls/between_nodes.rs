//! Replication, transaction markers and the quorum over TLS.

use rcgen::{DnType, KeyPair};

use super::await_log;
use crate::harness::*;

#[test]
fn a_cluster_with_tls_everywhere_replicates_commits_transactions_and_fails_over() {
    let mut cluster = Cluster::of_three();
    cluster.with_tls(&Authority::new()).set("ssl.client.auth", "required");
    cluster.set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer");
    cluster.set("super.users", "User:CN=node").set("transaction.state.log.num.partitions", 1);
    cluster[2].set("ssl.enabled.protocols", "TLSv1.2");
    let topic = cluster.start().replicated_topic(3);

    let arguments = format!(
        "--topic {} --num-records 600 --record-size 5000 --throughput -1 --transactional-id tls \
         --transaction-duration-ms 45000 --producer.config {} --producer-props bootstrap.servers={} \
         partitioner.adaptive.partitioning.enable=false",
        topic.name,
        cluster[1].tls_properties(),
        cluster.servers(),
    );
    assert_mentions(&tool("ProducerPerformance", &arguments), &["600 records sent"]);
    let read = |cluster: &Cluster| {
        [0, 1, 2].map(|index| {
            let mut leader = cluster[cluster.leader(&topic, index)].client();
            wait_until("the marker has arrived", || {
                let partition = leader.fetch(&topic, index, 0);
                partition.high_watermark > 0
                    && partition.last_stable_offset == partition.high_watermark
            });
            leader.read_all(&topic, index).iter().map(Batch::encode).collect::<Vec<_>>()
        })
    };
    let written = read(&cluster);

    let controller = cluster.active_controller();
    cluster[controller].kill().wipe();
    cluster.await_in_sync(&topic);
    cluster.start().await_in_sync(&topic);
    wait_until("the new leaders serve all of it", || read(&cluster) == written);
    cluster.assert_running();
}

#[test]
fn a_controller_whose_certificate_names_another_host_is_not_joined_unless_checks_are_off() {
    let authority = Authority::new();
    let mut cluster = Cluster::of(&[Roles::Controller, Roles::Broker]);
    cluster.with_tls(&authority);
    let subject = [(DnType::CommonName, NODE_NAME)];
    let misnamed = authority.issue_for(KeyPair::generate().unwrap(), &subject, "elsewhere.invalid");
    replace_file(&cluster[1].dir().join("node.pem"), misnamed.pem());
    cluster[1].launch();
    cluster[2].launch();

    await_log(&cluster[2], "certificate not valid for name");
    assert!(!cluster[2].log().contains("listening on"));

    cluster[2]
        .kill()
        .set("listener.name.controller.ssl.endpoint.identification.algorithm", "")
        .start();
}

#[test]
fn a_broker_that_its_peers_would_refuse_does_not_start() {
    let mut cluster = Cluster::of_three();
    let node = cluster[1].with_tls(&Authority::new());
    replace_file(&node.dir().join("node.pem"), Authority::new().issue(NODE_NAME).pem());

    assert_mentions(&node.refusal(), &["listener PLAINTEXT", "other brokers would refuse"]);
}

#[test]
fn a_leader_is_turned_away_from_a_listener_for_clients() {
    on_one_node(|node| {
        let inside = Port::reserve();
        let brokers = format!("PLAINTEXT://{},INSIDE://{}", node.address(), inside.address());
        let listeners = format!("{brokers},CONTROLLER://{}", node.controller_address());
        node.with_tls(&Authority::new())
            .set("listeners", listeners)
            .set("advertised.listeners", brokers)
            .set("listener.security.protocol.map", "PLAINTEXT:SSL,INSIDE:PLAINTEXT,CONTROLLER:SSL")
            .set("inter.broker.listener.name", "INSIDE")
            .start();
        let empty_greeting = with_size_prefix(&[0x7c, 1, 0, 1, 0, 0, 0, 0, 0xff, 0xff]);

        for (mut client, reason) in [
            (node.client(), "has called on a listener for clients"),
            (Client::try_connect(inside.address()).unwrap(), "from another node cannot be read"),
        ] {
            client.write(&empty_greeting);
            assert!(client.is_closed());
            await_log(node, reason);
        }
    });
}
