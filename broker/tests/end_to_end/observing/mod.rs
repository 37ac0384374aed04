//! Logs, metrics and health.

mod listener;
mod logs;
mod metrics;
mod tables;

use kafka_protocol::messages::offset_commit_request::*;
use kafka_protocol::messages::*;

use crate::harness::*;

const COORDINATOR_LOAD_IN_PROGRESS: i16 = 14;
const NOT_YET: [i16; 3] =
    [COORDINATOR_LOAD_IN_PROGRESS, COORDINATOR_NOT_AVAILABLE, NOT_COORDINATOR];

fn commit_request(group: &str, topic: &Topic, index: i32, offset: i64) -> OffsetCommitRequest {
    let partition = OffsetCommitRequestPartition::default()
        .with_partition_index(index)
        .with_committed_offset(offset);
    let topic = OffsetCommitRequestTopic::default().with_name(topic.wire_name());
    OffsetCommitRequest::default()
        .with_group_id(GroupId(text(group)))
        .with_topics(vec![topic.with_partitions(vec![partition])])
}

/// Tries the nodes until the group's coordinator has decided. Returns its id and its error code.
fn commit(nodes: &[&Node], request: &OffsetCommitRequest) -> (i32, i16) {
    let find = FindCoordinatorRequest::default().with_key(request.group_id.0.clone());
    let mut decided = None;
    wait_until("the coordinator decides", || {
        decided = nodes.iter().find_map(|node| {
            let mut client = node.client();
            client.call(3, &find);
            let code = only(only(client.call(4, request).topics).partitions).error_code;
            (!NOT_YET.contains(&code)).then_some((node.id, code))
        });
        decided.is_some()
    });
    decided.unwrap()
}
