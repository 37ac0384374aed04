//! SaslAuthenticate where no login is under way.

use corelane_protocol::{ErrorCode, messages::sasl_authenticate::*};

use super::Call;
use crate::{controller::ControllerClient, platform::Io, security::Access};

pub(super) async fn handle(_: &Call<'_>, _: SaslAuthenticateRequest) -> SaslAuthenticateResponse {
    refusal()
}

pub(super) async fn answer(
    _: &Io,
    _: &ControllerClient,
    _: Access<'_>,
    _: SaslAuthenticateRequest,
) -> SaslAuthenticateResponse {
    refusal()
}

fn refusal() -> SaslAuthenticateResponse {
    SaslAuthenticateResponse {
        error_code: ErrorCode::ILLEGAL_SASL_STATE,
        error_message: Some("No login is under way on this connection.".into()),
        ..Default::default()
    }
}
