//! What a topic demands of produced batches, and how it says no.

use super::{BatchError, Compression};
use crate::ErrorCode;

/// The default is that of a topic with no settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BatchRules {
    /// Limits the whole batch, both as sent and as stored.
    pub max_batch_bytes: usize,
    /// Limits the records of a compressed batch once inflated.
    pub max_inflated_bytes: usize,
    pub log_append_time: bool,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    pub requires_keys: bool,
    /// The codec to store batches in; `None` keeps the producer's.
    pub compression: Option<Compression>,
    /// 1 to 9, or -1 for the codec's default.
    pub gzip_level: i32,
    pub zstd_level: i32,
}

impl Default for BatchRules {
    fn default() -> Self {
        Self {
            max_batch_bytes: (1 << 20) + 12,
            max_inflated_bytes: 128 << 20,
            log_append_time: false,
            timestamp_before_max_ms: i64::MAX,
            timestamp_after_max_ms: 3_600_000,
            requires_keys: false,
            compression: None,
            gzip_level: -1,
            zstd_level: 3,
        }
    }
}

/// Why a batch was refused, in the terms of a Produce response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub code: ErrorCode,
    pub message: Option<String>,
    /// The first few records at fault, by their index in the batch.
    pub record_errors: Vec<(i32, String)>,
}

impl Rejection {
    #[cold]
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..code.into() }
    }
}

impl From<ErrorCode> for Rejection {
    fn from(code: ErrorCode) -> Self {
        Self { code, message: None, record_errors: Vec::new() }
    }
}

impl From<BatchError> for Rejection {
    #[cold]
    fn from(error: BatchError) -> Self {
        use BatchError::*;
        let code = match error {
            // Kafka has no closer code for these, and clients do not retry this one.
            UnknownCodec | BadCompression(_) => ErrorCode::UNKNOWN_SERVER_ERROR,
            InflatesTooFar(_) => ErrorCode::MESSAGE_TOO_LARGE,
            MalformedRecord | MissingRecords | SurplusBytes => ErrorCode::INVALID_RECORD,
        };
        Self::new(code, error.to_string())
    }
}
