//! One round of a login.

use bytes::Bytes;

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str};

api!(SASL_AUTHENTICATE, 0..=2, SaslAuthenticateRequest => SaslAuthenticateResponse);

schema! { sasl_authenticate_request:
    struct SaslAuthenticateRequest {
        auth_bytes: Bytes,
    }
}

schema! { sasl_authenticate_response:
    struct SaslAuthenticateResponse {
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
        auth_bytes: Bytes,
        session_lifetime_ms: i64 [1..],
    }
}
