//! Passes the leader's assignments to the members of a classic group.

use bytes::Bytes;

use crate::codec::{api, schema};
use crate::{ErrorCode, Str};

api!(SYNC_GROUP, 0..=5, SyncGroupRequest => SyncGroupResponse);

schema! { sync_group_request:
    struct SyncGroupRequest {
        group_id: Str,
        generation_id: i32,
        member_id: Str,
        group_instance_id: Option<Str> [3..],
        protocol_type: Option<Str> [5..],
        protocol_name: Option<Str> [5..],
        assignments: Vec<SyncGroupRequestAssignment>,
    }

    struct SyncGroupRequestAssignment {
        member_id: Str,
        assignment: Bytes,
    }
}

schema! { sync_group_response:
    struct SyncGroupResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        protocol_type: Option<Str> [5..],
        protocol_name: Option<Str> [5..],
        assignment: Bytes,
    }
}
