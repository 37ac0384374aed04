//! AddOffsetsToTxn: adds the partition of `__consumer_offsets` that holds a group.

use corelane_protocol::{
    ErrorCode,
    messages::{
        add_offsets_to_txn::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse},
        add_partitions_to_txn::{AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction},
    },
};

use super::Call;
use crate::{
    coordinator::{Machine, partition_for},
    group::Groups,
    security::{Operation, Resource},
    txn::{self, Protocol},
};

const FIRST_WITH_FENCED: i16 = 2;

pub(super) async fn handle(
    call: &Call<'_>,
    request: AddOffsetsToTxnRequest,
) -> AddOffsetsToTxnResponse {
    let allowed = call
        .check(Operation::Write, Resource::TransactionalId(&request.transactional_id))
        .and_then(|()| call.check(Operation::Read, Resource::Group(&request.group_id)));
    if let Err(error_code) = allowed {
        return AddOffsetsToTxnResponse { error_code, ..Default::default() };
    }
    // A producer may get here before anyone has looked for a group's coordinator.
    if call.image().topic_named(Groups::TOPIC).is_none() {
        Groups::topic(call.config).create(call.shard).await.ok();
    }
    let count = call.image().topic_named(Groups::TOPIC).map_or(0, |topic| topic.partitions.len());
    let partitions = vec![partition_for(&request.group_id, count)];
    let transaction = AddPartitionsToTxnTransaction {
        transactional_id: request.transactional_id,
        producer_id: request.producer_id,
        producer_epoch: request.producer_epoch,
        verify_only: false,
        topics: vec![AddPartitionsToTxnTopic { name: Groups::TOPIC.into(), partitions }],
    };
    let error_code = match count {
        0 => ErrorCode::COORDINATOR_NOT_AVAILABLE,
        _ => {
            let results = txn::add_partitions(call.shard, transaction, Protocol::Old).await;
            results[0].results_by_partition[0].partition_error_code
        }
    };
    AddOffsetsToTxnResponse {
        error_code: txn::fenced_code(error_code, call.version >= FIRST_WITH_FENCED),
        ..Default::default()
    }
}
