//! Sends markers to the leaders of their partitions, and writes those that arrive here.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use corelane_protocol::{
    BrokerId, ErrorCode,
    batch::Marker,
    messages::write_txn_markers::{
        WritableTxnMarker, WritableTxnMarkerPartitionResult, WritableTxnMarkerResult,
        WritableTxnMarkerTopic, WritableTxnMarkerTopicResult, WriteTxnMarkersRequest,
    },
};
use corelane_storage::PartitionId;
use futures_util::future::join_all;

use super::{Protocol, machine::Ending};
use crate::{
    coordinator::{Coordinator, Machine},
    group::Groups,
    shard::Shard,
};

pub(super) const LONGEST_BACKOFF: Duration = Duration::from_millis(100);
const COMMIT_TIMEOUT: Duration = Duration::from_secs(5);
/// Long, because a marker that is given up on may still arrive, during the next transaction.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// One attempt. Strikes off the partitions that are done, and returns whether all are.
pub(super) async fn deliver(shard: &Rc<Shard>, ending: &mut Ending) -> bool {
    let image = shard.with_view(|view| view.image.clone());
    let mut by_leader = BTreeMap::<BrokerId, Vec<WritableTxnMarkerTopic>>::new();
    for (name, indexes) in &mut ending.partitions {
        let topic = image.topic_named(name);
        indexes.retain(|&index| {
            // A deleted partition needs no marker.
            let Some(state) = topic.and_then(|topic| topic.partition(index)) else { return false };
            if let Some(topics) = state.leader.map(|leader| by_leader.entry(leader).or_default()) {
                match topics.last_mut().filter(|last| last.name == *name) {
                    Some(last) => last.partition_indexes.push(index),
                    None => topics.push(WritableTxnMarkerTopic {
                        name: name.clone(),
                        partition_indexes: vec![index],
                    }),
                }
            }
            true
        });
    }
    let Marker { producer_id, producer_epoch, commits, coordinator_epoch } = ending.marker;
    let sent = by_leader.into_iter().map(|(leader, topics)| {
        let marker = WritableTxnMarker {
            producer_id,
            producer_epoch,
            transaction_result: commits,
            topics,
            coordinator_epoch,
            corelane_bumps_epoch: ending.protocol == Protocol::Version2,
        };
        send(shard, leader, marker)
    });
    for topic in join_all(sent).await.into_iter().flatten().flat_map(|result| result.topics) {
        let Some(indexes) = ending.partitions.get_mut(&topic.name) else { continue };
        for result in topic.partitions {
            // Where the producer has a newer epoch, nothing of this transaction can be open.
            if matches!(result.error_code, ErrorCode::NONE | ErrorCode::INVALID_PRODUCER_EPOCH) {
                indexes.remove(&result.partition_index);
            }
        }
    }
    ending.partitions.retain(|_, indexes| !indexes.is_empty());
    ending.partitions.is_empty()
}

async fn send(
    shard: &Rc<Shard>,
    leader: BrokerId,
    marker: WritableTxnMarker,
) -> Option<WritableTxnMarkerResult> {
    if leader == shard.node.config.node_id {
        return Some(write_markers(shard, marker).await);
    }
    let request = WriteTxnMarkersRequest { markers: vec![marker] };
    shard.call_broker(leader, &request, REQUEST_TIMEOUT).await?.markers.pop()
}

#[derive(Clone, Copy)]
struct Write {
    marker: Marker,
    bumps_epoch: bool,
    holds_offsets: bool,
}

/// Writes a marker to partitions of this node, and waits until each is committed.
pub(crate) async fn write_markers(
    shard: &Rc<Shard>,
    request: WritableTxnMarker,
) -> WritableTxnMarkerResult {
    let marker = Marker {
        producer_id: request.producer_id,
        producer_epoch: request.producer_epoch,
        commits: request.transaction_result,
        coordinator_epoch: request.coordinator_epoch,
    };
    let bumps_epoch = request.corelane_bumps_epoch;
    let writes: Vec<_> = shard.with_view(|view| {
        let topics = request.topics.iter().flat_map(|topic| {
            let write = Write { marker, bumps_epoch, holds_offsets: topic.name == Groups::TOPIC };
            let known = view.topic_named(&topic.name);
            topic.partition_indexes.iter().map(move |index| Ok((known?.route(*index)?, write)))
        });
        topics.collect()
    });
    let written = shard.scatter(writes, |shard, writes| async move {
        join_all(writes.into_iter().map(|(id, write)| write_one(&shard, id, write))).await
    });
    let mut written = written.await.into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let results = topic.partition_indexes.into_iter().zip(&mut written);
        let partitions =
            results.map(|(partition_index, result)| WritableTxnMarkerPartitionResult {
                partition_index,
                error_code: result.err().unwrap_or(ErrorCode::NONE),
            });
        WritableTxnMarkerTopicResult { partitions: partitions.collect(), name: topic.name }
    });
    WritableTxnMarkerResult { producer_id: marker.producer_id, topics: topics.collect() }
}

async fn write_one(shard: &Shard, id: PartitionId, write: Write) -> Result<(), ErrorCode> {
    let (partition, Write { marker, bumps_epoch, .. }) = (shard.partition(id)?, write);
    if write.holds_offsets {
        // The group coordinator must see the marker, in its place among its own records.
        let written = async {
            let coordinator = Coordinator::<Groups>::of(shard, id)?;
            let ran = coordinator.run(|groups, step| {
                if partition.accept_marker(marker, bumps_epoch)? {
                    step.record_batch(groups, marker.to_batch(step.wall_ms));
                }
                Ok(())
            });
            ran.await
        };
        return written.await.unwrap_or(Err(ErrorCode::NOT_LEADER_OR_FOLLOWER));
    }
    let is_needed = partition.accept_marker(marker, bumps_epoch)?;
    let epoch = partition.leader_epoch().ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
    let end = match is_needed {
        true => partition.append_own(marker.to_batch(shard.io.wall_ms()), epoch)?,
        false => partition.offsets().2,
    };
    partition.committed(end, epoch, shard.io.now() + COMMIT_TIMEOUT).await
}
