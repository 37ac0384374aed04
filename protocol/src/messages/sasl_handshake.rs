//! Chooses the mechanism of a login.

use crate::codec::{api, schema};
use crate::{ErrorCode, Str};

api!(SASL_HANDSHAKE, 0..=1, SaslHandshakeRequest => SaslHandshakeResponse);

schema! { sasl_handshake_request:
    struct SaslHandshakeRequest {
        mechanism: Str,
    }
}

schema! { sasl_handshake_response:
    struct SaslHandshakeResponse {
        error_code: ErrorCode,
        mechanisms: Vec<Str>,
    }
}
