//! ElectLeaders.

use std::collections::BTreeMap;

use super::outcome::{check_count, code_and_message};
use corelane_protocol::{ErrorCode, messages::elect_leaders::*};
use corelane_quorum::{Election, PartitionName, Refusal};

use super::Call;
use crate::{
    controller::ControllerClient,
    platform::Io,
    security::{Access, Operation, Resource},
};

pub(super) async fn handle(call: &Call<'_>, request: ElectLeadersRequest) -> ElectLeadersResponse {
    answer(call.io, call.controller, call.access(), request).await
}

pub(super) async fn answer(
    io: &Io,
    controller: &ControllerClient,
    access: Access<'_>,
    request: ElectLeadersRequest,
) -> ElectLeadersResponse {
    let topics = request.topic_partitions.as_deref();
    let named = || {
        topics
            .unwrap_or_default()
            .iter()
            .flat_map(|asked| asked.partitions.iter().map(|index| (&asked.topic, *index)))
    };
    let elect = async {
        access.require(Operation::Alter, Resource::Cluster)?;
        let election = match request.election_type {
            0 => Election::Preferred,
            1 => Election::Unclean,
            other => {
                let message = format!("Election type {other} is unknown.");
                return Err(Refusal::new(ErrorCode::INVALID_REQUEST, message));
            }
        };
        check_count(named().map(|(topic, _)| topic))?;
        let names = named().map(|(topic, index)| PartitionName { topic: topic.to_string(), index });
        controller
            .elect_leaders(io, election, topics.map(|_| names.collect()), request.timeout_ms)
            .await
    };
    let results = match elect.await {
        Ok(results) => results,
        Err(refusal) => return refused(topics.unwrap_or_default(), refusal),
    };
    let mut by_topic = BTreeMap::<_, Vec<_>>::new();
    for (name, result) in results {
        let (error_code, error_message) = code_and_message(result);
        let result = PartitionResult { partition_id: name.index, error_code, error_message };
        by_topic.entry(name.topic).or_default().push(result);
    }
    let results = by_topic.into_iter().map(|(topic, partition_result)| ReplicaElectionResult {
        topic: topic.into(),
        partition_result,
    });
    ElectLeadersResponse { replica_election_results: results.collect(), ..Default::default() }
}

/// Version 0 has no error of the whole, so each partition carries it too.
fn refused(topics: &[TopicPartitions], refusal: Refusal) -> ElectLeadersResponse {
    let error_code = refusal.code;
    let failed = |&partition_id| PartitionResult { partition_id, error_code, error_message: None };
    let results = topics.iter().map(|asked| ReplicaElectionResult {
        topic: asked.topic.clone(),
        partition_result: asked.partitions.iter().map(failed).collect(),
    });
    ElectLeadersResponse {
        error_code,
        replica_election_results: results.collect(),
        ..Default::default()
    }
}
