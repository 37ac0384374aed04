//! Describes partitions a page at a time.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str, Uuid};

api!(DESCRIBE_TOPIC_PARTITIONS, 0..=0, DescribeTopicPartitionsRequest => DescribeTopicPartitionsResponse);

schema! { describe_topic_partitions_request:
    struct DescribeTopicPartitionsRequest {
        topics: Vec<TopicRequest>,
        response_partition_limit: i32 = 2000,
        cursor: Option<Cursor>,
    }

    struct TopicRequest {
        name: Str,
    }

    struct Cursor {
        topic_name: Str,
        partition_index: i32,
    }
}

schema! { describe_topic_partitions_response:
    struct DescribeTopicPartitionsResponse {
        throttle_time_ms: i32,
        topics: Vec<DescribeTopicPartitionsResponseTopic>,
        next_cursor: Option<Cursor>,
    }

    struct DescribeTopicPartitionsResponseTopic {
        error_code: ErrorCode,
        name: Option<Str> = empty(),
        topic_id: Uuid,
        is_internal: bool,
        partitions: Vec<DescribeTopicPartitionsResponsePartition>,
        topic_authorized_operations: i32 = i32::MIN,
    }

    struct DescribeTopicPartitionsResponsePartition {
        error_code: ErrorCode,
        partition_index: i32,
        leader_id: i32,
        leader_epoch: i32 = -1,
        replica_nodes: Vec<i32>,
        isr_nodes: Vec<i32>,
        eligible_leader_replicas: Option<Vec<i32>>,
        last_known_elr: Option<Vec<i32>>,
        offline_replicas: Vec<i32>,
    }
}
