//! Removes members from a group.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str};

api!(LEAVE_GROUP, 0..=5, LeaveGroupRequest => LeaveGroupResponse);

schema! { leave_group_request:
    struct LeaveGroupRequest {
        group_id: Str,
        member_id: Str [0..=2],
        members: Vec<MemberIdentity> [3..],
    }

    struct MemberIdentity {
        member_id: Str,
        group_instance_id: Option<Str>,
        reason: Option<Str> [5..],
    }
}

schema! { leave_group_response:
    struct LeaveGroupResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        members: Vec<MemberResponse> [3..],
    }

    struct MemberResponse {
        member_id: Str,
        group_instance_id: Option<Str> = empty(),
        error_code: ErrorCode,
    }
}
