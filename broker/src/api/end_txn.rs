//! EndTxn: fixes a transaction's outcome.

use corelane_protocol::messages::end_txn::{EndTxnRequest, EndTxnResponse};

use super::Call;
use crate::{
    security::{Operation, Resource},
    txn::{self, Producer, Protocol},
};

const FIRST_WITH_FENCED: i16 = 2;
const FIRST_WITH_EPOCH_BUMP: i16 = 5;

pub(super) async fn handle(call: &Call<'_>, request: EndTxnRequest) -> EndTxnResponse {
    let producer = Producer { id: request.producer_id, epoch: request.producer_epoch };
    let protocol = Protocol::of(call.version, FIRST_WITH_EPOCH_BUMP);
    let id = request.transactional_id;
    if let Err(error_code) = call.check(Operation::Write, Resource::TransactionalId(&id)) {
        return EndTxnResponse { error_code, ..Default::default() };
    }
    match txn::end_transaction(call.shard, id, producer, request.committed, protocol).await {
        Ok(next) => EndTxnResponse {
            producer_id: next.id,
            producer_epoch: next.epoch,
            ..Default::default()
        },
        Err(code) => EndTxnResponse {
            error_code: txn::fenced_code(code, call.version >= FIRST_WITH_FENCED),
            ..Default::default()
        },
    }
}
