//! Elections that somebody asks for, and the one that compares logs.

use std::collections::BTreeMap;

use corelane_protocol::{BrokerId, ErrorCode, LeaderEpoch};

use super::{Context, Draft, check_request_size, last_resorts, leadership::Change};
use crate::{Election, LogReport, PartitionName, Refusal, Reply};

/// Without `partitions`, tries all, and leaves those that need no election out of the reply.
pub(super) fn elect(
    draft: &mut Draft,
    election: Election,
    partitions: Option<&[PartitionName]>,
    context: Context,
) -> Result<Reply, Refusal> {
    let mut wanted = partitions.unwrap_or_default().to_vec();
    check_request_size(wanted.len(), "partitions")?;
    for topic in draft.image.topics().filter(|_| partitions.is_none()) {
        let states = (0..).zip(&topic.partitions);
        let needy = states.filter(|(_, state)| match election {
            Election::Preferred => state.leader != state.replicas.first().copied(),
            Election::Unclean => state.leader.is_none(),
        });
        wanted
            .extend(needy.map(|(index, _)| PartitionName { topic: topic.name.to_string(), index }));
    }
    let results = wanted.into_iter().map(|name| {
        let result = draft.change_partition(&name, context, |change| choose(change, election));
        (name, result)
    });
    Ok(Reply::Elected(results.collect()))
}

fn choose(change: &mut Change, election: Election) -> Result<(), Refusal> {
    let refuse = |code, message: &str| Err(Refusal::new(code, message));
    let (preferred, leader) = (change.next.replicas[0], change.next.leader);
    match election {
        Election::Preferred if leader == Some(preferred) => {
            refuse(ErrorCode::ELECTION_NOT_NEEDED, "The preferred replica leads already.")
        }
        Election::Preferred
            if change.next.isr.contains(&preferred) && change.is_active(preferred) =>
        {
            change.make_leader(preferred);
            Ok(())
        }
        Election::Preferred => refuse(
            ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE,
            "The preferred replica is offline or not in sync.",
        ),
        Election::Unclean if leader.is_some() => {
            refuse(ErrorCode::ELECTION_NOT_NEEDED, "The partition has a leader.")
        }
        Election::Unclean if change.next.replicas.iter().any(|id| change.is_active(*id)) => {
            change.rules.allows_unclean_election = true;
            Ok(())
        }
        Election::Unclean => {
            refuse(ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE, "Every replica is offline.")
        }
    }
}

/// Any of the last resorts may have lost its tail, so all must report before the best one leads.
pub(super) fn elect_longest_logs(draft: &mut Draft, reports: &[LogReport], context: Context) {
    let image = draft.image.clone();
    let mut by_partition = BTreeMap::<_, BTreeMap<BrokerId, _>>::new();
    for report in reports {
        let is_current = |broker: &crate::Broker| broker.epoch == report.broker_epoch;
        if image.broker(report.broker).is_some_and(|it| it.is_active() && is_current(it)) {
            for log in &report.logs {
                by_partition.entry((log.topic, log.index)).or_default().insert(report.broker, log);
            }
        }
    }
    for ((id, index), logs) in by_partition {
        let Some(topic) = image.topic(id) else { continue };
        let Some(old) = topic.partition(index) else { continue };
        let candidates = last_resorts(&image, old).into_iter().map(|broker| {
            let log = logs.get(&broker).filter(|_| !old.offline.contains(&broker));
            let log = log.filter(|log| log.leader_epoch == old.leader_epoch)?;
            Some((log.last_epoch, log.end_offset, broker))
        });
        let candidates: Option<Vec<_>> = candidates.collect();
        if let Some((_, _, best)) = candidates.as_deref().and_then(furthest) {
            let mut change = Change::new(&image, old, context.rules(&image, topic));
            change.make_leader(best);
            change.finish().into_iter().for_each(|state| draft.set_partition(id, index, state));
        }
    }
}

type Candidate = (Option<LeaderEpoch>, i64, BrokerId);

/// A log that retention has emptied has no epoch, but all below its end was committed.
fn furthest(logs: &[Candidate]) -> Option<Candidate> {
    let newest = logs.iter().max()?;
    let emptied = logs.iter().filter(|(epoch, end, _)| epoch.is_none() && *end > newest.1).max();
    Some(*emptied.unwrap_or(newest))
}
