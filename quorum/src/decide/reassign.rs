//! A partition moves to other replicas while it serves: old and new ones hold it together until
//! the new ones are in sync.

use corelane_protocol::{BrokerId, ErrorCode};

use super::{Context, Draft, check_request_size, leadership::Change, placement};
use crate::{Image, PartitionName, Reassignment, Refusal, Reply};

pub(super) fn decide(
    draft: &mut Draft,
    moves: &[Reassignment],
    may_change_width: bool,
    context: Context,
) -> Result<Reply, Refusal> {
    check_request_size(moves.len(), "partitions")?;
    let results = moves.iter().map(|asked| {
        draft.change_partition(&asked.partition, context, |change| match &asked.replicas {
            Some(target) => begin(change, target, may_change_width),
            None => cancel(change),
        })
    });
    Ok(Reply::Each(results.collect()))
}

pub(super) fn list(image: &Image) -> Reply {
    let ongoing = image.topics().flat_map(|topic| {
        let states = (0..).zip(&topic.partitions).filter(|(_, state)| state.is_reassigning());
        states.map(|(index, state)| {
            (PartitionName { topic: topic.name.to_string(), index }, (**state).clone())
        })
    });
    Reply::Reassigning(ongoing.collect())
}

fn begin(change: &mut Change, target: &[i32], may_change_width: bool) -> Result<(), Refusal> {
    let target: Vec<BrokerId> =
        placement::named_brokers(change.image, target)?.iter().map(|broker| broker.id).collect();
    let next = &mut change.next;
    let width = next.replicas.len() - next.removing_replicas.len();
    if !may_change_width && target.len() != width {
        let message = format!(
            "The partition has {width} replica(s), and the request forbids changing that to {}.",
            target.len()
        );
        return Err(Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, message));
    }
    let is_new = |id: &&BrokerId| !next.replicas.contains(id) || next.adding_replicas.contains(id);
    next.adding_replicas = target.iter().filter(is_new).copied().collect();
    next.removing_replicas =
        next.replicas.iter().filter(|id| !target.contains(id)).copied().collect();
    next.replicas = [&target[..], &next.removing_replicas].concat();
    Ok(())
}

fn cancel(change: &mut Change) -> Result<(), Refusal> {
    let next = &change.next;
    if !next.is_reassigning() {
        let message = "The partition is not being reassigned.";
        return Err(Refusal::new(ErrorCode::NO_REASSIGNMENT_IN_PROGRESS, message));
    }
    let dropped = next.adding_replicas.clone();
    let mut complete = next.isr.iter().chain(&next.elr);
    if complete.all(|id| dropped.contains(id)) && !change.rules.allows_unclean_election {
        let message = "None of the original replicas is known to hold all the data. Wait until \
                       one is in sync, and cancel then.";
        return Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message));
    }
    change.end_reassignment(&dropped);
    Ok(())
}
