//! InitProducerId: gives an idempotent producer a new id, and a transactional one its next epoch.

use corelane_protocol::{
    ErrorCode,
    messages::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse},
};

use super::Call;
use crate::{
    security::{Operation, Resource},
    txn::{self, Producer},
};

const FIRST_WITH_FENCED: i16 = 4;

pub(super) async fn handle(
    call: &Call<'_>,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let claimed = Some(Producer { id: request.producer_id, epoch: request.producer_epoch })
        .filter(|claimed| claimed.id != -1);
    let allowed = authorize(call, request.transactional_id.as_deref());
    let producer = match (allowed, request.transactional_id) {
        (Err(code), _) => Err(code),
        _ if claimed.is_none() != (request.producer_epoch == -1) => Err(ErrorCode::INVALID_REQUEST),
        (_, Some(id)) => {
            txn::init_producer(call.shard, id, claimed, request.transaction_timeout_ms).await
        }
        (_, None) => match call.shard.next_producer_id().await {
            Ok(id) => Ok(Producer { id, epoch: 0 }),
            // Clients retry on this code, whatever kept the controller from answering.
            Err(_) => Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
        },
    };
    match producer {
        Ok(Producer { id, epoch }) => {
            InitProducerIdResponse { producer_id: id, producer_epoch: epoch, ..Default::default() }
        }
        Err(code) => InitProducerIdResponse {
            error_code: txn::fenced_code(code, call.version >= FIRST_WITH_FENCED),
            producer_epoch: -1,
            ..Default::default()
        },
    }
}

fn authorize(call: &Call<'_>, transactional_id: Option<&str>) -> Result<(), ErrorCode> {
    match transactional_id {
        Some(id) => call.check(Operation::Write, Resource::TransactionalId(id)),
        None if call.access().may_write_some_topic() => Ok(()),
        None => call.check(Operation::IdempotentWrite, Resource::Cluster),
    }
}
