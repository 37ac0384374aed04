//! CreatePartitions.

use corelane_protocol::{ErrorCode, Str, messages::create_partitions::*};
use corelane_quorum::MorePartitions;

use super::{
    Call,
    repeats::{REPEATED_TOPIC, split_repeats},
};
use crate::security::{Operation, Resource};

const DENIED: Str = Str::from_static("This needs Alter on the topic.");

pub(super) async fn handle(
    call: &Call<'_>,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    let CreatePartitionsRequest { topics, timeout_ms, validate_only } = request;
    let (asked, repeated) = split_repeats(topics, |topic| topic.name.clone());
    let (asked, denied): (Vec<_>, Vec<_>) = asked
        .into_iter()
        .partition(|topic| call.may(Operation::Alter, Resource::Topic(&topic.name)));
    let more = asked.iter().map(more_partitions).collect();
    let repeated = repeated.into_iter();
    let mut results: Vec<_> =
        repeated.map(|name| failed(name, ErrorCode::INVALID_REQUEST, REPEATED_TOPIC)).collect();
    let deny = |name| failed(name, ErrorCode::TOPIC_AUTHORIZATION_FAILED, DENIED);
    results.extend(denied.into_iter().map(|topic| deny(topic.name)));
    if asked.is_empty() {
        return CreatePartitionsResponse { results, ..Default::default() };
    }
    match call.controller.create_partitions(call.io, more, validate_only, timeout_ms).await {
        Ok(each) => {
            results.extend(asked.into_iter().zip(each).map(|(topic, result)| match result {
                Ok(()) => succeeded(topic, validate_only),
                Err(refusal) => failed(topic.name, refusal.code, refusal.message.into()),
            }))
        }
        Err(refusal) => {
            let message = Str::from(refusal.message);
            results
                .extend(asked.into_iter().map(|t| failed(t.name, refusal.code, message.clone())));
        }
    }
    CreatePartitionsResponse { results, ..Default::default() }
}

fn more_partitions(topic: &CreatePartitionsTopic) -> MorePartitions {
    let assignments = topic.assignments.as_ref();
    MorePartitions {
        name: topic.name.to_string(),
        total: topic.count,
        assignments: assignments.map(|all| all.iter().map(|one| one.broker_ids.clone()).collect()),
    }
}

fn succeeded(topic: CreatePartitionsTopic, validate_only: bool) -> CreatePartitionsTopicResult {
    if !validate_only {
        tracing::info!("topic {} now has {} partitions", topic.name, topic.count);
    }
    CreatePartitionsTopicResult { name: topic.name, ..Default::default() }
}

fn failed(name: Str, error_code: ErrorCode, message: Str) -> CreatePartitionsTopicResult {
    CreatePartitionsTopicResult { name, error_code, error_message: Some(message) }
}
