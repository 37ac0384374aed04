use corelane_protocol::ErrorCode;

use super::{Draft, check_request_size, placement, unknown_topic};
use crate::{MorePartitions, Refusal, Reply, topic_name};

pub(super) fn decide(draft: &mut Draft, topics: &[MorePartitions]) -> Result<Reply, Refusal> {
    check_request_size(topics.len(), "topics")?;
    Ok(Reply::Each(topics.iter().map(|more| grow(draft, more)).collect()))
}

fn grow(draft: &mut Draft, more: &MorePartitions) -> Result<(), Refusal> {
    let image = &draft.image;
    let topic = image.topic_named(&more.name).ok_or_else(|| unknown_topic(&more.name))?;
    if topic_name::is_internal(&more.name) {
        let message = "An internal topic cannot grow: its keys would move away from their records.";
        return Err(Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, message));
    }
    let current = topic.partitions.len();
    let added = (more.total.max(0) as usize).saturating_sub(current);
    if added == 0 {
        let message = format!(
            "Topic '{}' already has {current} partition(s), and their number can only grow.",
            more.name
        );
        return Err(Refusal::new(ErrorCode::INVALID_PARTITIONS, message));
    }
    if let Some(assignments) = more.assignments.as_ref().filter(|given| given.len() != added) {
        let message = format!(
            "The request adds {added} partition(s) but assigns replicas to {}.",
            assignments.len()
        );
        return Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message));
    }
    check_request_size(draft.records.len() + added, "partitions")?;

    // During a reassignment, `replicas` holds both the old and the new ones.
    let model = &topic.partitions[0];
    let width = model.replicas.len() - model.removing_replicas.len();
    let partitions = match &more.assignments {
        None => placement::place(image, added, width)?,
        Some(assignments) => assignments
            .iter()
            .map(|brokers| placement::assigned(image, brokers, width))
            .collect::<Result<_, _>>()?,
    };
    draft.add_partitions(topic.id, current as u32, partitions);
    Ok(())
}
