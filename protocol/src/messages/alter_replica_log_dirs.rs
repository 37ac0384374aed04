//! Moves replicas between a broker's log folders.

use crate::codec::{api, schema};
use crate::{ErrorCode, Str};

api!(ALTER_REPLICA_LOG_DIRS, 1..=2, AlterReplicaLogDirsRequest => AlterReplicaLogDirsResponse);

schema! { alter_replica_log_dirs_request:
    struct AlterReplicaLogDirsRequest {
        dirs: Vec<AlterReplicaLogDir>,
    }

    struct AlterReplicaLogDir {
        path: Str,
        topics: Vec<AlterReplicaLogDirTopic>,
    }

    struct AlterReplicaLogDirTopic {
        name: Str,
        partitions: Vec<i32>,
    }
}

schema! { alter_replica_log_dirs_response:
    struct AlterReplicaLogDirsResponse {
        throttle_time_ms: i32,
        results: Vec<AlterReplicaLogDirTopicResult>,
    }

    struct AlterReplicaLogDirTopicResult {
        topic_name: Str,
        partitions: Vec<AlterReplicaLogDirPartitionResult>,
    }

    struct AlterReplicaLogDirPartitionResult {
        partition_index: i32,
        error_code: ErrorCode,
    }
}
