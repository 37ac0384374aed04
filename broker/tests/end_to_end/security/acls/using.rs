//! What ACLs mean for clients at work.

use kafka_protocol::messages::*;

use super::client_rows::{self, first_heartbeat, group};
use super::rights::*;
use crate::harness::*;

fn bits(operations: &[i8]) -> i32 {
    operations.iter().map(|operation| 1 << operation).sum()
}

#[test]
fn a_deny_beats_any_allow_and_a_change_holds_at_once_on_every_core() {
    on_one_node(|node| {
        let mut admin = node.with_acls().start().client();
        let topic = admin.create(&Topic::named("orders"), 2, &[]);
        let (exact, all) = (On::topic(&topic), On::Topic("*".into()));
        let prefix = |acl: create_acls_request::AclCreation| {
            acl.with_resource_name(text("ord")).with_resource_pattern_type(PREFIXED)
        };
        let mut alices = [node.client_as("alice"), node.client_as("alice")];
        let mut bob = node.client_as("bob");
        let write =
            |client: &mut Client| client.offer(&topic, 0, Batch::of(["a"]).encode()).error_code;

        for (acls, alice_may, bob_may) in [
            (vec![allow("alice", WRITE, &exact)], true, false),
            (vec![allow("*", ALL, &all), prefix(deny("alice", WRITE, &all))], false, true),
            (vec![prefix(allow("alice", ALL, &all)), deny("*", READ, &all)], true, false),
            (vec![allow("*", WRITE, &exact).with_host(text("192.0.2.1"))], false, false),
            (vec![allow("*", WRITE, &exact).with_host(text("127.0.0.1"))], true, true),
            (vec![], false, false),
        ] {
            admin.set_acls(acls.clone());
            let code = |may| if may { NONE } else { TOPIC_DENIED };
            // The second round meets what the first has left in the cores' memory.
            for _ in 0..2 {
                assert_eq!(alices.each_mut().map(write), [code(alice_may); 2], "{acls:?}");
                assert_eq!(write(&mut bob), code(bob_may), "{acls:?}");
            }
        }
    });
}

#[test]
fn a_fetch_session_follows_the_rights_and_writing_gives_none_to_read() {
    on_one_node(|node| {
        let mut admin = node.with_acls().start().client();
        let topic = admin.new_topic(1, &[]);
        let on = On::topic(&topic);
        admin.set_acls([allow("alice", READ, &on)]);
        let mut alice = node.client_as("alice");
        let session_id = alice.call(17, &topic.fetch([(0, 0)]).with_session_epoch(0)).session_id;
        let next = |epoch| topic.fetch([]).with_session_id(session_id).with_session_epoch(epoch);

        admin.set_acls([allow("alice", WRITE, &on)]);
        alice.append(&topic, 0, &Batch::of(["secret"]));
        let denied = only(fetched(alice.call(17, &next(1))));
        assert_eq!((denied.error_code, denied.high_watermark), (TOPIC_DENIED, -1));
        assert!(denied.records.unwrap_or_default().is_empty());

        admin.set_acls([allow("alice", READ, &on)]);
        assert_eq!(values(&batches(&only(fetched(alice.call(17, &next(2)))))), ["secret"]);
    });
}

#[test]
fn nothing_is_created_on_first_use_without_the_right_to_it() {
    on_one_node(|node| {
        let mut admin = node.with_acls().start().client();
        let (mut alice, topic) = (node.client_as("alice"), Topic::unknown());
        let on = On::topic(&topic);

        let find = message!(FindCoordinatorRequest { key: text("g") });
        assert_eq!(alice.call(3, &find).error_code, GROUP_DENIED);
        for acl in [allow("alice", WRITE, &on), allow("alice", CREATE, &On::Cluster)] {
            admin.set_acls([acl]);
            assert_eq!(only(alice.call(12, &topic.metadata()).topics).error_code, TOPIC_DENIED);
        }
        assert!(admin.call(12, &message!(MetadataRequest { topics: None })).topics.is_empty());

        admin.set_acls([allow("alice", WRITE, &on), allow("alice", CREATE, &on)]);
        wait_until("it is created", || {
            only(alice.call(12, &topic.metadata()).topics).error_code == NONE
        });
    });
}

#[test]
fn replies_list_the_allowed_operations_and_withhold_what_needs_more() {
    on_one_node(|node| {
        let mut admin = node.with_acls().start().client();
        let (topic, new) = (admin.new_topic(1, &[]), Topic::unknown());
        client_rows::prepare(&mut admin, &topic);
        admin.set_acls([
            allow("alice", WRITE, &On::topic(&topic)),
            allow("alice", ALTER_CONFIGS, &On::topic(&topic)),
            allow("alice", CREATE, &On::topic(&new)),
            allow("alice", ALL, &On::Group("g")),
            deny("alice", DELETE, &On::Group("g")),
            allow("alice", ALTER, &On::Cluster),
            allow("bob", IDEMPOTENT_WRITE, &On::Cluster),
            allow("bob", DELETE, &On::topic(&new)),
        ]);
        let (mut alice, mut bob) = (node.client_as("alice"), node.client_as("bob"));

        let on_topic = bits(&[WRITE, DESCRIBE, ALTER_CONFIGS, DESCRIBE_CONFIGS]);
        let metadata = topic.metadata().with_include_topic_authorized_operations(true);
        assert_eq!(only(alice.call(12, &metadata).topics).topic_authorized_operations, on_topic);
        let page = alice
            .call(0, &message!(DescribeTopicPartitionsRequest { response_partition_limit: 1 }));
        assert_eq!(page.next_cursor, None, "it would name a hidden topic");
        assert_eq!(only(page.topics).topic_authorized_operations, on_topic);
        let groups = message!(DescribeGroupsRequest {
            groups: vec![group("g")],
            include_authorized_operations: true
        });
        let on_group = bits(&[READ, DESCRIBE, DESCRIBE_CONFIGS, ALTER_CONFIGS]);
        assert_eq!(only(alice.call(5, &groups).groups).authorized_operations, on_group);
        let cluster =
            message!(DescribeClusterRequest { include_cluster_authorized_operations: true });
        assert_eq!(alice.call(1, &cluster).cluster_authorized_operations, bits(&[ALTER, DESCRIBE]));
        assert_eq!(bob.call(1, &cluster).cluster_authorized_operations, 0);

        let created = only(alice.call(7, &create_topics(vec![new.creatable(1, &[])])).topics);
        assert_eq!((created.error_code, created.topic_config_error_code), (NONE, TOPIC_DENIED));
        assert!(created.configs.unwrap_or_default().is_empty());

        let delete = |client: &mut Client, topic_id| {
            let topic = message!(delete_topics_request::DeleteTopicState { topic_id: topic_id });
            let request =
                message!(DeleteTopicsRequest { topics: vec![topic], timeout_ms: TIMEOUT_MS });
            let result = only(client.call(6, &request).responses);
            (result.error_code, result.name)
        };
        assert_eq!(delete(&mut bob, topic.id), (TOPIC_DENIED, None));
        assert_eq!(delete(&mut alice, topic.id), (TOPIC_DENIED, Some(topic.wire_name())));
        assert_eq!(delete(&mut bob, created.topic_id), (NONE, Some(new.wire_name())));
    });
}

#[test]
fn a_regular_expression_matches_only_topics_that_its_subscriber_may_describe() {
    on_one_node(|node| {
        let mut admin = node.with_acls().start().client();
        let [seen, hidden] = ["a1", "a2"].map(|name| admin.create(&Topic::named(name), 1, &[]));
        client_rows::prepare(&mut admin, &seen);
        let rights = |topics: [&str; 2]| {
            let topics = topics.map(|name| allow("alice", READ, &On::Topic(name.into())));
            topics.into_iter().chain([allow("alice", READ, &On::Group("c"))])
        };
        let mut alice = node.client_as("alice");
        let mut request = first_heartbeat("c").with_subscribed_topic_regex(Some(text("a.")));
        let mut expect = |topics: &[&Topic]| {
            let mut expected: Vec<_> = topics.iter().map(|topic| topic.id).collect();
            expected.sort();
            wait_until("the member has just its topics", || {
                let reply = alice.call(1, &request);
                assert_eq!(reply.error_code, NONE);
                let assigned = reply.assignment.unwrap().topic_partitions;
                let mut ids: Vec<_> = assigned.iter().map(|topic| topic.topic_id).collect();
                request.member_epoch = reply.member_epoch;
                request.topic_partitions = Some(Vec::from_iter(assigned.into_iter().map(|it| {
                    message!(consumer_group_heartbeat_request::TopicPartitions {
                        topic_id: it.topic_id,
                        partitions: it.partitions,
                    })
                })));
                ids.sort();
                ids == expected
            });
        };

        admin.set_acls(rights(["a1", "a4"]));
        expect(&[&seen]);
        let [_, later] = ["a3", "a4"].map(|name| admin.create(&Topic::named(name), 1, &[]));
        expect(&[&seen, &later]);
        admin.set_acls(rights(["a2", "a4"]));
        expect(&[&hidden, &later]);
    });
}
