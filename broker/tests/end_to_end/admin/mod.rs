//! Settings that change while running, and Kafka's admin tools.

mod access;
mod broker_settings;
mod connect;
mod group_settings;
mod mirror_maker;
mod reassignment;
mod tools;
mod topic_settings;

use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::messages::CreateAclsRequest;
use kafka_protocol::messages::create_acls_request::AclCreation;

use crate::harness::*;

const NOT_ENOUGH_REPLICAS: i16 = 19;

/// A controller that outlives any of the brokers.
fn brokers_and_a_controller(brokers: usize) -> Cluster {
    Cluster::of(&[vec![Roles::Broker; brokers], vec![Roles::Controller]].concat())
}

const AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";

/// Lets `User:alice` read a resource, which has the type of its ACLs and a name.
#[track_caller]
fn let_alice_read(client: &mut Client, kind: i8, name: &str) {
    let (literal, read, allow) = (3, 3, 3);
    let acl = AclCreation::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_resource_pattern_type(literal)
        .with_principal(text("User:alice"))
        .with_host(text("*"))
        .with_operation(read)
        .with_permission_type(allow);
    let reply = client.call(3, &CreateAclsRequest::default().with_creations(vec![acl]));
    assert_eq!(only(reply.results).error_code, NONE);
}

/// As [`wait_until`], for Java servers, which take long to start and should not be asked too often.
#[track_caller]
fn await_server(what: &str, server: &mut Standalone, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + 4 * PATIENCE;
    while !holds() {
        server.assert_running();
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(200));
    }
}
