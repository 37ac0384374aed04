//! DescribeQuorum.

use corelane_protocol::{ErrorCode, messages::describe_quorum::*};
use corelane_quorum::{NodeProgress, QuorumState, Refusal, topic_name};

use super::Call;
use crate::{
    controller::ControllerClient,
    platform::Io,
    security::{Access, Operation, Resource},
};

pub(super) async fn handle(
    call: &Call<'_>,
    request: DescribeQuorumRequest,
) -> DescribeQuorumResponse {
    answer(call.io, call.controller, call.access(), request).await
}

pub(super) async fn answer(
    io: &Io,
    controller: &ControllerClient,
    access: Access<'_>,
    request: DescribeQuorumRequest,
) -> DescribeQuorumResponse {
    if let Err(refusal) = access.require(Operation::Describe, Resource::Cluster) {
        return refused(refusal);
    }
    let is_metadata_log = matches!(&request.topics[..], [topic]
        if topic.topic_name == topic_name::RESERVED
            && matches!(&topic.partitions[..], [only] if only.partition_index == 0));
    if !is_metadata_log {
        let topics = request.topics.into_iter().map(unknown).collect();
        return DescribeQuorumResponse { topics, ..Default::default() };
    }
    match controller.describe_quorum(io).await {
        Ok(quorum) => describe(&quorum),
        Err(refusal) => refused(refusal),
    }
}

fn refused(refusal: Refusal) -> DescribeQuorumResponse {
    DescribeQuorumResponse {
        error_code: refusal.code,
        error_message: Some(refusal.message.into()),
        ..Default::default()
    }
}

fn unknown(topic: request::TopicData) -> TopicData {
    let partitions = topic.partitions.iter().map(|asked| PartitionData {
        partition_index: asked.partition_index,
        error_code: ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        ..Default::default()
    });
    TopicData { partitions: partitions.collect(), topic_name: topic.topic_name }
}

/// An offset here counts the entries of the metadata log.
fn describe(quorum: &QuorumState) -> DescribeQuorumResponse {
    let with_vote = |votes| quorum.nodes.iter().filter(move |node| node.member.votes == votes);
    let state = |node: &NodeProgress| {
        let caught_up_ms = node.last_heard_ms.filter(|_| node.position >= Some(quorum.committed));
        ReplicaState {
            replica_id: node.member.id.node.0,
            replica_directory_id: node.member.id.directory,
            log_end_offset: node.position.map_or(-1, |position| position as i64),
            last_fetch_timestamp: node.last_heard_ms.unwrap_or(-1),
            last_caught_up_timestamp: caught_up_ms.unwrap_or(-1),
        }
    };
    let partition = PartitionData {
        leader_id: quorum.leader.0,
        leader_epoch: quorum.term as i32,
        high_watermark: quorum.committed as i64,
        current_voters: with_vote(true).map(state).collect(),
        observers: with_vote(false).map(state).collect(),
        ..Default::default()
    };
    let nodes = with_vote(true).map(|NodeProgress { member, .. }| {
        let listeners = member.endpoints.iter().map(|endpoint| Listener {
            name: endpoint.name.as_str().into(),
            host: endpoint.host.as_str().into(),
            port: endpoint.port,
        });
        Node { node_id: member.id.node.0, listeners: listeners.collect() }
    });
    DescribeQuorumResponse {
        topics: vec![TopicData {
            topic_name: topic_name::RESERVED.into(),
            partitions: vec![partition],
        }],
        nodes: nodes.collect(),
        ..Default::default()
    }
}
