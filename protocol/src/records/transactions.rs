//! The records of `__transaction_state`.

use super::prefixed;
use crate::{Str, codec::layout};

prefixed! {
    TransactionLogKey: 0, 0, None;
    TransactionLogValue: 0..=1, 1, Some(1);
}

layout! {
    struct TransactionLogKey {
        transactional_id: Str,
    }

    struct TransactionLogValue {
        producer_id: i64,
        producer_epoch: i16,
        transaction_timeout_ms: i32,
        transaction_status: i8,
        transaction_partitions: Option<Vec<PartitionsSchema>>,
        transaction_last_update_timestamp_ms: i64,
        transaction_start_timestamp_ms: i64,
    } tagged {
        0 => previous_producer_id: i64 [1..] = -1,
        1 => next_producer_id: i64 [1..] = -1,
        2 => client_transaction_version: i16 [1..],
    }

    struct PartitionsSchema {
        topic: Str,
        partition_ids: Vec<i32>,
    }
}
