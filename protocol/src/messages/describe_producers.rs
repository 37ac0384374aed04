//! What partitions remember of their producers.

use crate::codec::{api, schema};
use crate::{ErrorCode, Str};

api!(DESCRIBE_PRODUCERS, 0..=0, DescribeProducersRequest => DescribeProducersResponse);

schema! { describe_producers_request:
    struct DescribeProducersRequest {
        topics: Vec<TopicRequest>,
    }

    struct TopicRequest {
        name: Str,
        partition_indexes: Vec<i32>,
    }
}

schema! { describe_producers_response:
    struct DescribeProducersResponse {
        throttle_time_ms: i32,
        topics: Vec<TopicResponse>,
    }

    struct TopicResponse {
        name: Str,
        partitions: Vec<PartitionResponse>,
    }

    struct PartitionResponse {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
        active_producers: Vec<ProducerState>,
    }

    struct ProducerState {
        producer_id: i64,
        producer_epoch: i32,
        last_sequence: i32 = -1,
        last_timestamp: i64 = -1,
        coordinator_epoch: i32,
        current_txn_start_offset: i64 = -1,
    }
}
