//! ListPartitionReassignments.

use std::collections::{BTreeMap, BTreeSet};

use super::{cluster_view::wire_ids, outcome::code_and_message};
use corelane_protocol::messages::list_partition_reassignments::*;
use corelane_quorum::Refusal;

use super::Call;
use crate::{
    controller::ControllerClient,
    platform::Io,
    security::{Access, Operation, Resource},
};

pub(super) async fn handle(
    call: &Call<'_>,
    request: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    answer(call.io, call.controller, call.access(), request).await
}

pub(super) async fn answer(
    io: &Io,
    controller: &ControllerClient,
    access: Access<'_>,
    request: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    let list = async {
        access.require(Operation::Describe, Resource::Cluster)?;
        controller.reassignments(io, request.timeout_ms).await
    };
    let ongoing = match list.await {
        Ok(ongoing) => ongoing,
        Err(refusal) => return refused(request, refusal),
    };
    let wanted: Option<BTreeSet<(&str, i32)>> = request.topics.as_ref().map(|topics| {
        let each = topics
            .iter()
            .flat_map(|it| it.partition_indexes.iter().map(|index| (&*it.name, *index)));
        each.collect()
    });
    let mut by_topic = BTreeMap::<_, Vec<_>>::new();
    for (name, state) in ongoing {
        if wanted.as_ref().is_none_or(|wanted| wanted.contains(&(&*name.topic, name.index))) {
            by_topic.entry(name.topic).or_default().push(OngoingPartitionReassignment {
                partition_index: name.index,
                replicas: wire_ids(&state.replicas),
                adding_replicas: wire_ids(&state.adding_replicas),
                removing_replicas: wire_ids(&state.removing_replicas),
            });
        }
    }
    let topics = by_topic
        .into_iter()
        .map(|(name, partitions)| OngoingTopicReassignment { name: name.into(), partitions });
    ListPartitionReassignmentsResponse {
        error_message: None,
        topics: topics.collect(),
        ..Default::default()
    }
}

/// Names again what was asked for, without replicas.
fn refused(
    request: ListPartitionReassignmentsRequest,
    refusal: Refusal,
) -> ListPartitionReassignmentsResponse {
    let blank =
        |partition_index| OngoingPartitionReassignment { partition_index, ..Default::default() };
    let topics = request.topics.into_iter().flatten().map(|asked| OngoingTopicReassignment {
        name: asked.name,
        partitions: asked.partition_indexes.into_iter().map(blank).collect(),
    });
    let (error_code, error_message) = code_and_message(Err(refusal));
    ListPartitionReassignmentsResponse {
        error_code,
        error_message,
        topics: topics.collect(),
        ..Default::default()
    }
}
