//! Keeps a classic member alive, and tells it of rebalances.

use crate::codec::{api, schema};
use crate::{ErrorCode, Str};

api!(HEARTBEAT, 0..=4, HeartbeatRequest => HeartbeatResponse);

schema! { heartbeat_request:
    struct HeartbeatRequest {
        group_id: Str,
        generation_id: i32,
        member_id: Str,
        group_instance_id: Option<Str> [3..],
    }
}

schema! { heartbeat_response:
    struct HeartbeatResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
    }
}
