//! The moves of replicas that are under way.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str};

api!(LIST_PARTITION_REASSIGNMENTS, 0..=0, ListPartitionReassignmentsRequest => ListPartitionReassignmentsResponse);

schema! { list_partition_reassignments_request:
    struct ListPartitionReassignmentsRequest {
        timeout_ms: i32 = 60_000,
        topics: Option<Vec<ListPartitionReassignmentsTopics>>,
    }

    struct ListPartitionReassignmentsTopics {
        name: Str,
        partition_indexes: Vec<i32>,
    }
}

schema! { list_partition_reassignments_response:
    struct ListPartitionReassignmentsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
        topics: Vec<OngoingTopicReassignment>,
    }

    struct OngoingTopicReassignment {
        name: Str,
        partitions: Vec<OngoingPartitionReassignment>,
    }

    struct OngoingPartitionReassignment {
        partition_index: i32,
        replicas: Vec<i32>,
        adding_replicas: Vec<i32>,
        removing_replicas: Vec<i32>,
    }
}
