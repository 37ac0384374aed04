//! The access rules that match a filter.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str};

api!(DESCRIBE_ACLS, 1..=3, DescribeAclsRequest => DescribeAclsResponse);

schema! { describe_acls_request:
    struct DescribeAclsRequest {
        resource_type_filter: i8,
        resource_name_filter: Option<Str> = empty(),
        pattern_type_filter: i8 = 3,
        principal_filter: Option<Str> = empty(),
        host_filter: Option<Str> = empty(),
        operation: i8,
        permission_type: i8,
    }
}

schema! { describe_acls_response:
    struct DescribeAclsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
        resources: Vec<DescribeAclsResource>,
    }

    struct DescribeAclsResource {
        resource_type: i8,
        resource_name: Str,
        pattern_type: i8 = 3,
        acls: Vec<AclDescription>,
    }

    struct AclDescription {
        principal: Str,
        host: Str,
        operation: i8,
        permission_type: i8,
    }
}
