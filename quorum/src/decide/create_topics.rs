use corelane_protocol::ErrorCode;

use super::{Configs, Context, Draft, check_request_size, placement};
use crate::{
    CreatedTopic, Image, NewTopic, PartitionState, Record, Refusal, Reply, record, topic_name,
};

pub(super) fn decide(
    draft: &mut Draft,
    topics: &[NewTopic],
    context: Context,
) -> Result<Reply, Refusal> {
    check_request_size(topics.len(), "topics")?;
    let partitions = topics.iter().map(|topic| partition_count(topic, context));
    check_request_size(partitions.sum(), "partitions")?;
    Ok(Reply::TopicsCreated(topics.iter().map(|topic| create(draft, topic, context)).collect()))
}

/// Zero for a count that is invalid.
fn partition_count(topic: &NewTopic, context: Context) -> usize {
    match topic.partitions {
        _ if !topic.assignments.is_empty() => topic.assignments.len(),
        -1 => context.default_partitions.max(0) as usize,
        count => count.max(0) as usize,
    }
}

fn create(draft: &mut Draft, topic: &NewTopic, context: Context) -> Result<CreatedTopic, Refusal> {
    check_name_is_free(&draft.image, &topic.name)?;
    let configs = checked_configs(topic, context)?;
    let partitions = match topic.assignments.is_empty() {
        true => placed_partitions(&draft.image, topic, context)?,
        false => assigned_partitions(&draft.image, topic)?,
    };
    let id = (context.new_topic_id)();
    let created = CreatedTopic {
        id,
        partitions: partitions.len() as i32,
        replication_factor: partitions[0].replicas.len() as i16,
    };
    draft.record(Record::TopicCreated(record::TopicCreated { id, name: topic.name.clone() }));
    if !configs.is_empty() {
        draft.record(Record::TopicConfigs(record::TopicConfigs { id, configs }));
    }
    draft.add_partitions(id, 0, partitions);
    Ok(created)
}

fn check_name_is_free(image: &Image, name: &str) -> Result<(), Refusal> {
    topic_name::check(name)?;
    if name == topic_name::RESERVED {
        let message = format!("The name '{name}' is reserved for the cluster's metadata.");
        return Err(Refusal::new(ErrorCode::INVALID_REQUEST, message));
    }
    if image.topic_named(name).is_some() {
        // Tools and scripts match on the words "already exists".
        let message = format!("Topic '{name}' already exists.");
        return Err(Refusal::new(ErrorCode::TOPIC_ALREADY_EXISTS, message));
    }
    if let Some(other) = image.topic_colliding_with(name) {
        let message = format!(
            "'{name}' collides with the topic '{}', because '.' and '_' count as the same. \
             Choose another name.",
            other.name
        );
        return Err(Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, message));
    }
    Ok(())
}

fn checked_configs(topic: &NewTopic, context: Context) -> Result<Configs, Refusal> {
    let invalid = |message| Refusal::new(ErrorCode::INVALID_CONFIG, message);
    let mut configs = Configs::new();
    for (key, value) in &topic.configs {
        let value = value.clone().ok_or_else(|| invalid(format!("{key} needs a value.")))?;
        configs.insert(key.clone(), value);
    }
    (context.check_topic_configs)(&configs).map_err(invalid)?;
    Ok(configs)
}

fn placed_partitions(
    image: &Image,
    topic: &NewTopic,
    context: Context,
) -> Result<Vec<PartitionState>, Refusal> {
    let replication_factor = match topic.replication_factor {
        -1 => context.default_replication_factor,
        given => given,
    };
    if replication_factor < 1 {
        let message = "The replication factor must be at least 1, or -1 for the default.";
        return Err(Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, message));
    }
    let count = partition_count(topic, context);
    if count == 0 {
        let message = "The number of partitions must be at least 1, or -1 for the default.";
        return Err(Refusal::new(ErrorCode::INVALID_PARTITIONS, message));
    }
    placement::place(image, count, replication_factor as usize)
}

fn assigned_partitions(image: &Image, topic: &NewTopic) -> Result<Vec<PartitionState>, Refusal> {
    if topic.replication_factor != -1 || topic.partitions != -1 {
        let message = "With a replica assignment, the number of partitions and the replication \
                       factor must both be -1.";
        return Err(Refusal::new(ErrorCode::INVALID_REQUEST, message));
    }
    let mut assignments: Vec<_> = topic.assignments.iter().collect();
    assignments.sort_by_key(|assignment| assignment.partition);
    if (0..).zip(&assignments).any(|(index, assignment)| assignment.partition != index) {
        let last = assignments.len() - 1;
        let message = format!("The assignment must name each partition from 0 to {last} once.");
        return Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message));
    }
    let width = assignments[0].brokers.len();
    assignments.iter().map(|each| placement::assigned(image, &each.brokers, width)).collect()
}
