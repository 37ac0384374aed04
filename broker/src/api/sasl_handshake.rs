//! SaslHandshake where no login can begin: without SASL, or in a session that has no end.

use corelane_protocol::{ErrorCode, messages::sasl_handshake::*};

use super::Call;
use crate::{controller::ControllerClient, platform::Io, security::Access};

pub(super) async fn handle(_: &Call<'_>, _: SaslHandshakeRequest) -> SaslHandshakeResponse {
    refusal()
}

pub(super) async fn answer(
    _: &Io,
    _: &ControllerClient,
    _: Access<'_>,
    _: SaslHandshakeRequest,
) -> SaslHandshakeResponse {
    refusal()
}

fn refusal() -> SaslHandshakeResponse {
    SaslHandshakeResponse { error_code: ErrorCode::ILLEGAL_SASL_STATE, mechanisms: Vec::new() }
}
