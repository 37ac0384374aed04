//! The leader, voters and observers of the metadata log.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str, Uuid};

api!(DESCRIBE_QUORUM, 0..=2, DescribeQuorumRequest => DescribeQuorumResponse);

pub use request::DescribeQuorumRequest;

/// Apart, because the response has structs of the same names.
pub mod request {
    use super::{Str, schema};

    schema! { describe_quorum_request:
        struct DescribeQuorumRequest {
            topics: Vec<TopicData>,
        }

        struct TopicData {
            topic_name: Str,
            partitions: Vec<PartitionData>,
        }

        struct PartitionData {
            partition_index: i32,
        }
    }
}

schema! { describe_quorum_response:
    struct DescribeQuorumResponse {
        error_code: ErrorCode,
        error_message: Option<Str> [2..] = empty(),
        topics: Vec<TopicData>,
        nodes: Vec<Node> [2..],
    }

    struct TopicData {
        topic_name: Str,
        partitions: Vec<PartitionData>,
    }

    struct PartitionData {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<Str> [2..] = empty(),
        leader_id: i32,
        leader_epoch: i32,
        high_watermark: i64,
        current_voters: Vec<ReplicaState>,
        observers: Vec<ReplicaState>,
    }

    struct ReplicaState {
        replica_id: i32,
        replica_directory_id: Uuid [2..],
        log_end_offset: i64,
        last_fetch_timestamp: i64 [1..] = -1,
        last_caught_up_timestamp: i64 [1..] = -1,
    }

    struct Node {
        node_id: i32,
        listeners: Vec<Listener>,
    }

    struct Listener {
        name: Str,
        host: Str,
        port: u16,
    }
}
