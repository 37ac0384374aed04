//! Finds the broker in charge of a group or transactional id.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str};

api!(FIND_COORDINATOR, 0..=6, FindCoordinatorRequest => FindCoordinatorResponse);

schema! { find_coordinator_request:
    struct FindCoordinatorRequest {
        key: Str [0..=3],
        key_type: i8 [1..],
        coordinator_keys: Vec<Str> [4..],
    }
}

schema! { find_coordinator_response:
    struct FindCoordinatorResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode [0..=3],
        error_message: Option<Str> [1..=3] = empty(),
        node_id: i32 [0..=3],
        host: Str [0..=3],
        port: i32 [0..=3],
        coordinators: Vec<Coordinator> [4..],
    }

    struct Coordinator {
        key: Str,
        node_id: i32,
        host: Str,
        port: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
    }
}
