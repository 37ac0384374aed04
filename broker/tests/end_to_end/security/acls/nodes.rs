//! Only a principal with ClusterAction is taken for a node.

use corelane_quorum::{Levels, Request, peer::Frame, seal};

use super::rights::*;
use crate::harness::*;

const PUSHES: i16 = 0x7C02;

/// Whether the node answers the greeting rather than hang up.
fn is_welcome(client: &mut Client, hello: &[u8]) -> bool {
    client.write(hello);
    client.read_frame().is_ok()
}

fn all_but_cluster_action(
    user: &str,
) -> [kafka_protocol::messages::create_acls_request::AclCreation; 3] {
    [
        allow(user, ALL, &On::Topic("*".into())),
        allow(user, ALL, &On::Cluster),
        deny(user, CLUSTER_ACTION, &On::Cluster),
    ]
}

#[test]
fn a_client_cannot_pose_as_a_leader() {
    on_one_node(|node| {
        let mut admin = node.with_acls().start().client();
        let hello = leader_hello(&mut admin, Levels::KNOWN);
        let no_pushes = private_request(PUSHES, &with_size_prefix(&seal(&Vec::<u64>::new())));

        admin.set_acls(all_but_cluster_action("alice"));
        assert!(!is_welcome(&mut node.client_as("alice"), &hello));
        assert!(!is_welcome(&mut node.client_as("alice"), &no_pushes));
        wait_until("it is logged", || node.log().contains("denied ClusterAction on Cluster"));

        admin.set_acls([allow("alice", CLUSTER_ACTION, &On::Cluster)]);
        let mut leader = node.client_as("alice");
        assert!(is_welcome(&mut leader, &hello) && is_welcome(&mut leader, &no_pushes));
        admin.set_acls([]);
        assert!(!is_welcome(&mut leader, &no_pushes), "an open link has outlived its right");
    });
}

#[test]
fn a_client_cannot_pose_as_a_member_of_the_cluster() {
    on_one_node(|node| {
        let mut admin = node.with_acls().start().client();
        let connect = || Client::try_connect(node.controller_address()).unwrap();

        admin.set_acls(all_but_cluster_action("ANONYMOUS"));
        assert!(!is_welcome(&mut connect(), &controller_hello(Levels::KNOWN)));

        admin.set_acls([allow("ANONYMOUS", CLUSTER_ACTION, &On::Cluster)]);
        let mut member = connect();
        assert!(is_welcome(&mut member, &controller_hello(Levels::KNOWN)));
        admin.set_acls([allow("bob", READ, &On::Cluster)]);
        let request = Request::DeleteAcls(vec![Default::default()]);
        member.write(&private_request(CONTROLLER_PEER, &seal(&Frame::Ask { id: 1, request })));
        while member.read_frame().is_ok() {}
        assert_eq!(admin.acl_count(), 1, "an open link has outlived its right");
    });
}

#[test]
fn a_new_cluster_forms_on_super_users_and_then_replicates_and_shares_its_acls() {
    if against_kafka() {
        return;
    }
    let mut cluster = Cluster::of(&[Roles::Controller, Roles::Combined, Roles::Combined]);
    for id in [2, 3] {
        cluster[id].with_acls();
    }
    cluster
        .set("authorizer.class.name", AUTHORIZER)
        .set("super.users", "User:admin;User:ANONYMOUS");
    let topic = cluster.start().replicated_topic(1);
    let leader = cluster.leader(&topic, 0);

    cluster[5 - leader].client().set_acls([allow("alice", WRITE, &On::topic(&topic))]);

    let mut alice = cluster[leader].client_as("alice");
    wait_until("the leader has the ACL", || alice.describe(&topic).error_code == NONE);
    alice.append(&topic, 0, &Batch::of(["replicated"]));
    assert_eq!(alice.fetch(&topic, 0, 0).error_code, TOPIC_DENIED);
}

#[test]
fn a_controller_goes_by_its_acls_only_once_it_has_caught_up() {
    if against_kafka() {
        return;
    }
    let mut cluster = Cluster::of(&[Roles::Controller; 2]);
    cluster.set("authorizer.class.name", AUTHORIZER).set("super.users", "User:ANONYMOUS").start();
    let connect = |node: &Node| Client::try_connect(node.controller_address()).unwrap();
    connect(&cluster[1]).add_acls([allow("ANONYMOUS", ALL, &On::Cluster)]);
    let describe = |node: &Node| connect(node).call(3, &describe_everything()).error_code;
    cluster[1].stop();
    cluster[2].kill();

    cluster[1].unset("super.users").start();
    assert_eq!(describe(&cluster[1]), CLUSTER_DENIED);
    assert!(!is_welcome(&mut connect(&cluster[1]), &controller_hello(Levels::KNOWN)));
    wait_until("it says why", || cluster[1].log().contains("only super.users may act"));

    // The other one still lets it in, so the two find each other.
    cluster[2].start();
    wait_until("its ACLs count", || describe(&cluster[1]) == NONE);
}

#[test]
fn a_broker_joins_once_an_acl_gives_it_cluster_action() {
    if against_kafka() {
        return;
    }
    let mut cluster = Cluster::of(&[Roles::Controller, Roles::Broker]);
    cluster.set("authorizer.class.name", AUTHORIZER);
    let connect = |node: &Node| Client::try_connect(node.controller_address()).unwrap();
    cluster[1].set("super.users", "User:ANONYMOUS").start();
    connect(&cluster[1]).add_acls([allow("ANONYMOUS", ALTER, &On::Cluster)]);
    cluster[1].stop().unset("super.users").start();

    cluster[2].launch();
    wait_until("the broker is turned away", || {
        let log = cluster[1].log();
        log.lines().any(|line| line.contains("denied ClusterAction") && line.contains("no ACL"))
    });
    connect(&cluster[1]).add_acls([allow("ANONYMOUS", CLUSTER_ACTION, &On::Cluster)]);

    assert_eq!(cluster[2].await_serving().client().acl_count(), 2);
}
