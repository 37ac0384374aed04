//! Sets and removes quotas.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Float, Str};

api!(ALTER_CLIENT_QUOTAS, 0..=1, AlterClientQuotasRequest => AlterClientQuotasResponse);

schema! { alter_client_quotas_request:
    struct AlterClientQuotasRequest {
        entries: Vec<EntryData>,
        validate_only: bool,
    }

    struct EntryData {
        entity: Vec<EntityData>,
        ops: Vec<OpData>,
    }

    struct EntityData {
        entity_type: Str,
        entity_name: Option<Str> = empty(),
    }

    struct OpData {
        key: Str,
        value: Float,
        remove: bool,
    }
}

schema! { alter_client_quotas_response:
    struct AlterClientQuotasResponse {
        throttle_time_ms: i32,
        entries: Vec<results::EntryData>,
    }
}

/// The response's structs have the same names as the request's.
pub mod results {
    use super::{ErrorCode, Str, empty, schema};

    schema! { alter_client_quotas_response:
        struct EntryData {
            error_code: ErrorCode,
            error_message: Option<Str> = empty(),
            entity: Vec<EntityData>,
        }

        struct EntityData {
            entity_type: Str,
            entity_name: Option<Str> = empty(),
        }
    }
}
