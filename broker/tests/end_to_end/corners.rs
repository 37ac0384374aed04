//! Odd requests, with the replies that the parity suite saw from Kafka.

use kafka_protocol::messages::*;
use uuid::Uuid;

use crate::coordinator::requests::{Classic, Group};
use crate::harness::settings::*;
use crate::harness::*;

const UNKNOWN_SERVER_ERROR: i16 = -1;
const INVALID_GROUP_ID: i16 = 24;
const GROUP_AUTHORIZATION_FAILED: i16 = 30;
const CLUSTER_AUTHORIZATION_FAILED: i16 = 31;
const VOTER_NOT_FOUND: i16 = 127;

#[test]
fn odd_requests_for_records() {
    on_every_shape(|node| {
        let mut client = node.client();
        let topic = client.new_topic(1, &[]);
        client.append(&topic, 0, &Batch::of(["a"]));
        assert!(client.call(12, &topic.produce([])).responses.is_empty());

        assert_eq!(client.fetch(&topic, 5, 0).aborted_transactions, Some(Vec::new()));
        assert_eq!(client.fetch(&topic, 0, 5).aborted_transactions, None);
        let mut request = topic.fetch([(0, 0)]);
        request.topics[0].partitions[0].current_leader_epoch = -2;
        assert_eq!(only(fetched(client.call(12, &request))).error_code, NONE);

        let request = topic.fetch([(0, 0)]).with_isolation_level(2);
        let refused = only(only(client.call(6, &request).responses).partitions);
        assert_eq!(refused.error_code, UNKNOWN_SERVER_ERROR);
        let refused = client.call(13, &request);
        assert_eq!((refused.error_code, refused.responses.len()), (UNKNOWN_SERVER_ERROR, 0));
        let request = topic.list_offsets(0, LATEST).with_isolation_level(2);
        let refused = only(only(client.call(9, &request).topics).partitions);
        assert_eq!(refused.error_code, UNKNOWN_SERVER_ERROR);
    });
}

#[test]
fn odd_requests_for_groups() {
    let mut node = Node::new(Shape::ANY);
    let node = &*node.with_quick_groups().start();
    let (mut group, topic) = (Group::new(node), Topic::unknown());
    let [mut leader, mut newcomer] = [(); 2].map(|()| Classic::new(node, &group, &topic));
    leader.lead_alone("all".into());
    let _joining = newcomer.begin_join();
    group.await_state("PreparingRebalance", 2);
    let members = group.describe().members;
    let member = members.iter().find(|it| it.member_id == leader.id()).unwrap();
    assert_eq!(member.member_assignment, "all");

    let mut client = node.client();
    assert_eq!(client.call(6, &JoinGroupRequest::default()).protocol_name, Some(text("")));
    assert_eq!(client.call(7, &JoinGroupRequest::default()).protocol_name, None);
    let unnamed = message!(ConsumerGroupDescribeRequest { group_ids: vec![GroupId(text(""))] });
    settles("the empty id is refused", || {
        only(client.call(1, &unnamed).groups).error_code == INVALID_GROUP_ID
    });
    let share = message!(FindCoordinatorRequest { key_type: 2, key: text("g") });
    assert_eq!(client.call(3, &share).error_code, INVALID_REQUEST);
}

#[test]
fn offsets_of_a_missing_topic_open_no_transaction() {
    use txn_offset_commit_request::TxnOffsetCommitRequestTopic;
    on_one_node(|node| {
        let node =
            &*node.with_quick_groups().set("transaction.state.log.num.partitions", 1).start();
        let (Group { id: group_id, mut client }, id) =
            (Group::new(node), TransactionalId(text("x")));
        let mut producer = InitProducerIdResponse::default();
        wait_until("the id has a producer", || {
            client.call(3, &message!(FindCoordinatorRequest { key_type: 1, key: text("x") }));
            producer = client.call(4, &init_producer_id().with_transactional_id(Some(id.clone())));
            producer.error_code == NONE
        });
        let commit = message!(TxnOffsetCommitRequest {
            transactional_id: id.clone(),
            producer_id: producer.producer_id,
            producer_epoch: producer.producer_epoch,
            group_id: group_id,
            topics: vec![message!(TxnOffsetCommitRequestTopic {
                name: Topic::unknown().wire_name(),
                partitions: vec![Default::default()],
            })],
        });
        let refused = only(only(client.call(5, &commit).topics).partitions);
        assert_eq!(refused.error_code, UNKNOWN_TOPIC_OR_PARTITION);
        let describe = message!(DescribeTransactionsRequest { transactional_ids: vec![id] });
        assert_eq!(&*only(client.call(0, &describe).transaction_states).transaction_state, "Empty");
    });
}

#[test]
fn odd_requests_for_settings() {
    let mut node = Node::new(Shape::ANY);
    let mut client = node.set("group.consumer.session.timeout.ms", 50_000).start().client();
    let (missing, invalid) = ((TOPIC, "missing"), [(SET, "segment.ms", "soon")]);
    assert_eq!(client.try_edit(missing, &invalid).0, INVALID_CONFIG);
    assert_eq!(client.try_edit((TOPIC, ""), &[(SET, "segment.ms", "1")]).0, INVALID_REQUEST);

    let resources = [(99, "x"), missing].map(|(kind, name)| {
        message!(describe_configs_request::DescribeConfigsResource {
            resource_type: kind,
            resource_name: text(name),
        })
    });
    let results = client.call(4, &message!(DescribeConfigsRequest { resources: resources.into() }));
    assert!(results.results.iter().map(|it| it.error_code).eq([INVALID_REQUEST; 2]));

    let session = client.setting((GROUP, "g"), "consumer.session.timeout.ms");
    assert_eq!((session.value.as_deref(), session.config_source), (Some("50000"), FROM_DEFAULT));
    assert_eq!(only(session.synonyms).name, session.name);

    let spaced = Topic::unknown().creatable(1, &[("cleanup.policy", "compact, delete")]);
    let created = only(client.call(7, &create_topics(vec![spaced])).topics).configs.unwrap();
    let policy = only(created.into_iter().filter(|it| &*it.name == "cleanup.policy"));
    assert_eq!(policy.value.as_deref(), Some("compact, delete"));

    let removal = message!(alter_client_quotas_request::EntryData {
        entity: vec![message!(alter_client_quotas_request::EntityData {
            entity_type: text("user"),
            entity_name: Some(text("u"))
        })],
        ops: vec![message!(alter_client_quotas_request::OpData {
            key: text("no_rate"),
            remove: true
        })],
    });
    let reply = client.call(1, &message!(AlterClientQuotasRequest { entries: vec![removal] }));
    assert_eq!(only(reply.entries).error_code, NONE);
}

#[test]
fn odd_requests_for_the_cluster() {
    on_one_node(|node| {
        let mut client = node.start().client();
        let refused = client.call(3, &ApiVersionsRequest::default());
        assert_eq!((refused.error_code, refused.finalized_features_epoch), (INVALID_REQUEST, -1));
        let mut controller = Client::try_connect(node.controller_address()).unwrap();
        assert_eq!(
            controller.call(0, &DescribeClusterRequest::default()).error_code,
            INVALID_REQUEST
        );

        let add = message!(AddRaftVoterRequest {
            cluster_id: None,
            voter_id: 99,
            voter_directory_id: Uuid::from_u64_pair(1, 1),
            listeners: vec![message!(add_raft_voter_request::Listener {
                name: text("OTHER"),
                host: text("127.0.0.1"),
                port: node.controller_address().port(),
            })],
        });
        assert_eq!(client.call(0, &add).error_code, INVALID_REQUEST);

        let log = message!(describe_quorum_request::TopicData {
            topic_name: TopicName(text("__cluster_metadata")),
            partitions: vec![Default::default()],
        });
        let quorum = client.call(2, &message!(DescribeQuorumRequest { topics: vec![log] }));
        let voter = only(only(only(quorum.topics).partitions).current_voters);
        let remove = message!(RemoveRaftVoterRequest {
            cluster_id: None,
            voter_id: voter.replica_id.0,
            voter_directory_id: voter.replica_directory_id,
        });
        assert_eq!(client.call(0, &remove).error_code, VOTER_NOT_FOUND);
    });
}

#[test]
fn what_a_user_without_rights_is_told() {
    use {alter_partition_reassignments_request::*, list_partition_reassignments_request::*};
    on_one_node(|node| {
        let mut admin = node.with_acls().start().client();
        let users = admin.setting((BROKER, "7"), "super.users");
        assert_eq!((users.is_sensitive, users.value), (true, None));

        let (mut alice, name) = (node.client_as("alice"), TopicName(text("t")));
        let join =
            message!(JoinGroupRequest { group_id: GroupId(text("g")), member_id: text("m") });
        let refused = alice.call(9, &join);
        assert_eq!((refused.error_code, &*refused.member_id), (GROUP_AUTHORIZATION_FAILED, ""));

        let twice = [(SET, "segment.ms", "1"), (SET, "segment.ms", "2")];
        assert_eq!(alice.try_edit((TOPIC, "t"), &twice).0, INVALID_REQUEST);
        assert_eq!(alice.try_edit((99, "t"), &[]).0, INVALID_REQUEST);

        let moved = message!(ReassignableTopic {
            name: name.clone(),
            partitions: vec![Default::default()]
        });
        let reply =
            alice.call(0, &message!(AlterPartitionReassignmentsRequest { topics: vec![moved] }));
        assert_eq!(only(only(reply.responses).partitions).error_code, CLUSTER_AUTHORIZATION_FAILED);
        let asked =
            message!(ListPartitionReassignmentsTopics { name: name, partition_indexes: vec![4] });
        let reply = alice
            .call(0, &message!(ListPartitionReassignmentsRequest { topics: Some(vec![asked]) }));
        assert_eq!(only(only(reply.topics).partitions).partition_index, 4);
    });
}
