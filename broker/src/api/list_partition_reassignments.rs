//! ListPartitionReassignments.

use std::collections::{BTreeMap, BTreeSet};

use super::{cluster_view::wire_ids, outcome::code_and_message};
use corelane_protocol::messages::list_partition_reassignments::*;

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
    let (ongoing, outcome) = match list.await {
        Ok(ongoing) => (ongoing, Ok(())),
        Err(refusal) => (Vec::new(), Err(refusal)),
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
    let (error_code, error_message) = code_and_message(outcome);
    ListPartitionReassignmentsResponse {
        error_code,
        error_message,
        topics: topics.collect(),
        ..Default::default()
    }
}
