//! The state of transactional ids.

use crate::codec::{api, schema};
use crate::{ErrorCode, Str};

api!(DESCRIBE_TRANSACTIONS, 0..=0, DescribeTransactionsRequest => DescribeTransactionsResponse);

schema! { describe_transactions_request:
    struct DescribeTransactionsRequest {
        transactional_ids: Vec<Str>,
    }
}

schema! { describe_transactions_response:
    struct DescribeTransactionsResponse {
        throttle_time_ms: i32,
        transaction_states: Vec<TransactionState>,
    }

    struct TransactionState {
        error_code: ErrorCode,
        transactional_id: Str,
        transaction_state: Str,
        transaction_timeout_ms: i32,
        transaction_start_time_ms: i64,
        producer_id: i64,
        producer_epoch: i16,
        topics: Vec<TopicData>,
    }

    struct TopicData {
        topic: Str,
        partitions: Vec<i32>,
    }
}
