//! Changes single settings of a resource.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str};

api!(INCREMENTAL_ALTER_CONFIGS, 0..=1, IncrementalAlterConfigsRequest => IncrementalAlterConfigsResponse);

schema! { incremental_alter_configs_request:
    struct IncrementalAlterConfigsRequest {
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
        config_operation: i8,
        value: Option<Str> = empty(),
    }
}

schema! { incremental_alter_configs_response:
    struct IncrementalAlterConfigsResponse {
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
