//! The follower's end of a link: hands each push to its partition, and answers once all are stored.

use std::rc::Rc;

use bytes::Bytes;
use corelane_protocol::{BrokerId, ErrorCode, RequestHeader, Uuid};
use corelane_quorum::{Levels, seal, unseal};
use corelane_storage::PartitionId;

use super::wire::{self, Hello, Push, Status, Welcome};
use crate::{
    connection::{Closed, Output, Pending},
    partition::{Outcome, Receipts},
    shard::{CoreId, Shard},
};

/// Returns the leader's id, the core that should serve it, and the answer to send from there.
pub(crate) fn check_hello(
    shard: &Shard,
    mut body: Bytes,
) -> Result<(BrokerId, CoreId, Bytes), Closed> {
    let hello: Hello = unseal(&wire::take_sealed(&mut body)?)?;
    let cluster_id = shard.with_view(|view| view.image.cluster_id());
    if Uuid(hello.cluster_id) != cluster_id || hello.to != shard.node.config.node_id.0 {
        return Err(Closed::WrongNode { node: hello.to, cluster: Uuid(hello.cluster_id) });
    }
    // It is answered all the same, so that the leader can name the cause too, and hang up.
    if let Err(why) = Levels::KNOWN.newest_shared_with(hello.levels) {
        tracing::warn!("cannot follow node {}: {why}", hello.from);
    }
    let welcome =
        Welcome { broker_epoch: shard.node.controller.broker_epoch(), levels: Levels::KNOWN };
    let core = CoreId(hello.core as usize % shard.node.cores.all().len());
    Ok((BrokerId(hello.from), core, wire::answer(&seal(&welcome))))
}

pub(crate) struct PendingPushes {
    receipts: Rc<Receipts>,
    /// Each holds if its receipt shows no error.
    statuses: Vec<Status>,
}

pub(crate) fn begin_pushes(
    shard: &Shard,
    leader: BrokerId,
    header: &RequestHeader,
    mut body: Bytes,
) -> Result<PendingPushes, Closed> {
    if (header.api_key, header.api_version) != (wire::PUSHES, wire::VERSION) {
        return Err(Closed::Unsupported { key: header.api_key, version: header.api_version });
    }
    let pushes: Vec<Push> = unseal(&wire::take_sealed(&mut body)?)?;
    let receipts = Receipts::new(pushes.len(), None);
    let statuses = pushes.iter().map(|push| {
        let records = body.split_to(body.len().min(push.record_bytes as usize));
        let id = PartitionId { topic: Uuid(push.topic), index: push.index };
        let status = match shard.partition(id) {
            Ok(_) if shard.is_moving(id) => Status::NotReady,
            Ok(partition) => return partition.obey(leader, push, records, &receipts),
            Err(ErrorCode::KAFKA_STORAGE_ERROR) => Status::Broken,
            Err(_) => match shard.with_view(|view| view.topic_with_id(id.topic)?.route(id.index)) {
                Ok(route) if route.core != shard.core => Status::Moved(route.core.0 as u32),
                _ => Status::NotReady,
            },
        };
        receipts.push(Outcome::unknown());
        status
    });
    let statuses = statuses.collect();
    receipts.close();
    Ok(PendingPushes { receipts, statuses })
}

impl Pending for PendingPushes {
    fn receipts(&self) -> &Receipts {
        &self.receipts
    }

    fn finish(mut self, output: &mut Output) -> Result<(), Closed> {
        for (status, outcome) in self.statuses.iter_mut().zip(self.receipts.take()) {
            match outcome.result.map_err(|rejection| rejection.code) {
                Ok(_) => {}
                Err(ErrorCode::KAFKA_STORAGE_ERROR) => *status = Status::Broken,
                Err(_) => *status = Status::NotReady,
            }
        }
        output.pieces.push(wire::answer(&seal(&self.statuses)));
        Ok(())
    }
}
