//! Joins a classic group, and waits for its next generation.

use bytes::Bytes;

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str};

api!(JOIN_GROUP, 0..=9, JoinGroupRequest => JoinGroupResponse);

schema! { join_group_request:
    struct JoinGroupRequest {
        group_id: Str,
        session_timeout_ms: i32,
        rebalance_timeout_ms: i32 [1..] = -1,
        member_id: Str,
        group_instance_id: Option<Str> [5..],
        protocol_type: Str,
        protocols: Vec<JoinGroupRequestProtocol>,
        reason: Option<Str> [8..],
    }

    struct JoinGroupRequestProtocol {
        name: Str,
        metadata: Bytes,
    }
}

schema! { join_group_response:
    struct JoinGroupResponse {
        throttle_time_ms: i32 [2..],
        error_code: ErrorCode,
        generation_id: i32 = -1,
        protocol_type: Option<Str> [7..],
        protocol_name: Option<Str> [0.., null 7..] = empty(),
        leader: Str,
        skip_assignment: bool [9..],
        member_id: Str,
        members: Vec<JoinGroupResponseMember>,
    }

    struct JoinGroupResponseMember {
        member_id: Str,
        group_instance_id: Option<Str> [5..],
        metadata: Bytes,
    }
}
