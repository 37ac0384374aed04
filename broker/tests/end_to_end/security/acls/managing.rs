//! Creating, listing and deleting ACLs, and the audit log.

use kafka_protocol::messages::*;

use super::rights::*;
use crate::harness::*;

const SECURITY_DISABLED: i16 = 54;

fn topic(name: &str) -> On {
    On::Topic(name.into())
}

#[test]
fn filters_select_by_pattern_and_invalid_acls_fail_alone() {
    on_one_node(|node| {
        let mut admin = node.with_acls().start().client();
        let creations = vec![
            allow("alice", READ, &topic("orders")),
            allow("alice", ANY, &topic("orders")),
            allow("bob", READ, &topic("ord")).with_resource_pattern_type(PREFIXED),
            allow("bob", READ, &topic("")),
            deny("bob", WRITE, &topic("*")),
            allow("bob", READ, &topic("ord")),
        ];
        let results = admin.call(1, &message!(CreateAclsRequest { creations: creations })).results;
        let codes: Vec<_> = results.iter().map(|it| it.error_code).collect();
        assert_eq!(codes, [NONE, INVALID_REQUEST, NONE, INVALID_REQUEST, NONE, NONE]);

        let mut list = |pattern_type, name| {
            let request = describe_everything()
                .with_pattern_type_filter(pattern_type)
                .with_resource_name_filter(Some(text(name)));
            let resources = admin.call(2, &request).resources.into_iter();
            let mut found: Vec<_> =
                resources.map(|it| format!("{} {}", it.resource_name, it.pattern_type)).collect();
            found.sort();
            found
        };
        assert_eq!(list(MATCH, "orders"), ["* 3", "ord 4", "orders 3"]);
        assert_eq!(list(ANY, "ord"), ["ord 3", "ord 4"]);
        assert_eq!(list(LITERAL, "ord"), ["ord 3"]);
        assert!(list(PREFIXED, "orders").is_empty());

        let filters = vec![
            delete_everything().with_operation(99),
            delete_everything().with_permission_type(DENY),
        ];
        let results =
            admin.call(3, &message!(DeleteAclsRequest { filters: filters })).filter_results;
        assert_eq!(results[0].error_code, INVALID_REQUEST);
        let gone = only(&results[1].matching_acls);
        assert_eq!(
            (&*gone.resource_name, &*gone.principal, gone.operation),
            ("*", "User:bob", WRITE)
        );
        assert_eq!(admin.acl_count(), 3);
    });
}

#[test]
fn without_an_authorizer_there_are_no_acls_to_manage() {
    on_one_node(|node| {
        let mut client = node.start().client();
        let create = message!(CreateAclsRequest { creations: vec![allow("a", READ, &topic("t"))] });
        let delete = message!(DeleteAclsRequest { filters: vec![delete_everything()] });

        assert_eq!(client.call(3, &describe_everything()).error_code, SECURITY_DISABLED);
        assert_eq!(only(client.call(3, &create).results).error_code, SECURITY_DISABLED);
        assert_eq!(only(client.call(3, &delete).filter_results).error_code, SECURITY_DISABLED);
    });
}

#[test]
fn another_authorizer_class_stops_the_start() {
    on_one_node(|node| {
        let said = node.set("authorizer.class.name", "com.example.Authorizer").refusal();
        assert_mentions(&said, &["authorizer.class.name", AUTHORIZER]);
    });
}

#[test]
fn ten_thousand_acls_hold_from_the_first_request_after_a_crash() {
    on_one_node(|node| {
        node.with_acls().set("allow.everyone.if.no.acl.found", true);
        let mut admin = node.start().client();
        let (open, closed) = (admin.new_topic(1, &[]), admin.new_topic(1, &[]));
        admin.add_acls((0..10_000).map(|n| allow("bob", READ, &topic(&format!("other-{n}")))));
        admin.add_acls([allow("bob", READ, &On::topic(&closed))]);

        node.kill().launch();
        let mut alice = None;
        // The killed process's socket may linger, and takes connections that it never answers.
        wait_until("the node answers", || {
            alice = Client::try_connect(node.address()).ok();
            alice.as_mut().is_some_and(|it| it.try_call(0, &ApiVersionsRequest::default()).is_ok())
        });
        let mut alice = alice.unwrap();
        alice.log_in("alice");

        assert_eq!(alice.describe(&closed).error_code, TOPIC_DENIED);
        assert_eq!(alice.describe(&open).error_code, NONE);
        assert_eq!(node.client().acl_count(), 10_001);
    });
}

#[test]
fn denials_reach_the_audit_log_as_plain_text_and_a_flood_is_only_counted() {
    on_one_node(|node| {
        let mut alice = node.with_acls().start().client_as("alice");
        let forged = Topic::named(&format!("a\nFORGED \x1b[31m{}", "x".repeat(30_000)));

        assert_eq!(alice.offer(&forged, 0, Batch::of(["a"]).encode()).error_code, TOPIC_DENIED);
        wait_until("the denial is logged", || node.log().contains("FORGED"));
        let log = node.log();
        let line = only(log.lines().filter(|line| line.contains("FORGED")));
        assert_mentions(line, &["denied Write on Topic:", "User:alice", "127.0.0.1", "PRODUCE"]);
        assert!(line.len() < 1000 && !line.contains("\x1b[31m"), "{line}");

        let many = (0..5000).flat_map(|n| Topic::named(&format!("flood{n}")).metadata().topics);
        let reply =
            alice.call(12, &message!(MetadataRequest { topics: Some(many.flatten().collect()) }));
        assert!(reply.topics.iter().all(|topic| topic.error_code == TOPIC_DENIED));
        wait_until("the rest is counted", || node.log().contains("that came too fast"));
        assert!(node.log().matches("flood").count() < 5000);
    });
}
