//! Kafka's own tools and clients under ACLs.

use std::fs;

use super::rights::*;
use crate::harness::*;

/// The path of a client's settings.
fn settings_of(node: &Node, user: &str) -> String {
    let path = node.dir().join(format!("{user}.properties"));
    let settings = format!(
        "bootstrap.servers={}\n\
         security.protocol=SASL_PLAINTEXT\n\
         sasl.mechanism=PLAIN\n\
         sasl.jaas.config={}\n",
        node.address(),
        jaas("PLAIN", &jaas_user(user)),
    );
    fs::write(&path, settings).unwrap();
    path.display().to_string()
}

fn arguments(node: &Node, user: &str, more: &str) -> String {
    let settings = settings_of(node, user);
    format!("--bootstrap-server {} --command-config {settings} {more}", node.address())
}

#[test]
fn kafka_acls_adds_lists_and_removes() {
    on_one_node(|node| {
        node.with_acls().set("super.users", "User:admin;User:ANONYMOUS").start();
        let acls = |more| tool("AclCommand", &arguments(node, "admin", more));

        acls(
            "--add --allow-principal User:alice --producer --topic ord --resource-pattern-type prefixed",
        );
        acls("--add --deny-principal User:bob --deny-host 192.0.2.1 --operation Read --group g");
        let listed = acls("--list --topic orders --resource-pattern-type match");
        assert_mentions(
            &listed,
            &["name=ord, patternType=PREFIXED", "User:alice", "operation=WRITE"],
        );
        assert!(!listed.contains("User:bob"), "{listed}");
        let refused = start_tool("AclCommand", &arguments(node, "alice", "--list")).complaint();
        assert_mentions(&refused, &["This needs Describe on Cluster"]);

        acls("--remove --force --topic ord --resource-pattern-type prefixed");
        let on_controller = format!("--bootstrap-controller {} --list", node.controller_address());
        let listed = tool("AclCommand", &on_controller);
        assert_mentions(
            &listed,
            &["User:bob, host=192.0.2.1, operation=READ, permissionType=DENY"],
        );
        assert!(!listed.contains("User:alice"), "{listed}");
    });
}

#[test]
fn write_on_a_topic_is_all_that_a_java_producer_needs_and_others_see_no_topic() {
    on_one_node(|node| {
        let mut admin = node.with_acls().start().client();
        let (topic, missing) = (admin.new_topic(1, &[]), Topic::unknown());
        admin.set_acls([allow("alice", WRITE, &On::topic(&topic))]);

        let (name, settings) = (&topic.name, settings_of(node, "alice"));
        let load = "--num-records 5 --record-size 10 --throughput -1";
        tool("ProducerPerformance", &format!("--topic {name} {load} --producer.config {settings}"));
        let stored = admin.read_all(&topic, 0);
        assert_eq!(values(&stored).len(), 5);
        assert!(stored.iter().all(|batch| batch.producer_id >= 0), "it should be idempotent");

        let mut bob = node.client_as("bob");
        let [real, unreal] = [&topic, &missing].map(|it| bob.describe(it).with_name(None));
        assert_eq!((real.error_code, &real), (TOPIC_DENIED, &unreal));
        let list = |user| tool("TopicCommand", &arguments(node, user, "--list"));
        assert_eq!((list("alice").trim(), list("bob").trim()), (name.as_str(), ""));
    });
}
