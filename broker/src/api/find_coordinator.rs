//! FindCoordinator. There are no coordinators yet, but librdkafka compresses with lz4 only for
//! brokers that serve this API.

use corelane_protocol::{
    ErrorCode,
    messages::find_coordinator::{Coordinator, FindCoordinatorRequest, FindCoordinatorResponse},
};

use super::Call;

pub(super) async fn handle(
    _call: &Call<'_>,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let error_code = ErrorCode::COORDINATOR_NOT_AVAILABLE;
    let error_message = Some("Corelane has no consumer groups or transactions yet".into());
    let coordinators = request.coordinator_keys.into_iter().map(|key| Coordinator {
        key,
        node_id: -1,
        port: -1,
        error_code,
        ..Default::default()
    });
    FindCoordinatorResponse {
        coordinators: coordinators.collect(),
        error_code,
        error_message,
        node_id: -1,
        port: -1,
        ..Default::default()
    }
}
