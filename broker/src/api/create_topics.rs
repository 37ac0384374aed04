//! CreateTopics.

use std::collections::BTreeMap;

use corelane_protocol::{ErrorCode, Str, messages::create_topics::*};
use corelane_quorum::{Assignment, CreatedTopic, NewTopic};
use corelane_storage::Disk;

use super::{
    Call,
    repeats::{REPEATED_TOPIC, split_repeats},
};
use crate::{
    config::TopicConfig,
    security::{Operation, Resource},
};

/// Listing a topic's settings takes long enough that a large request must let other work run.
const TOPICS_PER_SLICE: usize = 32;
const DENIED: Str = Str::from_static("This needs Create on the topic or on the cluster.");

pub(super) async fn handle(call: &Call<'_>, request: CreateTopicsRequest) -> CreateTopicsResponse {
    let CreateTopicsRequest { topics, timeout_ms, validate_only } = request;
    let (asked, repeated) = split_repeats(topics, |topic| topic.name.clone());
    let may_create_any = call.access().may_quietly(Operation::Create, Resource::Cluster);
    let (asked, denied): (Vec<_>, Vec<_>) = asked.into_iter().partition(|topic| {
        may_create_any || call.may(Operation::Create, Resource::Topic(&topic.name))
    });
    let new = asked.iter().map(new_topic).collect();
    let deny = |name| failed(name, ErrorCode::TOPIC_AUTHORIZATION_FAILED, DENIED);
    let mut topics: Vec<_> = denied.into_iter().map(|topic| deny(topic.name)).collect();
    let decided = match asked.is_empty() {
        true => Ok(Vec::new()),
        false => call.controller.create_topics(call.io, new, validate_only, timeout_ms).await,
    };
    match decided {
        Ok(results) => {
            for (topic, result) in asked.into_iter().zip(results) {
                topics.push(match result {
                    Ok(created) => succeeded(call, topic, created, validate_only),
                    Err(refusal) => failed(topic.name, refusal.code, refusal.message.into()),
                });
                if topics.len() % TOPICS_PER_SLICE == 0 {
                    call.io.pause().await;
                }
            }
        }
        Err(refusal) => {
            let message = Str::from(refusal.message);
            topics.extend(asked.into_iter().map(|t| failed(t.name, refusal.code, message.clone())));
        }
    }
    let repeated = repeated.into_iter();
    topics.extend(repeated.map(|name| failed(name, ErrorCode::INVALID_REQUEST, REPEATED_TOPIC)));
    CreateTopicsResponse { topics, ..Default::default() }
}

fn new_topic(topic: &CreatableTopic) -> NewTopic {
    let assignments = topic.assignments.iter().map(|assignment| Assignment {
        partition: assignment.partition_index,
        brokers: assignment.broker_ids.clone(),
    });
    let configs = topic.configs.iter();
    NewTopic {
        name: topic.name.to_string(),
        partitions: topic.num_partitions,
        replication_factor: topic.replication_factor,
        assignments: assignments.collect(),
        configs: configs
            .map(|c| (c.name.to_string(), c.value.as_deref().map(String::from)))
            .collect(),
    }
}

fn succeeded(
    call: &Call<'_>,
    topic: CreatableTopic,
    created: CreatedTopic,
    validate_only: bool,
) -> CreatableTopicResult {
    let given = topic.configs.into_iter();
    let overrides: BTreeMap<_, _> =
        given.filter_map(|c| Some((c.name.to_string(), c.value?.to_string()))).collect();
    if !validate_only {
        tracing::info!("created topic {} with {} partition(s)", topic.name, created.partitions);
        for setting in TopicConfig::without_effect(&overrides) {
            tracing::warn!("topic {}: {setting}", topic.name);
        }
    }
    if !call.access().may_quietly(Operation::DescribeConfigs, Resource::Topic(&topic.name)) {
        return CreatableTopicResult {
            name: topic.name,
            topic_id: created.id,
            error_message: None,
            topic_config_error_code: ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            ..Default::default()
        };
    }
    let settings = TopicConfig::describe(&call.shard.config(), &overrides).into_iter();
    let configs = settings.map(|setting| CreatableTopicConfigs {
        // Kafka gives these back as they were written.
        value: overrides.get(&*setting.name).cloned().or(setting.value).map(Str::from),
        name: setting.name,
        read_only: setting.read_only,
        config_source: setting.source as i8,
        is_sensitive: setting.sensitive,
    });
    CreatableTopicResult {
        name: topic.name,
        topic_id: created.id,
        error_message: None,
        num_partitions: created.partitions,
        replication_factor: created.replication_factor,
        configs: Some(configs.collect()),
        ..Default::default()
    }
}

fn failed(name: Str, error_code: ErrorCode, message: Str) -> CreatableTopicResult {
    CreatableTopicResult { name, error_code, error_message: Some(message), ..Default::default() }
}
