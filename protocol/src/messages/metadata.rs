//! The brokers of a cluster and the leaders of its partitions.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str, Uuid};

api!(METADATA, 0..=13, MetadataRequest => MetadataResponse);

schema! { metadata_request:
    struct MetadataRequest {
        /// Null asks for all topics. So does an empty list, in version 0 only.
        topics: Option<Vec<MetadataRequestTopic>> [0.., null 1..] = empty(),
        allow_auto_topic_creation: bool [4..] = true,
        include_cluster_authorized_operations: bool [8..=10],
        include_topic_authorized_operations: bool [8..],
    }

    struct MetadataRequestTopic {
        topic_id: Uuid [10..],
        name: Option<Str> [0.., null 10..] = empty(),
    }
}

schema! { metadata_response:
    struct MetadataResponse {
        throttle_time_ms: i32 [3..],
        brokers: Vec<MetadataResponseBroker>,
        cluster_id: Option<Str> [2..],
        controller_id: i32 [1..] = -1,
        topics: Vec<MetadataResponseTopic>,
        cluster_authorized_operations: i32 [8..=10] = i32::MIN,
        error_code: ErrorCode [13..],
    }

    struct MetadataResponseBroker {
        node_id: i32,
        host: Str,
        port: i32,
        rack: Option<Str> [1..],
    }

    struct MetadataResponseTopic {
        error_code: ErrorCode,
        name: Option<Str> [0.., null 12..] = empty(),
        topic_id: Uuid [10..],
        is_internal: bool [1..],
        partitions: Vec<MetadataResponsePartition>,
        topic_authorized_operations: i32 [8..] = i32::MIN,
    }

    struct MetadataResponsePartition {
        error_code: ErrorCode,
        partition_index: i32,
        leader_id: i32,
        leader_epoch: i32 [7..] = -1,
        replica_nodes: Vec<i32>,
        isr_nodes: Vec<i32>,
        offline_replicas: Vec<i32> [5..],
    }
}
