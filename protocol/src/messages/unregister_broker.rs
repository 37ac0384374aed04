//! Makes the cluster forget a broker.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str};

api!(UNREGISTER_BROKER, 0..=0, UnregisterBrokerRequest => UnregisterBrokerResponse);

schema! { unregister_broker_request:
    struct UnregisterBrokerRequest {
        broker_id: i32,
    }
}

schema! { unregister_broker_response:
    struct UnregisterBrokerResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
    }
}
