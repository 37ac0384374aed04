//! A broker's log folders and the replicas in them.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str};

api!(DESCRIBE_LOG_DIRS, 1..=4, DescribeLogDirsRequest => DescribeLogDirsResponse);

schema! { describe_log_dirs_request:
    struct DescribeLogDirsRequest {
        topics: Option<Vec<DescribableLogDirTopic>> = empty(),
    }

    struct DescribableLogDirTopic {
        topic: Str,
        partitions: Vec<i32>,
    }
}

schema! { describe_log_dirs_response:
    struct DescribeLogDirsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [3..],
        results: Vec<DescribeLogDirsResult>,
    }

    struct DescribeLogDirsResult {
        error_code: ErrorCode,
        log_dir: Str,
        topics: Vec<DescribeLogDirsTopic>,
        total_bytes: i64 [4..] = -1,
        usable_bytes: i64 [4..] = -1,
    }

    struct DescribeLogDirsTopic {
        name: Str,
        partitions: Vec<DescribeLogDirsPartition>,
    }

    struct DescribeLogDirsPartition {
        partition_index: i32,
        partition_size: i64,
        offset_lag: i64,
        is_future_key: bool,
    }
}
