//! DeleteTopics.

use corelane_protocol::{ErrorCode, Str, Uuid, messages::delete_topics::*};
use corelane_quorum::{DeletedTopic, Image, TopicRef};

use super::{
    Call,
    repeats::{REPEATED_TOPIC, split_repeats},
};
use crate::security::{Operation, Resource};

const FIRST_VERSION_WITH_DISABLED_ERROR: i16 = 3;
const DISABLED: Str = Str::from_static("Deleting topics needs delete.topic.enable=true.");
const NAME_OR_ID: Str = Str::from_static("Give either a topic's name or its id.");
const DENIED: Str = Str::from_static("This needs Delete on the topic.");
const MISSING: Str = Str::from_static("The topic does not exist.");

/// A topic's name and id, as the request gave them.
type Asked = (Option<Str>, Uuid);

pub(super) async fn handle(call: &Call<'_>, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let by_name = request.topic_names.into_iter().map(|name| (Some(name), Uuid::ZERO));
    let all = by_name.chain(request.topics.into_iter().map(|topic| (topic.name, topic.topic_id)));
    let (asked, repeated) = split_repeats(all.collect(), Asked::clone);
    let responses = if call.config.delete_topic_enable {
        let mut responses = delete(call, asked, request.timeout_ms).await;
        responses.extend(all_failed(repeated, ErrorCode::INVALID_REQUEST, REPEATED_TOPIC));
        responses
    } else {
        let code = match call.version >= FIRST_VERSION_WITH_DISABLED_ERROR {
            true => ErrorCode::TOPIC_DELETION_DISABLED,
            false => ErrorCode::INVALID_REQUEST,
        };
        all_failed([asked, repeated].concat(), code, DISABLED).collect()
    };
    DeleteTopicsResponse { responses, ..Default::default() }
}

async fn delete(call: &Call<'_>, asked: Vec<Asked>, timeout_ms: i32) -> Vec<DeletableTopicResult> {
    let (mut valid, invalid): (Vec<_>, Vec<_>) =
        asked.into_iter().partition(|(name, id)| name.is_some() == (*id == Uuid::ZERO));
    let mut responses: Vec<_> =
        all_failed(invalid, ErrorCode::INVALID_REQUEST, NAME_OR_ID).collect();
    if !call.access().may_quietly(Operation::Delete, Resource::Cluster) {
        let image = call.image();
        valid.retain(|topic| {
            authorize(call, &image, topic).map_err(|no| responses.push(no)).is_ok()
        });
    }
    if valid.is_empty() {
        return responses;
    }
    let topics = valid.iter().map(|(name, id)| match name {
        Some(name) => TopicRef::Name(name.to_string()),
        None => TopicRef::Id(*id),
    });
    match call.controller.delete_topics(call.io, topics.collect(), timeout_ms).await {
        Ok(each) => {
            responses.extend(valid.into_iter().zip(each).map(|(topic, result)| match result {
                Ok(deleted) => succeeded(deleted),
                Err(refusal) => failed(topic, refusal.code, refusal.message.into()),
            }))
        }
        Err(refusal) => responses.extend(all_failed(valid, refusal.code, refusal.message.into())),
    }
    responses
}

/// Only one who may describe a topic learns its name, or that it is missing.
fn authorize(call: &Call<'_>, image: &Image, asked: &Asked) -> Result<(), DeletableTopicResult> {
    let may = |operation, name: &str| call.may(operation, Resource::Topic(name));
    let deny = |topic| Err(failed(topic, ErrorCode::TOPIC_AUTHORIZATION_FAILED, DENIED));
    match asked {
        (Some(name), _) if !may(Operation::Describe, name) => deny(asked.clone()),
        (Some(name), _) if may(Operation::Delete, name) => Ok(()),
        (Some(name), _) if image.topic_named(name).is_some() => deny(asked.clone()),
        (Some(_), _) => Err(failed(asked.clone(), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, MISSING)),
        (None, id) => match image.topic(*id).map(|topic| &topic.name) {
            // The controller may know the id already, but rights go by a name.
            None => Err(failed(asked.clone(), ErrorCode::UNKNOWN_TOPIC_ID, MISSING)),
            Some(name) if may(Operation::Delete, name) => Ok(()),
            Some(name) => deny((may(Operation::Describe, name).then(|| name.clone()), *id)),
        },
    }
}

fn succeeded(topic: DeletedTopic) -> DeletableTopicResult {
    tracing::info!("deleted topic {}", topic.name);
    DeletableTopicResult { name: Some(topic.name.into()), topic_id: topic.id, ..Default::default() }
}

fn failed((name, topic_id): Asked, error_code: ErrorCode, message: Str) -> DeletableTopicResult {
    DeletableTopicResult { name, topic_id, error_code, error_message: Some(message) }
}

fn all_failed(
    topics: Vec<Asked>,
    code: ErrorCode,
    message: Str,
) -> impl Iterator<Item = DeletableTopicResult> {
    topics.into_iter().map(move |topic| failed(topic, code, message.clone()))
}
