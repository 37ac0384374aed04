//! Deletes topics by name or id.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str, Uuid};

api!(DELETE_TOPICS, 1..=6, DeleteTopicsRequest => DeleteTopicsResponse);

schema! { delete_topics_request:
    struct DeleteTopicsRequest {
        topics: Vec<DeleteTopicState> [6..],
        topic_names: Vec<Str> [0..=5],
        timeout_ms: i32,
    }

    struct DeleteTopicState {
        name: Option<Str>,
        topic_id: Uuid,
    }
}

schema! { delete_topics_response:
    struct DeleteTopicsResponse {
        throttle_time_ms: i32,
        responses: Vec<DeletableTopicResult>,
    }

    struct DeletableTopicResult {
        name: Option<Str> [0.., null 6..] = empty(),
        topic_id: Uuid [6..],
        error_code: ErrorCode,
        error_message: Option<Str> [5..],
    }
}
