//! Which brokers hold a new partition.

use std::collections::BTreeMap;

use corelane_protocol::{BrokerId, ErrorCode};

use crate::{Broker, Image, PartitionState, Refusal};

/// Places `count` partitions of `width` replicas each.
///
/// Leaders take turns around a ring of the active brokers. The turn carries on from the partitions
/// that exist, so many small topics spread as evenly as one large one.
pub(super) fn place(
    image: &Image,
    count: usize,
    width: usize,
) -> Result<Vec<PartitionState>, Refusal> {
    let (active, inactive): (Vec<&Broker>, Vec<&Broker>) =
        image.brokers().map(|broker| &**broker).partition(|broker| broker.is_active());
    let registered = active.len() + inactive.len();
    if width > registered {
        let message = format!(
            "A replication factor of {width} needs as many brokers, and the cluster has \
             {registered}. Lower the replication factor or add brokers."
        );
        return Err(Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, message));
    }
    if active.is_empty() {
        let message = "No broker can lead a new partition: all are fenced or shutting down.";
        return Err(Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, message));
    }
    let ring = alternating_racks(active);
    let turns = image.partition_count()..image.partition_count() + count;
    Ok(turns.map(|turn| partition_on(&choose(&ring, &inactive, turn, width))).collect())
}

/// Checks the brokers that a client chose for one partition.
pub(super) fn assigned(
    image: &Image,
    ids: &[i32],
    width: usize,
) -> Result<PartitionState, Refusal> {
    let brokers = named_brokers(image, ids)?;
    if brokers.len() != width {
        return invalid(format!("Every partition needs {width} replica(s), but one has {ids:?}."));
    }
    if !brokers.iter().any(|broker| broker.is_active()) {
        return invalid(format!("All of the brokers {ids:?} are fenced or shutting down."));
    }
    Ok(partition_on(&brokers))
}

pub(super) fn named_brokers<'a>(image: &'a Image, ids: &[i32]) -> Result<Vec<&'a Broker>, Refusal> {
    if ids.is_empty() {
        return invalid("The assignment leaves a partition without replicas.".to_owned());
    }
    let mut brokers: Vec<&Broker> = Vec::new();
    for &id in ids {
        let Some(broker) = image.broker(BrokerId(id)) else {
            return invalid(format!("The assignment names broker {id}, which is not registered."));
        };
        if brokers.iter().any(|earlier| earlier.id == broker.id) {
            return invalid(format!("The assignment names broker {id} twice for one partition."));
        }
        brokers.push(broker);
    }
    Ok(brokers)
}

fn invalid<T>(message: String) -> Result<T, Refusal> {
    Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message))
}

fn partition_on(brokers: &[&Broker]) -> PartitionState {
    let replicas = brokers.iter().map(|broker| broker.id).collect();
    let isr = brokers.iter().filter(|broker| broker.is_active()).map(|broker| broker.id).collect();
    PartitionState::new(replicas, isr)
}

/// The first broker of each rack, then the second of each, and so on.
fn alternating_racks(brokers: Vec<&Broker>) -> Vec<&Broker> {
    let mut seen_in_rack = BTreeMap::<&Option<String>, usize>::new();
    let mut ring = BTreeMap::new();
    for broker in brokers {
        let seen = seen_in_rack.entry(&broker.rack).or_default();
        *seen += 1;
        ring.insert((*seen, &broker.rack), broker);
    }
    ring.into_values().collect()
}

fn choose<'a>(
    ring: &[&'a Broker],
    inactive: &[&'a Broker],
    turn: usize,
    width: usize,
) -> Vec<&'a Broker> {
    let mut candidates = ring.to_vec();
    candidates.rotate_left(turn % ring.len());
    let mut chosen = vec![candidates.remove(0)];
    // Each lap picks other followers, so that a failed leader's load spreads over all brokers.
    let shift = (turn / ring.len()).checked_rem(candidates.len()).unwrap_or(0);
    candidates.rotate_left(shift);
    candidates.extend(inactive);
    while chosen.len() < width {
        // Racks come before liveness: a placement outlasts the restart of a broker.
        let cost = |broker: &Broker| {
            (chosen.iter().filter(|other| other.rack == broker.rack).count(), !broker.is_active())
        };
        let best = (0..candidates.len()).min_by_key(|&index| cost(candidates[index]));
        chosen.push(candidates.remove(best.expect("there are at least `width` brokers")));
    }
    chosen
}
