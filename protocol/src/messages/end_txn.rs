//! Commits or aborts a transaction.

use crate::codec::{api, schema};
use crate::{ErrorCode, Str};

api!(END_TXN, 0..=5, EndTxnRequest => EndTxnResponse);

schema! { end_txn_request:
    struct EndTxnRequest {
        transactional_id: Str,
        producer_id: i64,
        producer_epoch: i16,
        committed: bool,
    }
}

schema! { end_txn_response:
    struct EndTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: i64 [5..] = -1,
        producer_epoch: i16 [5..] = -1,
    }
}
