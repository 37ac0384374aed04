//! Lists the groups that one broker coordinates.

use crate::codec::{api, schema};
use crate::{ErrorCode, Str};

api!(LIST_GROUPS, 0..=5, ListGroupsRequest => ListGroupsResponse);

schema! { list_groups_request:
    struct ListGroupsRequest {
        states_filter: Vec<Str> [4..],
        types_filter: Vec<Str> [5..],
    }
}

schema! { list_groups_response:
    struct ListGroupsResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        groups: Vec<ListedGroup>,
    }

    struct ListedGroup {
        group_id: Str,
        protocol_type: Str,
        group_state: Str [4..],
        group_type: Str [5..],
    }
}
