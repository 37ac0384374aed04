//! Creates topics, or checks that they could be created.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str, Uuid};

api!(CREATE_TOPICS, 2..=7, CreateTopicsRequest => CreateTopicsResponse);

schema! { create_topics_request:
    struct CreateTopicsRequest {
        topics: Vec<CreatableTopic>,
        timeout_ms: i32 = 60_000,
        validate_only: bool,
    }

    struct CreatableTopic {
        name: Str,
        num_partitions: i32,
        replication_factor: i16,
        assignments: Vec<CreatableReplicaAssignment>,
        configs: Vec<CreatableTopicConfig>,
    }

    struct CreatableReplicaAssignment {
        partition_index: i32,
        broker_ids: Vec<i32>,
    }

    struct CreatableTopicConfig {
        name: Str,
        value: Option<Str> = empty(),
    }
}

schema! { create_topics_response:
    struct CreateTopicsResponse {
        throttle_time_ms: i32,
        topics: Vec<CreatableTopicResult>,
    }

    struct CreatableTopicResult {
        name: Str,
        topic_id: Uuid [7..],
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
        num_partitions: i32 [5..] = -1,
        replication_factor: i16 [5..] = -1,
        configs: Option<Vec<CreatableTopicConfigs>> [5..] = empty(),
    } tagged {
        0 => topic_config_error_code: ErrorCode [5..],
    }

    struct CreatableTopicConfigs {
        name: Str,
        value: Option<Str> = empty(),
        read_only: bool,
        config_source: i8 = -1,
        is_sensitive: bool,
    }
}
