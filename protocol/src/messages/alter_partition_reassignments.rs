//! Starts or cancels moves of replicas between brokers.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str};

api!(ALTER_PARTITION_REASSIGNMENTS, 0..=1, AlterPartitionReassignmentsRequest => AlterPartitionReassignmentsResponse);

schema! { alter_partition_reassignments_request:
    struct AlterPartitionReassignmentsRequest {
        timeout_ms: i32 = 60_000,
        allow_replication_factor_change: bool [1..] = true,
        topics: Vec<ReassignableTopic>,
    }

    struct ReassignableTopic {
        name: Str,
        partitions: Vec<ReassignablePartition>,
    }

    struct ReassignablePartition {
        partition_index: i32,
        /// Null cancels the move.
        replicas: Option<Vec<i32>>,
    }
}

schema! { alter_partition_reassignments_response:
    struct AlterPartitionReassignmentsResponse {
        throttle_time_ms: i32,
        allow_replication_factor_change: bool [1..] = true,
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
        responses: Vec<ReassignableTopicResponse>,
    }

    struct ReassignableTopicResponse {
        name: Str,
        partitions: Vec<ReassignablePartitionResponse>,
    }

    struct ReassignablePartitionResponse {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
    }
}
