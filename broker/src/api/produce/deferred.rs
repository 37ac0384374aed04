//! A produce's batches for partitions that are moving to another core.

use std::rc::Rc;

use corelane_protocol::batch::Batch;
use corelane_storage::PartitionId;

use super::{append, forward, settle_later};
use crate::{
    partition::{Acks, Outcome, Receipts},
    shard::Shard,
};

/// The batch keeps its place among those of its partition, and the connection reads on.
#[cold]
pub(super) fn append_after_move(
    shard: &Shard,
    id: PartitionId,
    batch: Batch,
    acks: Acks,
    receipts: &Rc<Receipts>,
) {
    let (place, receipts) = (receipts.push_pending(Outcome::unknown()), receipts.clone());
    shard.after_moves(move |shard| {
        let core = shard.route_to(id).core;
        if core != shard.core {
            return forward(shard, core, vec![(place, (id, batch))], acks, receipts);
        }
        // Through this core's own mailbox, it could be overtaken.
        let here = Receipts::new(1, None);
        append(shard, id, batch, acks, &here, shard.io.wall_ms());
        here.close();
        let outcomes = async move {
            here.done().await;
            Some(here.take())
        };
        settle_later(shard, vec![place], outcomes, receipts);
    });
}
