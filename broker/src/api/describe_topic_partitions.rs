//! DescribeTopicPartitions: topics in order of name, a page of partitions at a time.

use std::{collections::BTreeSet, ops::Range};

use corelane_protocol::{ErrorCode, Str, messages::describe_topic_partitions::*};
use corelane_quorum::{PartitionState, Topic, topic_name};

use super::{
    Call,
    cluster_view::{ClusterView, NO_BROKER, missing_topic_error, wire_ids},
};
use crate::security::{Operation, Resource};

pub(super) async fn handle(
    call: &Call<'_>,
    request: DescribeTopicPartitionsRequest,
) -> DescribeTopicPartitionsResponse {
    let names: BTreeSet<Str> = request.topics.into_iter().map(|topic| topic.name).collect();
    if let Some(cursor) = &request.cursor
        && (cursor.partition_index < 0 || !(names.is_empty() || names.contains(&cursor.topic_name)))
    {
        let topics =
            names.into_iter().map(|name| failed(name, ErrorCode::INVALID_REQUEST)).collect();
        return DescribeTopicPartitionsResponse { topics, ..Default::default() };
    }
    let view = ClusterView::of(call);
    let start = request.cursor.unwrap_or_default();
    let limit = request.response_partition_limit.min(call.config.max_request_partition_size_limit);
    let limit = limit.max(1) as usize;
    let access = call.access();
    let (mut response, denied) = if names.is_empty() {
        let all = view.image.topics_from(&start.topic_name).map(|topic| &topic.name);
        let seen =
            all.filter(|name| access.may_quietly(Operation::Describe, Resource::Topic(name)));
        (page(&view, seen, &start, limit), Vec::new())
    } else {
        let (seen, denied): (Vec<_>, Vec<_>) = (names.iter())
            .filter(|name| **name >= start.topic_name)
            .partition(|name| access.may(Operation::Describe, Resource::Topic(name)));
        (page(&view, seen.into_iter(), &start, limit), denied)
    };
    for topic in &mut response.topics {
        let name = topic.name.as_deref().unwrap_or_default();
        topic.topic_authorized_operations = access.operations(Resource::Topic(name));
    }
    response.topics.extend(denied.into_iter().map(|name| DescribeTopicPartitionsResponseTopic {
        is_internal: false,
        ..failed(name.clone(), ErrorCode::TOPIC_AUTHORIZATION_FAILED)
    }));
    response
}

fn page<'a>(
    view: &ClusterView,
    names: impl Iterator<Item = &'a Str>,
    start: &Cursor,
    mut room: usize,
) -> DescribeTopicPartitionsResponse {
    let mut response = DescribeTopicPartitionsResponse::default();
    for name in names {
        let resume_at =
            |index| Some(Cursor { topic_name: name.clone(), partition_index: index as i32 });
        if room == 0 {
            response.next_cursor = resume_at(0);
            break;
        }
        let Some(topic) = view.image.topic_named(name) else {
            response.topics.push(failed(name.clone(), missing_topic_error(name)));
            continue;
        };
        let first = if *name == start.topic_name { start.partition_index as usize } else { 0 };
        let end = topic.partitions.len().min(first + room);
        room -= (first..end).len();
        response.topics.push(describe_topic(view, topic, first..end));
        if end < topic.partitions.len() {
            response.next_cursor = resume_at(end);
            break;
        }
    }
    response
}

fn describe_topic(
    view: &ClusterView,
    topic: &Topic,
    indexes: Range<usize>,
) -> DescribeTopicPartitionsResponseTopic {
    DescribeTopicPartitionsResponseTopic {
        error_code: ErrorCode::NONE,
        name: Some(topic.name.clone()),
        topic_id: topic.id,
        is_internal: topic_name::is_internal(&topic.name),
        partitions: indexes.map(|i| describe_partition(view, i, &topic.partitions[i])).collect(),
        ..Default::default()
    }
}

fn describe_partition(
    view: &ClusterView,
    index: usize,
    state: &PartitionState,
) -> DescribeTopicPartitionsResponsePartition {
    DescribeTopicPartitionsResponsePartition {
        error_code: ErrorCode::NONE,
        partition_index: index as i32,
        leader_id: view.online_leader(state).map_or(NO_BROKER, |leader| leader.0),
        leader_epoch: state.leader_epoch.0,
        replica_nodes: wire_ids(&state.replicas),
        isr_nodes: wire_ids(&state.isr),
        eligible_leader_replicas: Some(wire_ids(&state.elr)),
        last_known_elr: Some(wire_ids(&state.last_known_elr)),
        offline_replicas: view.offline_replicas(state),
    }
}

fn failed(name: Str, error_code: ErrorCode) -> DescribeTopicPartitionsResponseTopic {
    DescribeTopicPartitionsResponseTopic {
        error_code,
        is_internal: topic_name::is_internal(&name),
        name: Some(name),
        ..Default::default()
    }
}
