//! Removes the access rules that match filters.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str};

api!(DELETE_ACLS, 1..=3, DeleteAclsRequest => DeleteAclsResponse);

schema! { delete_acls_request:
    struct DeleteAclsRequest {
        filters: Vec<DeleteAclsFilter>,
    }

    struct DeleteAclsFilter {
        resource_type_filter: i8,
        resource_name_filter: Option<Str> = empty(),
        pattern_type_filter: i8 = 3,
        principal_filter: Option<Str> = empty(),
        host_filter: Option<Str> = empty(),
        operation: i8,
        permission_type: i8,
    }
}

schema! { delete_acls_response:
    struct DeleteAclsResponse {
        throttle_time_ms: i32,
        filter_results: Vec<DeleteAclsFilterResult>,
    }

    struct DeleteAclsFilterResult {
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
        matching_acls: Vec<DeleteAclsMatchingAcl>,
    }

    struct DeleteAclsMatchingAcl {
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
        resource_type: i8,
        resource_name: Str,
        pattern_type: i8 = 3,
        principal: Str,
        host: Str,
        operation: i8,
        permission_type: i8,
    }
}
