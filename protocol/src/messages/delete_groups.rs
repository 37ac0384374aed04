//! Deletes empty groups with their offsets.

use crate::codec::{api, schema};
use crate::{ErrorCode, Str};

api!(DELETE_GROUPS, 0..=2, DeleteGroupsRequest => DeleteGroupsResponse);

schema! { delete_groups_request:
    struct DeleteGroupsRequest {
        groups_names: Vec<Str>,
    }
}

schema! { delete_groups_response:
    struct DeleteGroupsResponse {
        throttle_time_ms: i32,
        results: Vec<DeletableGroupResult>,
    }

    struct DeletableGroupResult {
        group_id: Str,
        error_code: ErrorCode,
    }
}
