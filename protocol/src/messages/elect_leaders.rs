//! Asks for a preferred or an unclean leader election.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str};

api!(ELECT_LEADERS, 0..=2, ElectLeadersRequest => ElectLeadersResponse);

schema! { elect_leaders_request:
    struct ElectLeadersRequest {
        election_type: i8 [1..],
        topic_partitions: Option<Vec<TopicPartitions>> = empty(),
        timeout_ms: i32 = 60_000,
    }

    struct TopicPartitions {
        topic: Str,
        partitions: Vec<i32>,
    }
}

schema! { elect_leaders_response:
    struct ElectLeadersResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [1..],
        replica_election_results: Vec<ReplicaElectionResult>,
    }

    struct ReplicaElectionResult {
        topic: Str,
        partition_result: Vec<PartitionResult>,
    }

    struct PartitionResult {
        partition_id: i32,
        error_code: ErrorCode,
        error_message: Option<Str> = empty(),
    }
}
