//! UnregisterBroker.

use super::outcome::code_and_message;
use corelane_protocol::{BrokerId, messages::unregister_broker::*};
use corelane_quorum::Request;

use super::Call;
use crate::{controller::ControllerClient, platform::Io};

pub(super) async fn handle(
    call: &Call<'_>,
    request: UnregisterBrokerRequest,
) -> UnregisterBrokerResponse {
    answer(call.io, call.controller, request).await
}

pub(super) async fn answer(
    io: &Io,
    controller: &ControllerClient,
    request: UnregisterBrokerRequest,
) -> UnregisterBrokerResponse {
    let outcome =
        controller.change(io, Request::UnregisterBroker(BrokerId(request.broker_id)), 0).await;
    let (error_code, error_message) = code_and_message(outcome);
    UnregisterBrokerResponse { error_code, error_message, ..Default::default() }
}
