//! The resources that have settings.

use crate::codec::{api, schema};
use crate::{ErrorCode, Str};

api!(LIST_CONFIG_RESOURCES, 0..=1, ListConfigResourcesRequest => ListConfigResourcesResponse);

schema! { list_config_resources_request:
    struct ListConfigResourcesRequest {
        resource_types: Vec<i8> [1..],
    }
}

schema! { list_config_resources_response:
    struct ListConfigResourcesResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        config_resources: Vec<ConfigResource>,
    }

    struct ConfigResource {
        resource_name: Str,
        resource_type: i8 [1..] = 16,
    }
}
