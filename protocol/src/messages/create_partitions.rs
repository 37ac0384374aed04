//! Adds partitions to topics.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str};

api!(CREATE_PARTITIONS, 0..=3, CreatePartitionsRequest => CreatePartitionsResponse);

schema! { create_partitions_request:
    struct CreatePartitionsRequest {
        topics: Vec<CreatePartitionsTopic>,
        timeout_ms: i32,
        validate_only: bool,
    }

    struct CreatePartitionsTopic {
        name: Str,
        count: i32,
        assignments: Option<Vec<CreatePartitionsAssignment>> = empty(),
    }

    struct CreatePartitionsAssignment {
        broker_ids: Vec<i32>,
    }
}

schema! { create_partitions_response:
    struct CreatePartitionsResponse {
        throttle_time_ms: i32,
        results: Vec<CreatePartitionsTopicResult>,
    }

    struct CreatePartitionsTopicResult {
        name: Str,
        error_code: ErrorCode,
        error_message: Option<Str>,
    }
}
