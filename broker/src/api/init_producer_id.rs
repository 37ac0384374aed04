//! InitProducerId: gives an idempotent producer an id that nobody has had before.

use corelane_protocol::{
    ErrorCode,
    messages::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse},
};

use super::Call;

pub(super) async fn handle(
    call: &Call<'_>,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let producer_id = match request.transactional_id.as_deref() {
        _ if (request.producer_id == -1) != (request.producer_epoch == -1) => {
            Err(ErrorCode::INVALID_REQUEST)
        }
        Some("") => Err(ErrorCode::INVALID_REQUEST),
        Some(_) => Err(ErrorCode::NOT_COORDINATOR),
        // Clients retry on this code, whatever kept the controller from answering.
        None => {
            call.shard.next_producer_id().await.map_err(|_| ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)
        }
    };
    match producer_id {
        Ok(producer_id) => InitProducerIdResponse { producer_id, ..Default::default() },
        Err(error_code) => {
            InitProducerIdResponse { error_code, producer_epoch: -1, ..Default::default() }
        }
    }
}
