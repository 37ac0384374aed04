//! Adds access rules.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str};

api!(CREATE_ACLS, 1..=3, CreateAclsRequest => CreateAclsResponse);

schema! { create_acls_request:
    struct CreateAclsRequest {
        creations: Vec<AclCreation>,
    }

    struct AclCreation {
        resource_type: i8,
        resource_name: Str,
        resource_pattern_type: i8 = 3,
        principal: Str,
        host: Str,
        operation: i8,
        permission_type: i8,
    }
}

schema! { create_acls_response:
    struct CreateAclsResponse {
        throttle_time_ms: i32,
        results: Vec<AclCreationResult>,
    }

    struct AclCreationResult {
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
    }
}
