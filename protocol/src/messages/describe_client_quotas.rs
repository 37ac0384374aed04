//! The quotas that match a filter.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Float, Str};

api!(DESCRIBE_CLIENT_QUOTAS, 0..=1, DescribeClientQuotasRequest => DescribeClientQuotasResponse);

schema! { describe_client_quotas_request:
    struct DescribeClientQuotasRequest {
        components: Vec<ComponentData>,
        strict: bool,
    }

    struct ComponentData {
        entity_type: Str,
        match_type: i8,
        _match: Option<Str> = empty(),
    }
}

schema! { describe_client_quotas_response:
    struct DescribeClientQuotasResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
        entries: Option<Vec<EntryData>> = empty(),
    }

    struct EntryData {
        entity: Vec<EntityData>,
        values: Vec<ValueData>,
    }

    struct EntityData {
        entity_type: Str,
        entity_name: Option<Str> = empty(),
    }

    struct ValueData {
        key: Str,
        value: Float,
    }
}
