//! A broker's life: registered, unfenced, shutting down, fenced, and at last unregistered.

use corelane_protocol::{BrokerId, ErrorCode};

use super::{Context, Draft};
use crate::{Broker, Image, Record, Refusal, Registration, Reply, Transition, record};

const PRODUCER_IDS_PER_BLOCK: i64 = 1000;

pub(super) fn register(
    draft: &mut Draft,
    new: &Registration,
    context: Context,
) -> Result<Reply, Refusal> {
    let (image, id) = (&draft.image, new.id);
    if new.cluster_id != image.cluster_id() {
        let message = format!(
            "Broker {id} belongs to cluster {}, but this is cluster {}.",
            new.cluster_id,
            image.cluster_id()
        );
        return Err(Refusal::new(ErrorCode::INCONSISTENT_CLUSTER_ID, message));
    }
    let old = image.broker(id);
    if let Some(known) = old.filter(|known| known.incarnation == new.incarnation) {
        return Ok(Reply::BrokerRegistered { epoch: known.epoch });
    }
    let lacks_a_folder =
        old.is_some_and(|old| old.directories.iter().any(|dir| !new.directories.contains(dir)));
    let is_old_copy = old.zip(new.stopped_at).is_some_and(|(old, index)| index < old.epoch as u64);

    // The index of the entry that will hold this record, which no other registration can have.
    let epoch = image.version() as i64 + 1;
    draft.record(Record::Broker(Broker {
        id,
        epoch,
        incarnation: new.incarnation,
        endpoints: new.endpoints.clone(),
        rack: new.rack.clone(),
        directories: new.directories.clone(),
        fenced: !new.skips_fence,
        shutting_down: false,
    }));
    for name in &new.missing {
        // Its topic may have been deleted since.
        _ = draft.change_partition(name, context, |change| {
            change.needs_new_epoch = change.next.leader == Some(id);
            change.distrust(id);
            Ok(())
        });
    }
    draft.change_partitions_on(id, context, |change| {
        change.next.offline.retain(|replica| *replica != id);
        // The restart may have cut a log's tail. A new leader epoch lets its readers find that out.
        change.needs_new_epoch = change.next.leader == Some(id);
        let can_go_on = |other: &BrokerId| {
            *other != id && change.is_active(*other) && (context.is_in_touch)(*other)
        };
        if new.may_have_lost_data || lacks_a_folder || is_old_copy {
            change.distrust(id);
        } else if change.next.isr.iter().any(can_go_on) {
            // Not otherwise: when all restart, the others may be the ones that never come back.
            change.leave_isr(|member| member == id);
        }
    });
    Ok(Reply::BrokerRegistered { epoch })
}

pub(super) fn transition(
    draft: &mut Draft,
    id: BrokerId,
    epoch: i64,
    transition: Transition,
    context: Context,
) -> Result<Reply, Refusal> {
    let mut broker = registered(&draft.image, id, epoch)?.clone();
    match transition {
        Transition::Unfence => broker.fenced = false,
        Transition::ShutDown => broker.shutting_down = true,
        Transition::Fence => broker.fenced = true,
    }
    draft.record(Record::Broker(broker));
    draft.change_partitions_on(id, context, |change| match transition {
        Transition::Fence => change.leave_isr(|member| member == id),
        // Where nobody can take over, it serves until it stops.
        Transition::ShutDown => {
            if change.next.isr.iter().any(|member| change.is_active(*member)) {
                change.leave_isr(|member| member == id);
            }
        }
        // Those that restarted with it and are still recovering must not hold up its writes.
        Transition::Unfence => {
            if change.next.isr.contains(&id) || change.next.elr.contains(&id) {
                let image = change.image;
                change.leave_isr(|member| image.broker(member).is_none_or(|it| it.fenced));
            }
        }
    });
    Ok(Reply::Done)
}

/// It stays among the replicas of its partitions, but no election waits for it any longer.
pub(super) fn unregister(
    draft: &mut Draft,
    id: BrokerId,
    context: Context,
) -> Result<Reply, Refusal> {
    if draft.image.broker(id).is_none() {
        let message = format!("Broker {id} is not registered.");
        return Err(Refusal::new(ErrorCode::BROKER_ID_NOT_REGISTERED, message));
    }
    draft.record(Record::BrokerRemoved(record::BrokerRemoved { id }));
    draft.change_partitions_on(id, context, |change| change.distrust(id));
    Ok(Reply::Done)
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
