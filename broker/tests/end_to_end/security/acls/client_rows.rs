//! The rights that producers and consumers need.

use kafka_protocol::messages::*;

use super::every_api::{HIDDEN, Row, row};
use super::rights::*;
use crate::harness::*;

const UNKNOWN_MEMBER_ID: i16 = 25;
const INVALID_PRODUCER_ID_MAPPING: i16 = 49;
const GROUP_ID_NOT_FOUND: i16 = 69;
const MEMBER_ID_REQUIRED: i16 = 79;

const GROUP: On = On::Group("g");
const TRANSACTION: On = On::TransactionalId("x");
/// No coordinator has given it out.
const STRANGER: ProducerId = ProducerId(987_654);

pub fn group(id: &str) -> GroupId {
    GroupId(text(id))
}

fn transaction() -> TransactionalId {
    TransactionalId(text("x"))
}

pub fn commit(topic: &Topic) -> OffsetCommitRequest {
    use offset_commit_request::*;
    let partitions = vec![message!(OffsetCommitRequestPartition { committed_offset: 5 })];
    let topic =
        message!(OffsetCommitRequestTopic { name: topic.wire_name(), partitions: partitions });
    message!(OffsetCommitRequest { group_id: group("g"), topics: vec![topic] })
}

fn committed(reply: OffsetCommitResponse) -> i16 {
    reply.topics[0].partitions[0].error_code
}

fn find(key_type: i8, key: &str) -> FindCoordinatorRequest {
    message!(FindCoordinatorRequest { key_type: key_type, key: text(key) })
}

fn init_transaction() -> InitProducerIdRequest {
    init_producer_id().with_transactional_id(Some(transaction()))
}

pub fn first_heartbeat(id: &str) -> ConsumerGroupHeartbeatRequest {
    message!(ConsumerGroupHeartbeatRequest {
        group_id: group(id),
        member_id: text("member"),
        rebalance_timeout_ms: 60_000,
        topic_partitions: Some(Vec::new()),
    })
}

/// Gives the group an offset and the transactional id a producer, and waits for all coordinators.
pub fn prepare(admin: &mut Client, topic: &Topic) {
    for key_type in [0, 1] {
        wait_until("there is a coordinator", || {
            admin.call(3, &find(key_type, "g")).error_code == NONE
        });
    }
    wait_until("the offset is stored", || committed(admin.call(8, &commit(topic))) == NONE);
    wait_until("the id is known", || admin.call(4, &init_transaction()).error_code == NONE);
    wait_until("all groups are loaded", || {
        ["g", "j", "c", "none"].iter().all(|id| {
            let request = message!(DescribeGroupsRequest { groups: vec![group(id)] });
            admin.call(5, &request).groups[0].error_code == NONE
        }) && admin.call(4, &ListGroupsRequest::default()).error_code == NONE
    });
    admin.new_producer_id();
}

pub fn all(topic: &Topic) -> Vec<Row> {
    [records(topic), groups(topic), offsets(topic), transactions(topic)]
        .into_iter()
        .flatten()
        .collect()
}

fn records(topic: &Topic) -> Vec<Row> {
    use offset_for_leader_epoch_request::*;
    let on = &On::topic(topic);
    let produce = topic.produce([(0, Batch::of(["a"]).encode())]);
    let stored = |reply| produced(reply)[0].error_code;
    let (fetch, read) = (topic.fetch([(0, 0)]), |reply| fetched(reply)[0].error_code);
    let as_follower = Topic::named("absent").fetch([(0, 0)]).with_replica_id(BrokerId(8));
    let epochs = message!(OffsetForLeaderTopic {
        topic: topic.wire_name(),
        partitions: vec![Default::default()],
    });
    let epochs = message!(OffsetForLeaderEpochRequest { topics: vec![epochs] });
    let epoch_code = |reply: OffsetForLeaderEpochResponse| reply.topics[0].partitions[0].error_code;
    let by_id = message!(metadata_request::MetadataRequestTopic { name: None, topic_id: topic.id });
    let name = Some(topic.wire_name());
    vec![
        row(12, produce.clone(), stored).needs(WRITE, on),
        row(13, produce, stored).needs(WRITE, on).by_id(),
        row(12, fetch.clone(), read).needs(READ, on),
        row(17, fetch, read).needs(READ, on).by_id(),
        row(12, as_follower, read)
            .needs(CLUSTER_ACTION, &On::Cluster)
            .denied_as(TOPIC_DENIED)
            .gets(UNKNOWN_TOPIC_OR_PARTITION),
        row(9, topic.list_offsets(0, LATEST), |it| it.topics[0].partitions[0].error_code)
            .needs(DESCRIBE, on),
        row(4, epochs.clone(), epoch_code).needs(DESCRIBE, on),
        row(4, epochs, epoch_code).needs(CLUSTER_ACTION, &On::Cluster).denied_as(TOPIC_DENIED),
        row(12, topic.metadata(), |it| it.topics[0].error_code).needs(DESCRIBE, on),
        row(12, message!(MetadataRequest { topics: Some(vec![by_id]) }), |it| {
            assert_eq!(it.topics[0].name.is_some(), it.topics[0].error_code == NONE);
            it.topics[0].error_code
        })
        .needs(DESCRIBE, on)
        .by_id(),
        row(12, message!(MetadataRequest { topics: None }), move |it| {
            if it.topics.iter().any(|listed| listed.name == name) { NONE } else { HIDDEN }
        })
        .needs(DESCRIBE, on)
        .denied_as(HIDDEN),
        row(4, init_producer_id(), |it| it.error_code).needs(IDEMPOTENT_WRITE, &On::Cluster),
        row(4, init_producer_id(), |it| it.error_code).needs(WRITE, on).denied_as(CLUSTER_DENIED),
    ]
}

fn groups(topic: &Topic) -> Vec<Row> {
    let protocol = message!(join_group_request::JoinGroupRequestProtocol { name: text("range") });
    let join = message!(JoinGroupRequest {
        group_id: group("j"),
        session_timeout_ms: 30_000,
        protocol_type: text("other"),
        protocols: vec![protocol],
    });
    let (id, member) = (group("g"), text("nobody"));
    let sync = message!(SyncGroupRequest { group_id: id.clone(), member_id: member.clone() });
    let heartbeat = message!(HeartbeatRequest { group_id: id.clone(), member_id: member.clone() });
    let leave = message!(LeaveGroupRequest { group_id: id.clone(), member_id: member });
    let subscribe = first_heartbeat("c").with_subscribed_topic_names(Some(vec![topic.wire_name()]));
    let listed = |reply: ListGroupsResponse| {
        if reply.groups.iter().any(|it| it.group_id == group("g")) { NONE } else { HIDDEN }
    };
    let describe_consumer = message!(ConsumerGroupDescribeRequest { group_ids: vec![group("c")] });
    let delete = message!(DeleteGroupsRequest { groups_names: vec![group("none")] });
    vec![
        row(3, find(0, "g"), |it| it.error_code).needs(DESCRIBE, &GROUP),
        row(6, message!(FindCoordinatorRequest { coordinator_keys: vec![text("g")] }), |it| {
            it.coordinators[0].error_code
        })
        .needs(DESCRIBE, &GROUP),
        row(9, join, |it| it.error_code).needs(READ, &On::Group("j")).gets(MEMBER_ID_REQUIRED),
        row(4, sync, |it| it.error_code).needs(READ, &GROUP).gets(UNKNOWN_MEMBER_ID),
        row(4, heartbeat, |it| it.error_code).needs(READ, &GROUP).gets(UNKNOWN_MEMBER_ID),
        row(2, leave, |it| it.error_code).needs(READ, &GROUP).gets(UNKNOWN_MEMBER_ID),
        row(1, subscribe, |it| it.error_code)
            .needs(READ, &On::Group("c"))
            .needs(DESCRIBE, &On::topic(topic)),
        // The row before has made this group, with a member that holds the topic.
        row(1, describe_consumer, |it| it.groups[0].error_code)
            .needs(DESCRIBE, &On::Group("c"))
            .needs(DESCRIBE, &On::topic(topic)),
        row(5, message!(DescribeGroupsRequest { groups: vec![id] }), |it| it.groups[0].error_code)
            .needs(DESCRIBE, &GROUP),
        row(4, ListGroupsRequest::default(), listed).needs(DESCRIBE, &GROUP).denied_as(HIDDEN),
        row(4, ListGroupsRequest::default(), listed)
            .needs(DESCRIBE, &On::Cluster)
            .denied_as(HIDDEN),
        row(2, delete, |it| it.results[0].error_code)
            .needs(DELETE, &On::Group("none"))
            .gets(GROUP_ID_NOT_FOUND),
    ]
}

fn offsets(topic: &Topic) -> Vec<Row> {
    use {offset_delete_request::*, offset_fetch_request::*};
    let (on, name) = (&On::topic(topic), topic.wire_name());
    let old = message!(OffsetFetchRequestTopic { name: name.clone(), partition_indexes: vec![0] });
    let new = message!(OffsetFetchRequestTopics { name: name.clone(), partition_indexes: vec![0] });
    let fetch = |topics| {
        let query = message!(OffsetFetchRequestGroup { group_id: group("g"), topics: topics });
        message!(OffsetFetchRequest { groups: vec![query] })
    };
    let found = |reply: OffsetFetchResponse| match &reply.groups[0].topics[..] {
        _ if reply.groups[0].error_code != NONE => reply.groups[0].error_code,
        [] => TOPIC_DENIED,
        [topic, ..] => {
            let partition = &topic.partitions[0];
            assert_eq!(partition.committed_offset == 5, partition.error_code == NONE);
            partition.error_code
        }
    };
    let partitions = vec![message!(OffsetDeleteRequestPartition { partition_index: 1 })];
    let doomed = message!(OffsetDeleteRequestTopic { name: name, partitions: partitions });
    vec![
        row(8, commit(topic), committed).needs(READ, &GROUP).needs(READ, on),
        row(
            1,
            message!(OffsetFetchRequest { group_id: group("g"), topics: Some(vec![old]) }),
            |it| it.topics[0].partitions[0].error_code,
        )
        .needs(DESCRIBE, &GROUP)
        .needs(DESCRIBE, on),
        row(8, fetch(Some(vec![new])), found).needs(DESCRIBE, &GROUP).needs(DESCRIBE, on),
        row(8, fetch(None), found).needs(DESCRIBE, &GROUP).needs(DESCRIBE, on),
        row(
            0,
            message!(OffsetDeleteRequest { group_id: group("g"), topics: vec![doomed] }),
            |it| it.topics.first().map_or(it.error_code, |topic| topic.partitions[0].error_code),
        )
        .needs(DELETE, &GROUP)
        .needs(READ, on),
    ]
}

fn transactions(topic: &Topic) -> Vec<Row> {
    use {
        add_partitions_to_txn_request::*, txn_offset_commit_request::*,
        write_txn_markers_request::*,
    };
    let (on, name) = (&On::topic(topic), topic.wire_name());
    let batch = Batch { attributes: 0x10, ..Batch::of(["a"]).sent_by(STRANGER.0, 0, 0) };
    let produce = topic.produce([(1, batch.encode())]).with_transactional_id(Some(transaction()));
    let topics =
        vec![message!(AddPartitionsToTxnTopic { name: name.clone(), partitions: vec![0] })];
    let add = message!(AddPartitionsToTxnRequest {
        v3_and_below_transactional_id: transaction(),
        v3_and_below_producer_id: STRANGER,
        v3_and_below_topics: topics.clone(),
    });
    let verify = message!(AddPartitionsToTxnTransaction {
        transactional_id: transaction(),
        producer_id: STRANGER,
        verify_only: true,
        topics: topics,
    });
    let add_offsets = message!(AddOffsetsToTxnRequest {
        transactional_id: transaction(),
        producer_id: STRANGER,
        group_id: group("g"),
    });
    let offsets = message!(TxnOffsetCommitRequestTopic {
        name: name.clone(),
        partitions: vec![Default::default()],
    });
    let commit = message!(TxnOffsetCommitRequest {
        transactional_id: transaction(),
        producer_id: STRANGER,
        group_id: group("g"),
        topics: vec![offsets],
    });
    let end = message!(EndTxnRequest { transactional_id: transaction(), producer_id: STRANGER });
    let marked = message!(WritableTxnMarkerTopic { name: name, partition_indexes: vec![1] });
    let marker =
        message!(WritableTxnMarker { producer_id: ProducerId(5555), topics: vec![marked] });
    let markers = message!(WriteTxnMarkersRequest { markers: vec![marker] });
    let written = |it: WriteTxnMarkersResponse| it.markers[0].topics[0].partitions[0].error_code;
    let describe = message!(DescribeTransactionsRequest { transactional_ids: vec![transaction()] });
    let of_stranger = |row: Row| row.needs(WRITE, &TRANSACTION).gets(INVALID_PRODUCER_ID_MAPPING);
    vec![
        row(3, find(1, "x"), |it| it.error_code).needs(DESCRIBE, &TRANSACTION),
        row(4, init_transaction(), |it| it.error_code).needs(WRITE, &TRANSACTION),
        of_stranger(row(11, produce, |it| produced(it)[0].error_code)).needs(WRITE, on),
        of_stranger(row(3, add, |it| {
            it.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
        }))
        .needs(WRITE, on),
        row(4, message!(AddPartitionsToTxnRequest { transactions: vec![verify] }), |it| {
            it.error_code
        })
        .needs(CLUSTER_ACTION, &On::Cluster),
        of_stranger(row(3, add_offsets, |it| it.error_code)).needs(READ, &GROUP),
        of_stranger(row(3, commit, |it| it.topics[0].partitions[0].error_code))
            .needs(READ, &GROUP)
            .needs(READ, on),
        of_stranger(row(3, end, |it| it.error_code)),
        row(1, markers.clone(), written).needs(CLUSTER_ACTION, &On::Cluster).or(ALTER),
        row(1, markers, written).needs(ALTER, &On::Cluster).or(CLUSTER_ACTION),
        row(0, describe, |it| it.transaction_states[0].error_code).needs(DESCRIBE, &TRANSACTION),
        row(0, ListTransactionsRequest::default(), |it| {
            if it.transaction_states.is_empty() { HIDDEN } else { NONE }
        })
        .needs(DESCRIBE, &TRANSACTION)
        .denied_as(HIDDEN),
    ]
}
