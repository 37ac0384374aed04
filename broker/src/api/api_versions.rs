//! ApiVersions: what this broker serves.

use std::ops::RangeInclusive;

use corelane_protocol::{
    ApiKey, ErrorCode, Str,
    messages::api_versions::{
        ApiVersion, ApiVersionsRequest, ApiVersionsResponse, FinalizedFeatureKey,
        SupportedFeatureKey,
    },
};

use super::{Call, SERVED};

type Served = [(ApiKey, RangeInclusive<i16>)];

const FIRST_WITH_SOFTWARE: i16 = 3;
/// Kafka's names for the behaviour that Corelane has. No other level can be chosen.
const FEATURES: [(&str, i16); 5] = [
    ("eligible.leader.replicas.version", 1),
    ("group.version", 1),
    ("kraft.version", 1),
    // 4.1-IV1
    ("metadata.version", 27),
    ("transaction.version", 2),
];

pub(super) async fn handle(call: &Call<'_>, request: ApiVersionsRequest) -> ApiVersionsResponse {
    let mut response = list(SERVED, &request, call.version);
    if response.error_code == ErrorCode::NONE {
        response.finalized_features_epoch =
            call.shard.with_view(|view| view.image.version() as i64);
    }
    response
}

pub(super) fn list(
    served: &Served,
    request: &ApiVersionsRequest,
    version: i16,
) -> ApiVersionsResponse {
    let software = [&request.client_software_name, &request.client_software_version];
    if version >= FIRST_WITH_SOFTWARE && !software.into_iter().all(|label| is_software_label(label))
    {
        return ApiVersionsResponse {
            error_code: ErrorCode::INVALID_REQUEST,
            ..Default::default()
        };
    }
    let supported = FEATURES.map(|(name, level)| SupportedFeatureKey {
        name: Str::from_static(name),
        min_version: level,
        max_version: level,
    });
    let finalized = FEATURES.map(|(name, level)| FinalizedFeatureKey {
        name: Str::from_static(name),
        min_version_level: level,
        max_version_level: level,
    });
    ApiVersionsResponse {
        api_keys: advertised(served).collect(),
        supported_features: supported.into(),
        finalized_features: finalized.into(),
        finalized_features_epoch: 0,
        ..Default::default()
    }
}

/// To be sent in version 0, which every client can read, so that it tries again with a known one.
pub(super) fn refuse_version() -> ApiVersionsResponse {
    let api_keys = advertised(SERVED).filter(|api| api.api_key == ApiKey::API_VERSIONS.0).collect();
    ApiVersionsResponse {
        error_code: ErrorCode::UNSUPPORTED_VERSION,
        api_keys,
        ..Default::default()
    }
}

fn advertised(served: &Served) -> impl Iterator<Item = ApiVersion> {
    let mut apis: Vec<_> = served.iter().collect();
    apis.sort_by_key(|(key, _)| key.0);
    apis.into_iter().map(|(key, versions)| ApiVersion {
        api_key: key.0,
        // As in Kafka: older librdkafka compresses nothing unless Produce is listed from version 0.
        min_version: if *key == ApiKey::PRODUCE { 0 } else { *versions.start() },
        max_version: *versions.end(),
    })
}

fn is_software_label(label: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    label.starts_with(is_alphanumeric)
        && label.ends_with(is_alphanumeric)
        && label.chars().all(|c| is_alphanumeric(c) || c == '-' || c == '.')
}
