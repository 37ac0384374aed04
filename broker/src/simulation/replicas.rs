//! Looks into the nodes' folders, to see that all replicas of a partition hold the same bytes.

use std::collections::BTreeMap;

use corelane_protocol::batch::Batch;

use super::{
    client::{PartitionKey, Partitions},
    cluster::Cluster,
    consumer::whole_batches,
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
