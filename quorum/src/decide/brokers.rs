//! Requests that brokers make for themselves.

use corelane_protocol::{BrokerId, ErrorCode, LeaderEpoch};

use super::Draft;
use crate::{Broker, Image, PartitionState, Record, Refusal, Registration, Reply, record};

const PRODUCER_IDS_PER_BLOCK: i64 = 1000;

pub(super) fn register(draft: &mut Draft, new: &Registration) -> Result<Reply, Refusal> {
    let image = draft.image.clone();
    if new.cluster_id != image.cluster_id() {
        let message = format!(
            "Broker {} belongs to cluster {}, but this is cluster {}.",
            new.id,
            new.cluster_id,
            image.cluster_id()
        );
        return Err(Refusal::new(ErrorCode::INCONSISTENT_CLUSTER_ID, message));
    }
    if let Some(known) = image.broker(new.id).filter(|known| known.incarnation == new.incarnation) {
        return Ok(Reply::BrokerRegistered { epoch: known.epoch });
    }

    // The index of the entry that will hold this record, which no other registration can have.
    let epoch = image.version() as i64 + 1;
    draft.record(Record::Broker(Broker {
        id: new.id,
        epoch,
        incarnation: new.incarnation,
        endpoints: new.endpoints.clone(),
        rack: new.rack.clone(),
        directories: new.directories.clone(),
        fenced: false,
        shutting_down: false,
    }));
    // The restart may have cut a log's tail. A new leader epoch lets its readers find that out.
    for topic in image.topics() {
        for (index, old) in (0..).zip(&topic.partitions) {
            if old.leader == Some(new.id) {
                let state = PartitionState {
                    leader_epoch: LeaderEpoch(old.leader_epoch.0 + 1),
                    partition_epoch: old.partition_epoch + 1,
                    ..PartitionState::clone(old)
                };
                draft.record(Record::Partition(record::Partition {
                    topic: topic.id,
                    index,
                    state,
                }));
            }
        }
    }
    Ok(Reply::BrokerRegistered { epoch })
}

pub(super) fn allocate_producer_ids(
    draft: &mut Draft,
    broker: BrokerId,
    broker_epoch: i64,
) -> Result<Reply, Refusal> {
    registered(&draft.image, broker, broker_epoch)?;
    let first = draft.image.next_producer_id();
    let next = first + PRODUCER_IDS_PER_BLOCK;
    draft.record(Record::ProducerIds(record::ProducerIds { next }));
    Ok(Reply::ProducerIds(first..next))
}

pub(super) fn registered(image: &Image, id: BrokerId, epoch: i64) -> Result<&Broker, Refusal> {
    image.broker(id).map(|known| &**known).filter(|known| known.epoch == epoch).ok_or_else(|| {
        let message = format!("Broker {id} is not registered with epoch {epoch}.");
        Refusal::new(ErrorCode::STALE_BROKER_EPOCH, message)
    })
}
