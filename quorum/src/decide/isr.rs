//! A partition's leader changes who is in sync.

use corelane_protocol::{BrokerId, ErrorCode};

use super::{Context, Draft, leadership::Change};
use crate::{IsrChange, PartitionState, Refusal, Reply};

pub(super) fn decide(
    draft: &mut Draft,
    sender: BrokerId,
    changes: &[IsrChange],
    context: Context,
) -> Reply {
    Reply::Each(changes.iter().map(|change| alter(draft, sender, change, context)).collect())
}

fn alter(
    draft: &mut Draft,
    sender: BrokerId,
    asked: &IsrChange,
    context: Context,
) -> Result<(), Refusal> {
    let image = &draft.image;
    let refuse = |code, message: &str| Err(Refusal::new(code, message));
    let Some(topic) = image.topic(asked.topic) else {
        return refuse(ErrorCode::UNKNOWN_TOPIC_ID, "The topic does not exist.");
    };
    let Some(old) = topic.partition(asked.index) else {
        return refuse(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, "The partition does not exist.");
    };
    if old.leader != Some(sender) || old.leader_epoch != asked.leader_epoch {
        return refuse(ErrorCode::FENCED_LEADER_EPOCH, "The sender does not lead in that epoch.");
    }
    if old.partition_epoch != asked.partition_epoch {
        return refuse(ErrorCode::INVALID_UPDATE_VERSION, "The partition has changed since.");
    }
    let mut isr = Vec::new();
    for &(id, epoch) in &asked.isr {
        if !old.replicas.contains(&id) || isr.contains(&id) {
            return refuse(ErrorCode::INVALID_REQUEST, "The ISR must name distinct replicas.");
        }
        let may_join = image.broker(id).is_some_and(|it| it.is_active() && it.epoch == epoch);
        if !old.isr.contains(&id) && (!may_join || old.offline.contains(&id)) {
            return refuse(ErrorCode::INELIGIBLE_REPLICA, "A new member is fenced or restarted.");
        }
        isr.push(id);
    }

    let mut change = Change::new(image, old, context.rules(image, topic));
    if !isr.iter().any(|id| *id == sender || change.is_active(*id)) {
        return refuse(
            ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE,
            "No other replica can take over.",
        );
    }
    change.set_isr(isr);
    // Raising the epoch of an unchanged ISR voids the leader's proposals that are in doubt.
    let raised = || PartitionState { partition_epoch: old.partition_epoch + 1, ..old.clone() };
    let state = change.finish().unwrap_or_else(raised);
    draft.set_partition(asked.topic, asked.index, state);
    Ok(())
}
