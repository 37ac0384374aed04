//! What those without rights can take from a controller.

use kafka_protocol::messages::*;

use super::acls::rights::*;
use crate::harness::*;

fn connect(node: &Node) -> Client {
    Client::try_connect(node.controller_address()).unwrap()
}

fn is_served(client: &mut Client) -> bool {
    client.try_call(0, &ApiVersionsRequest::default()).is_ok()
}

#[test]
fn a_crowd_of_idle_connections_keeps_out_neither_a_node_nor_a_tool() {
    if against_kafka() {
        return;
    }
    let mut cluster = Cluster::of(&[Roles::Controller, Roles::Broker]);
    cluster[1].start();
    let crowd = |node: &Node| {
        let served = || {
            let mut client = connect(node);
            assert!(is_served(&mut client));
            client
        };
        Vec::from_iter(std::iter::repeat_with(served).take(140))
    };

    let mut first = crowd(&cluster[1]);
    assert!(first[0].is_closed());
    cluster.start();
    let mut second = crowd(&cluster[1]);

    assert!(first[139].is_closed() && is_served(&mut second[139]));
    cluster.replicated_topic(1);
}

#[test]
fn the_limits_on_connections_hold_on_the_controller_listener() {
    for key in ["max.connections.per.ip", "listener.name.controller.max.connections"] {
        on_one_node(|node| {
            let mut only = connect(node.set(key, 1).start());
            assert!(is_served(&mut only));
            assert!(!is_served(&mut connect(node)), "{key}");

            drop(only);
            wait_until("the next one is taken", || is_served(&mut connect(node)));
        });
    }
}

#[test]
fn an_idle_tool_is_closed_after_connections_max_idle_ms() {
    on_one_node(|node| {
        node.set("connections.max.idle.ms", 1000).start();
        let mut tool = connect(node);
        assert!(is_served(&mut tool) && tool.is_closed());
    });
}

#[test]
fn a_large_frame_takes_a_right_on_the_cluster() {
    on_one_node(|node| {
        let mut admin = node.with_acls().start().client();
        let large = describe_everything().with_principal_filter(Some(text(&"x".repeat(30_000))));
        let large = large.with_host_filter(Some(text(&"x".repeat(30_000))));
        let large = large.with_resource_name_filter(Some(text(&"x".repeat(30_000))));
        let mut patient = connect(node);

        assert_eq!(patient.call(3, &describe_everything()).error_code, CLUSTER_DENIED);
        assert!(connect(node).try_call(3, &large).is_err());

        admin.add_acls([allow("ANONYMOUS", DESCRIBE, &On::Cluster)]);
        assert_eq!(patient.call(3, &large).error_code, NONE);
    });
}
