//! Tells the failures that a load outlives from those that end it.

use anyhow::anyhow;
use corelane_protocol::ErrorCode;

/// Why a connection cannot go on.
pub(super) enum Failure {
    /// Another leader, or the same one later, may do better.
    Passing(anyhow::Error),
    Fatal(anyhow::Error),
}

impl Failure {
    pub(super) fn refused(api: &str, partition: i32, code: ErrorCode) -> Self {
        let error = anyhow!("{api} on partition {partition} failed with {code}");
        match code {
            ErrorCode::NOT_LEADER_OR_FOLLOWER
            | ErrorCode::LEADER_NOT_AVAILABLE
            | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            | ErrorCode::OFFSET_NOT_AVAILABLE
            | ErrorCode::REQUEST_TIMED_OUT
            | ErrorCode::NOT_ENOUGH_REPLICAS
            | ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND => Self::Passing(error),
            _ => Self::Fatal(error),
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Passing(error.into())
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Fatal(error)
    }
}

impl From<Failure> for anyhow::Error {
    fn from((Failure::Passing(error) | Failure::Fatal(error)): Failure) -> Self {
        error
    }
}
