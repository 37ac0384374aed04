//! The settings of topics and brokers.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str};

api!(DESCRIBE_CONFIGS, 1..=4, DescribeConfigsRequest => DescribeConfigsResponse);

schema! { describe_configs_request:
    struct DescribeConfigsRequest {
        resources: Vec<DescribeConfigsResource>,
        include_synonyms: bool,
        include_documentation: bool [3..],
    }

    struct DescribeConfigsResource {
        resource_type: i8,
        resource_name: Str,
        configuration_keys: Option<Vec<Str>> = empty(),
    }
}

schema! { describe_configs_response:
    struct DescribeConfigsResponse {
        throttle_time_ms: i32,
        results: Vec<DescribeConfigsResult>,
    }

    struct DescribeConfigsResult {
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
        resource_type: i8,
        resource_name: Str,
        configs: Vec<DescribeConfigsResourceResult>,
    }

    struct DescribeConfigsResourceResult {
        name: Str,
        value: Option<Str> = empty(),
        read_only: bool,
        config_source: i8 = -1,
        is_sensitive: bool,
        synonyms: Vec<DescribeConfigsSynonym>,
        config_type: i8 [3..],
        documentation: Option<Str> [3..] = empty(),
    }

    struct DescribeConfigsSynonym {
        name: Str,
        value: Option<Str> = empty(),
        source: i8,
    }
}
