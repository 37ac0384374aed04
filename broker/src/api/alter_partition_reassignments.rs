//! AlterPartitionReassignments.

use super::outcome::{check_count, code_and_message};
use corelane_protocol::messages::alter_partition_reassignments::*;
use corelane_quorum::{PartitionName, Reassignment};

use super::Call;
use crate::{
    controller::ControllerClient,
    platform::Io,
    security::{Access, Operation, Resource},
};

pub(super) async fn handle(
    call: &Call<'_>,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    answer(call.io, call.controller, call.access(), request).await
}

pub(super) async fn answer(
    io: &Io,
    controller: &ControllerClient,
    access: Access<'_>,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let AlterPartitionReassignmentsRequest { timeout_ms, allow_replication_factor_change, topics } =
        request;
    let named =
        || topics.iter().flat_map(|topic| topic.partitions.iter().map(|it| (&topic.name, it)));
    let reassign = async {
        access.require(Operation::Alter, Resource::Cluster)?;
        check_count(named().map(|(topic, _)| topic))?;
        let moves = named().map(|(topic, asked)| Reassignment {
            partition: PartitionName { topic: topic.to_string(), index: asked.partition_index },
            replicas: asked.replicas.clone(),
        });
        controller.reassign(io, moves.collect(), allow_replication_factor_change, timeout_ms).await
    };
    let mut response = AlterPartitionReassignmentsResponse::default();
    let mut outcomes: Box<dyn Iterator<Item = _>> = match reassign.await {
        Ok(results) => {
            response.allow_replication_factor_change = allow_replication_factor_change;
            response.error_message = None;
            Box::new(results.into_iter().map(code_and_message))
        }
        Err(refusal) => {
            (response.error_code, response.error_message) = code_and_message(Err(refusal));
            Box::new(std::iter::repeat((response.error_code, None)))
        }
    };
    response.responses.extend(topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut outcomes).map(|(asked, outcome)| {
            let (partition_index, (error_code, error_message)) = (asked.partition_index, outcome);
            ReassignablePartitionResponse { partition_index, error_code, error_message }
        });
        ReassignableTopicResponse { name: topic.name.clone(), partitions: partitions.collect() }
    }));
    response
}
