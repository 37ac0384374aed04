//! Has partition leaders write the markers that end transactions.

use crate::codec::{api, schema};
use crate::{ErrorCode, Str};

api!(WRITE_TXN_MARKERS, 1..=1, WriteTxnMarkersRequest => WriteTxnMarkersResponse);

schema! { write_txn_markers_request:
    struct WriteTxnMarkersRequest {
        markers: Vec<WritableTxnMarker>,
    }

    struct WritableTxnMarker {
        producer_id: i64,
        producer_epoch: i16,
        transaction_result: bool,
        topics: Vec<WritableTxnMarkerTopic>,
        coordinator_epoch: i32,
    } tagged {
        // Our own: the marker's epoch is above its transaction's, so a late copy can be told apart.
        10000 => corelane_bumps_epoch: bool [1..],
    }

    struct WritableTxnMarkerTopic {
        name: Str,
        partition_indexes: Vec<i32>,
    }
}

schema! { write_txn_markers_response:
    struct WriteTxnMarkersResponse {
        markers: Vec<WritableTxnMarkerResult>,
    }

    struct WritableTxnMarkerResult {
        producer_id: i64,
        topics: Vec<WritableTxnMarkerTopicResult>,
    }

    struct WritableTxnMarkerTopicResult {
        name: Str,
        partitions: Vec<WritableTxnMarkerPartitionResult>,
    }

    struct WritableTxnMarkerPartitionResult {
        partition_index: i32,
        error_code: ErrorCode,
    }
}
