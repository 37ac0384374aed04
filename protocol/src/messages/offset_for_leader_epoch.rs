//! Finds where a leader epoch ends, so that a reader can detect truncation.

use crate::codec::{api, schema};
use crate::{ErrorCode, Str};

api!(OFFSET_FOR_LEADER_EPOCH, 2..=4, OffsetForLeaderEpochRequest => OffsetForLeaderEpochResponse);

schema! { offset_for_leader_epoch_request:
    struct OffsetForLeaderEpochRequest {
        replica_id: i32 [3..] = -2,
        topics: Vec<OffsetForLeaderTopic>,
    }

    struct OffsetForLeaderTopic {
        topic: Str,
        partitions: Vec<OffsetForLeaderPartition>,
    }

    struct OffsetForLeaderPartition {
        partition: i32,
        current_leader_epoch: i32 = -1,
        leader_epoch: i32,
    }
}

schema! { offset_for_leader_epoch_response:
    struct OffsetForLeaderEpochResponse {
        throttle_time_ms: i32,
        topics: Vec<OffsetForLeaderTopicResult>,
    }

    struct OffsetForLeaderTopicResult {
        topic: Str,
        partitions: Vec<EpochEndOffset>,
    }

    struct EpochEndOffset {
        error_code: ErrorCode,
        partition: i32,
        leader_epoch: i32 = -1,
        end_offset: i64 = -1,
    }
}
