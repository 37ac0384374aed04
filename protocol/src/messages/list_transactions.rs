//! The transactional ids that one broker coordinates.

use crate::codec::{api, schema};
use crate::{ErrorCode, Str};

api!(LIST_TRANSACTIONS, 0..=2, ListTransactionsRequest => ListTransactionsResponse);

schema! { list_transactions_request:
    struct ListTransactionsRequest {
        state_filters: Vec<Str>,
        producer_id_filters: Vec<i64>,
        duration_filter: i64 [1..] = -1,
        transactional_id_pattern: Option<Str> [2..],
    }
}

schema! { list_transactions_response:
    struct ListTransactionsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        unknown_state_filters: Vec<Str>,
        transaction_states: Vec<TransactionState>,
    }

    struct TransactionState {
        transactional_id: Str,
        producer_id: i64,
        transaction_state: Str,
    }
}
