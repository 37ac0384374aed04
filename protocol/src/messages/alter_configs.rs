//! Replaces all the settings of a resource.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str};

api!(ALTER_CONFIGS, 0..=2, AlterConfigsRequest => AlterConfigsResponse);

schema! { alter_configs_request:
    struct AlterConfigsRequest {
        resources: Vec<AlterConfigsResource>,
        validate_only: bool,
    }

    struct AlterConfigsResource {
        resource_type: i8,
        resource_name: Str,
        configs: Vec<AlterableConfig>,
    }

    struct AlterableConfig {
        name: Str,
        value: Option<Str> = empty(),
    }
}

schema! { alter_configs_response:
    struct AlterConfigsResponse {
        throttle_time_ms: i32,
        responses: Vec<AlterConfigsResourceResponse>,
    }

    struct AlterConfigsResourceResponse {
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
        resource_type: i8,
        resource_name: Str,
    }
}
