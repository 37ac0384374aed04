//! Looks into the nodes' folders, to see that all replicas of a partition hold the same bytes.

use std::collections::BTreeMap;

use corelane_protocol::batch::Batch;

use super::{
    client::{PartitionKey, Partitions},
    cluster::Cluster,
    consumer::{values_in, whole_batches},
    history::{FinalLog, Value},
    topics::{Compaction, TopicPlan},
};

/// The batches in one node's segment files, in order.
pub(super) fn stored_batches(cluster: &Cluster, node: i32, key: &PartitionKey) -> Vec<Batch> {
    let (host, folder) = (cluster.host(node), format!("{}-{}", key.topic, key.index));
    let mut files = host.disk().files("/");
    files.retain(|path| {
        path.parent().is_some_and(|parent| parent.ends_with(&folder))
            && path.extension().is_some_and(|extension| extension == "log")
    });
    files.iter().flat_map(|path| whole_batches(host.disk().read(path).into())).collect()
}

/// Every replica has each committed batch, unless it is before the start of its own log.
pub(super) fn compare(
    cluster: &Cluster,
    partitions: &Partitions,
    key: &PartitionKey,
    high_watermark: i64,
    has_retention: bool,
) -> Result<(), String> {
    let mut by_offset = BTreeMap::new();
    for &node in &cluster.shape.brokers {
        let mut batches = stored_batches(cluster, node, key);
        if !partitions[key].replicas.contains(&node) && !batches.is_empty() {
            return Err(format!("node {node} keeps records of {key:?}, but is no replica"));
        }
        batches.retain(|batch| batch.header.base_offset.0 < high_watermark);
        let front = if has_retention { high_watermark } else { 0 };
        let mut next = batches.first().map_or(front, |it| it.header.base_offset.0.min(front));
        for batch in batches {
            let (header, bytes) = (batch.header, batch.to_bytes());
            assert_eq!(header.base_offset.0, next, "node {node} has a gap in {key:?}");
            let (other, agreed) = by_offset.entry(next).or_insert((node, bytes.clone()));
            assert!(*agreed == bytes, "nodes {other} and {node} differ at {next} of {key:?}");
            next = header.next_offset().0;
        }
        if next < high_watermark && partitions[key].replicas.contains(&node) {
            return Err(format!("node {node} has {key:?} up to {next}, not {}", high_watermark));
        }
    }
    Ok(())
}

/// Each replica is at a stage of its own, but all come to the same newest value for each key.
pub(super) fn compare_compacted(
    cluster: &Cluster,
    partitions: &Partitions,
    key: &PartitionKey,
    leaders: &FinalLog,
    plan: &TopicPlan,
) -> Result<(), String> {
    for &node in &cluster.shape.brokers {
        let batches = stored_batches(cluster, node, key);
        if !partitions[key].replicas.contains(&node) {
            match batches.is_empty() {
                true => continue,
                false => return Err(format!("node {node} keeps {key:?}, but is no replica")),
            }
        }
        let first = batches.first().map_or(leaders.end, |first| first.header.base_offset.0);
        let from = if plan.has_retention { first.max(leaders.start) } else { 0 };
        let mut own: BTreeMap<_, _> = batches.iter().flat_map(values_in).collect();
        own.retain(|offset, _| (from..leaders.end).contains(offset));
        let expected = newest(leaders.values.range(from..));
        let found = if plan.compaction == Compaction::Prompt { own } else { newest(own.iter()) };
        if found != expected {
            return Err(format!("node {node} has {found:?} of {key:?}, not {expected:?}"));
        }
    }
    Ok(())
}

fn newest<'a>(values: impl Iterator<Item = (&'a i64, &'a Value)>) -> BTreeMap<i64, Value> {
    let by_key: BTreeMap<_, _> =
        values.map(|(offset, value)| (value.first_of_key(), (*offset, *value))).collect();
    by_key.into_values().filter(|(_, value)| !value.is_tombstone()).collect()
}
