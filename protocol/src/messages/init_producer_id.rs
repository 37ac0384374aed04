//! Gives a producer its id and epoch.

use crate::codec::{api, empty, schema};
use crate::{ErrorCode, Str};

// Version 6 is unstable, and Kafka 4.1 does not serve it.
api!(INIT_PRODUCER_ID, 0..=5, InitProducerIdRequest => InitProducerIdResponse);

schema! { init_producer_id_request:
    struct InitProducerIdRequest {
        transactional_id: Option<Str> = empty(),
        transaction_timeout_ms: i32,
        producer_id: i64 [3..] = -1,
        producer_epoch: i16 [3..] = -1,
        enable_2_pc: bool [6..],
        keep_prepared_txn: bool [6..],
    }
}

schema! { init_producer_id_response:
    struct InitProducerIdResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: i64 = -1,
        producer_epoch: i16,
        ongoing_txn_producer_id: i64 [6..] = -1,
        ongoing_txn_producer_epoch: i16 [6..] = -1,
    }
}
