//! Why a command failed.

use std::{fmt, io};

use corelane_protocol::{ErrorCode, Str};

const PASSING: [ErrorCode; 12] = [
    ErrorCode::LEADER_NOT_AVAILABLE,
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::REQUEST_TIMED_OUT,
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
    ErrorCode::NOT_COORDINATOR,
    ErrorCode::NOT_ENOUGH_REPLICAS,
    ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ErrorCode::NOT_CONTROLLER,
    ErrorCode::KAFKA_STORAGE_ERROR,
    ErrorCode::OFFSET_NOT_AVAILABLE,
    ErrorCode::UNSTABLE_OFFSET_COMMIT,
];

#[derive(Debug, thiserror::Error)]
pub(in crate::cli) enum Failure {
    #[error("{0}")]
    Passing(String),
    #[error("{0}")]
    Lasting(String),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
}

impl Failure {
    pub fn lasting(why: impl fmt::Display) -> Self {
        Self::Lasting(why.to_string())
    }

    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Passing(_))
    }
}

/// Turns an error code into a failure of `what`.
pub(in crate::cli) fn check(
    code: ErrorCode,
    message: Option<Str>,
    what: fmt::Arguments<'_>,
) -> Result<(), Failure> {
    let text = || match message.filter(|message| !message.is_empty()) {
        Some(message) => format!("{what}: {message} ({})", code.name()),
        None => format!("{what}: {}", code.name()),
    };
    match code {
        ErrorCode::NONE => Ok(()),
        _ if PASSING.contains(&code) => Err(Failure::Passing(text())),
        _ => Err(Failure::Lasting(text())),
    }
}
