//! UnregisterBroker.

use super::outcome::code_and_message;
use corelane_protocol::{BrokerId, messages::unregister_broker::*};
use corelane_quorum::Request;

use super::Call;
use crate::{
    controller::ControllerClient,
    platform::Io,
    security::{Access, Operation, Resource},
};

pub(super) async fn handle(
    call: &Call<'_>,
    request: UnregisterBrokerRequest,
) -> UnregisterBrokerResponse {
    answer(call.io, call.controller, call.access(), request).await
}

pub(super) async fn answer(
    io: &Io,
    controller: &ControllerClient,
    access: Access<'_>,
    request: UnregisterBrokerRequest,
) -> UnregisterBrokerResponse {
    let unregister = async {
        access.require(Operation::Alter, Resource::Cluster)?;
        controller.change(io, Request::UnregisterBroker(BrokerId(request.broker_id)), 0).await
    };
    let (error_code, error_message) = code_and_message(unregister.await);
    UnregisterBrokerResponse { error_code, error_message, ..Default::default() }
}
