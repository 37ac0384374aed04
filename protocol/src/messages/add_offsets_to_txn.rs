//! Adds the partition that holds a group's offsets to a transaction.

use crate::codec::{api, schema};
use crate::{ErrorCode, Str};

api!(ADD_OFFSETS_TO_TXN, 0..=4, AddOffsetsToTxnRequest => AddOffsetsToTxnResponse);

schema! { add_offsets_to_txn_request:
    struct AddOffsetsToTxnRequest {
        transactional_id: Str,
        producer_id: i64,
        producer_epoch: i16,
        group_id: Str,
    }
}

schema! { add_offsets_to_txn_response:
    struct AddOffsetsToTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
    }
}
