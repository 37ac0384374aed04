use std::{collections::BTreeMap, sync::Arc};

use corelane_protocol::{ErrorCode, TopicId};

use super::{Draft, check_request_size, unknown_topic};
use crate::{DeletedTopic, Image, Record, Refusal, Reply, Topic, TopicRef, record};

pub(super) fn decide(draft: &mut Draft, topics: &[TopicRef]) -> Result<Reply, Refusal> {
    check_request_size(topics.len(), "topics")?;
    let found: Vec<_> = topics.iter().map(|topic| find(&draft.image, topic)).collect();
    let mut mentions = BTreeMap::<TopicId, usize>::new();
    for topic in found.iter().flatten() {
        *mentions.entry(topic.id).or_default() += 1;
    }
    let results = found.into_iter().map(|topic| {
        let topic = topic?;
        if mentions[&topic.id] > 1 {
            let message = format!("The request names topic '{}' more than once.", topic.name);
            return Err(Refusal::new(ErrorCode::INVALID_REQUEST, message));
        }
        draft.record(Record::TopicDeleted(record::TopicDeleted { id: topic.id }));
        Ok(DeletedTopic { id: topic.id, name: topic.name.to_string() })
    });
    Ok(Reply::TopicsDeleted(results.collect()))
}

fn find(image: &Image, topic: &TopicRef) -> Result<Arc<Topic>, Refusal> {
    match topic {
        TopicRef::Name(name) => image.topic_named(name).cloned().ok_or_else(|| unknown_topic(name)),
        TopicRef::Id(id) => image.topic(*id).cloned().ok_or_else(|| {
            Refusal::new(ErrorCode::UNKNOWN_TOPIC_ID, format!("No topic has the id {id}."))
        }),
    }
}
