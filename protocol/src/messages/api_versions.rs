//! Which versions of each API a broker serves.

use crate::codec::{api, schema};
use crate::{ErrorCode, Str};

api!(API_VERSIONS, 0..=4, ApiVersionsRequest => ApiVersionsResponse);

schema! { api_versions_request:
    struct ApiVersionsRequest {
        client_software_name: Str [3..],
        client_software_version: Str [3..],
    }
}

schema! { api_versions_response:
    struct ApiVersionsResponse {
        error_code: ErrorCode,
        api_keys: Vec<ApiVersion>,
        throttle_time_ms: i32 [1..],
    } tagged {
        0 => supported_features: Vec<SupportedFeatureKey> [3..],
        1 => finalized_features_epoch: i64 [3..] = -1,
        2 => finalized_features: Vec<FinalizedFeatureKey> [3..],
        3 => zk_migration_ready: bool [3..],
    }

    struct ApiVersion {
        api_key: i16,
        min_version: i16,
        max_version: i16,
    }

    struct SupportedFeatureKey {
        name: Str,
        min_version: i16,
        max_version: i16,
    }

    struct FinalizedFeatureKey {
        name: Str,
        max_version_level: i16,
        min_version_level: i16,
    }
}
