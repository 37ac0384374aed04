//! Joins, stays in or leaves a consumer group, and learns of assignments (KIP-848).

use crate::codec::{api, schema};
use crate::{ErrorCode, Str, Uuid};

api!(CONSUMER_GROUP_HEARTBEAT, 0..=1, ConsumerGroupHeartbeatRequest => ConsumerGroupHeartbeatResponse);

schema! { consumer_group_heartbeat_request:
    /// A null, or a timeout of -1, stands for "as before".
    struct ConsumerGroupHeartbeatRequest {
        group_id: Str,
        member_id: Str,
        member_epoch: i32,
        instance_id: Option<Str>,
        rack_id: Option<Str>,
        rebalance_timeout_ms: i32 = -1,
        subscribed_topic_names: Option<Vec<Str>>,
        subscribed_topic_regex: Option<Str> [1..],
        server_assignor: Option<Str>,
        topic_partitions: Option<Vec<TopicPartitions>>,
    }

    /// The response has the same struct.
    struct TopicPartitions {
        topic_id: Uuid,
        partitions: Vec<i32>,
    }
}

schema! { consumer_group_heartbeat_response:
    struct ConsumerGroupHeartbeatResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
        member_id: Option<Str>,
        member_epoch: i32,
        heartbeat_interval_ms: i32,
        assignment: Option<Assignment>,
    }

    struct Assignment {
        topic_partitions: Vec<TopicPartitions>,
    }
}
