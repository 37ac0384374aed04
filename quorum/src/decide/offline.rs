//! Single replicas go offline and come back, while their broker runs on.

use corelane_protocol::BrokerId;

use super::{Context, Draft, leadership::Change};
use crate::{PartitionName, ReplicaCondition, ReplicaReport, Reply};

/// A report may be late or repeated: the broker goes on until the image agrees with it.
pub(super) fn decide(
    draft: &mut Draft,
    broker: BrokerId,
    replicas: &[ReplicaReport],
    context: Context,
) -> Reply {
    for report in replicas {
        let Some(topic) = draft.image.topic(report.topic) else { continue };
        let name = PartitionName { topic: topic.name.to_string(), index: report.index };
        _ = draft.change_partition(&name, context, |change| {
            set_condition(change, broker, report.condition);
            Ok(())
        });
    }
    Reply::Done
}

fn set_condition(change: &mut Change, broker: BrokerId, condition: ReplicaCondition) {
    let next = &mut change.next;
    match condition {
        _ if !next.replicas.contains(&broker) => return,
        ReplicaCondition::Online => return next.offline.retain(|id| *id != broker),
        _ if next.offline.contains(&broker) => {}
        _ => next.offline.push(broker),
    }
    match condition {
        ReplicaCondition::Failed => change.distrust(broker),
        _ => change.leave_isr(|member| member == broker),
    }
}
