//! Committed offsets, the admin requests, and the topic that holds it all.

use kafka_protocol::messages::offset_delete_request::*;
use kafka_protocol::messages::offset_fetch_request::*;
use kafka_protocol::messages::*;

use super::requests::*;
use super::*;

#[test]
fn the_first_lookup_creates_an_internal_topic_that_clients_cannot_write_to_or_grow() {
    on_one_node(|node| {
        let (mut client, topic) = (node.start().client(), Topic::named("__consumer_offsets"));
        let port = i32::from(node.address().port());
        for version in 0..=3 {
            let reply =
                client.call(version, &FindCoordinatorRequest::default().with_key(text("a")));
            assert_eq!((reply.error_code, &*reply.host, reply.port), (NONE, "127.0.0.1", port));
        }
        let many =
            FindCoordinatorRequest::default().with_coordinator_keys(vec![text("a"), text("b")]);
        for version in 4..=6 {
            let found = client.call(version, &many).coordinators;
            assert!(found.iter().map(|it| (&*it.key, it.port)).eq([("a", port), ("b", port)]));
        }
        let unknown_type = client.call(4, &many.with_key_type(9)).coordinators;
        assert_eq!(unknown_type[0].error_code, INVALID_REQUEST);

        let described = client.describe(&topic);
        assert_eq!((described.is_internal, described.partitions.len()), (true, 50));
        let topic = Topic { id: described.topic_id, ..topic };
        let refused = client.offer(&topic, 0, Batch::of(["x"]).encode());
        assert_eq!(refused.error_code, INVALID_TOPIC_EXCEPTION);
        let more = create_partitions_request::CreatePartitionsTopic::default();
        let more = more.with_name(topic.wire_name()).with_count(51).with_assignments(None);
        let grow = CreatePartitionsRequest::default().with_timeout_ms(TIMEOUT_MS);
        let refused = only(client.call(3, &grow.with_topics(vec![more])).results);
        assert_eq!(refused.error_code, INVALID_TOPIC_EXCEPTION);
    });
}

#[test]
fn a_replication_factor_that_was_set_is_waited_for() {
    on_one_node(|node| {
        let mut client = node.set("offsets.topic.replication.factor", 3).start().client();

        let reply = client.call(3, &FindCoordinatorRequest::default().with_key(text("a")));

        assert_eq!(reply.error_code, COORDINATOR_NOT_AVAILABLE);
        assert_mentions(&reply.error_message.unwrap(), &["__consumer_offsets", "3"]);
    });
}

#[test]
fn every_version_commits_and_fetches() {
    on_coordinators(|node| {
        let (mut group, topic) = (Group::new(node), node.client().new_topic(2, &[]));
        for version in 2..=9 {
            let offset = i64::from(version);
            assert_eq!(group.send_commit(version, &group.commit_request(&topic, 0, offset)), NONE);
            assert_eq!(only(group.offsets()).2, offset);
        }
        let wanted = OffsetFetchRequestTopic::default().with_name(topic.wire_name());
        let request = OffsetFetchRequest::default()
            .with_group_id(group.id.clone())
            .with_topics(Some(vec![wanted.with_partition_indexes(vec![0, 1])]));
        for version in 1..=7 {
            let found = only(group.client.call(version, &request).topics).partitions;
            assert!(found.iter().map(|p| (p.committed_offset, p.error_code)).eq([(9, 0), (-1, 0)]));
        }
        let all = |id| OffsetFetchRequestGroup::default().with_group_id(id).with_topics(None);
        let ids = [group.id.clone(), Group::new(node).id];
        let request = OffsetFetchRequest::default().with_groups(ids.clone().map(all).into());
        let found = group.client.call(8, &request).groups.into_iter();
        let found: Vec<_> = found.map(|it| (it.group_id, it.topics.len())).collect();
        assert_eq!(found, [(ids[0].clone(), 1), (ids[1].clone(), 0)]);
    });
}

#[test]
fn bad_commits_get_their_codes_and_store_nothing() {
    on_coordinators(|node| {
        let (mut group, topic) = (Group::new(node), node.client().new_topic(1, &[]));
        let stale = group.commit_request(&topic, 0, 1).with_generation_id_or_member_epoch(3);
        let mut large = group.commit_request(&topic, 0, 1);
        large.topics[0].partitions[0].committed_metadata = Some(text(&"x".repeat(4097)));

        assert_eq!(group.commit(&Topic::unknown(), 0, 1), UNKNOWN_TOPIC_OR_PARTITION);
        assert_eq!(group.commit(&topic, 1, 1), UNKNOWN_TOPIC_OR_PARTITION);
        assert_eq!(group.send_commit(8, &stale), ILLEGAL_GENERATION);
        assert_eq!(group.send_commit(9, &stale), GROUP_ID_NOT_FOUND);
        assert_eq!(group.send_commit(9, &large), OFFSET_METADATA_TOO_LARGE);
        assert_eq!(group.offsets(), []);
    });
}

#[test]
fn offsets_die_with_their_topic() {
    on_coordinators(|node| {
        let mut group = Group::new(node);
        let [topic, other] = [(); 2].map(|()| group.client.new_topic(1, &[]));
        assert_eq!((group.commit(&topic, 0, 10), group.commit(&other, 0, 3)), (NONE, NONE));

        group.client.delete(&topic);
        let again = group.client.create(&topic, 1, &[]);

        assert_ne!(again.id, topic.id);
        settles("its offset is gone", || group.offsets().iter().map(|it| it.2).eq([3]));
    });
}

#[test]
fn only_offsets_that_no_member_subscribes_to_can_be_deleted() {
    on_coordinators(|node| {
        let mut group = Group::new(node);
        let topics = [(); 2].map(|()| group.client.new_topic(1, &[]));
        let wanted = topics.iter().map(|topic| {
            let first = vec![OffsetDeleteRequestPartition::default()];
            OffsetDeleteRequestTopic::default().with_name(topic.wire_name()).with_partitions(first)
        });
        let request = OffsetDeleteRequest::default().with_group_id(group.id.clone());
        let request = request.with_topics(wanted.collect());
        assert_eq!(group.client.call(0, &request).error_code, GROUP_ID_NOT_FOUND);
        topics.iter().for_each(|topic| assert_eq!(group.commit(topic, 0, 1), NONE));
        Classic::new(node, &group, &topics[0]).lead_alone(assignment(&topics[0], &[0]));

        let results = group.client.call(0, &request).topics.into_iter();

        assert!(
            results.map(|t| only(t.partitions).error_code).eq([GROUP_SUBSCRIBED_TO_TOPIC, NONE])
        );
        assert_eq!(only(group.offsets()).0, topics[0].name);
    });
}

#[test]
fn groups_are_listed_by_state_and_type() {
    on_coordinators(|node| {
        let (mut client, mut groups) = (node.client(), [(); 3].map(|()| Group::new(node)));
        let topic = client.new_topic(1, &[]);
        groups[0].commit(&topic, 0, 1);
        Classic::new(node, &groups[1], &topic).lead_alone(assignment(&topic, &[0]));
        Consumer::new(node, &groups[2], "a", &topic).heartbeat();

        let mut list = |states: &[&str], types: &[&str]| {
            let request = ListGroupsRequest::default()
                .with_states_filter(states.iter().copied().map(text).collect())
                .with_types_filter(types.iter().copied().map(text).collect());
            let listed = client.call(5, &request).groups;
            let ours = groups.iter().filter_map(|g| listed.iter().find(|it| it.group_id == g.id));
            ours.map(|it| format!("{} {} {}", it.group_type, it.group_state, it.protocol_type))
                .collect::<Vec<_>>()
        };

        let all = ["classic Empty ", "classic Stable consumer", "consumer Stable consumer"];
        assert_eq!(list(&[], &[]), all);
        assert_eq!(list(&["stable"], &[]), all[1..]);
        assert_eq!(list(&["STABLE"], &["Classic"]), all[1..2]);
    });
}

#[test]
fn groups_and_offsets_are_the_same_after_a_kill() {
    on_corelane_only(|node| {
        node.with_quick_groups().set("offsets.retention.check.interval.ms", 20).start();
        let topic = node.client().new_topic(2, &[]);
        let mut groups = [(); 5].map(|()| Group::new(node));
        let [plain, deleted, expired, classic, modern] = &mut groups;
        let mut detailed = plain.commit_request(&topic, 1, 42);
        detailed.topics[0].partitions[0].committed_leader_epoch = 7;
        detailed.topics[0].partitions[0].committed_metadata = Some(text("note"));
        assert_eq!(plain.send_commit(9, &detailed), NONE);
        assert_eq!((deleted.commit(&topic, 0, 1), deleted.delete()), (NONE, NONE));
        let fleeting = expired.commit_request(&topic, 0, 1).with_retention_time_ms(1);
        assert_eq!(expired.send_commit(4, &fleeting), NONE);
        wait_until("the group has expired", || expired.describe().error_code == GROUP_ID_NOT_FOUND);
        let mut old = Classic::new(node, classic, &topic);
        old.lead_alone(assignment(&topic, &[0, 1]));
        let mut new = Consumer::new(node, modern, "a", &topic);
        new.heartbeat();
        let dump =
            |group: &mut Group| (group.offsets(), group.describe(), group.describe_consumer());
        let before = groups.each_mut().map(dump);

        node.kill().start();

        assert_eq!(groups.map(|group| dump(&mut Group::find(node, group.id))), before);
        assert_eq!(before[0].0, [(topic.name.clone(), 1, 42, 7, "note".to_owned())]);
        assert!(before[1].0.is_empty() && before[2].0.is_empty());
        (old.client, new.client) = (node.client(), node.client());
        assert_eq!((old.heartbeat(), new.heartbeat()), (NONE, vec![0, 1]));
    });
}
