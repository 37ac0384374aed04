//! Small things that the requests for partitions have in common.

use corelane_protocol::{ErrorCode, LeaderEpoch};

use crate::{
    security::{Access, Operation, Resource},
    shard::{CoreId, TopicView},
};

/// An unknown isolation level must not show what the client may have meant to hide. Kafka has no
/// closer code for it.
pub(super) fn is_read_committed(isolation_level: i8) -> Result<bool, ErrorCode> {
    match isolation_level {
        0 => Ok(false),
        1 => Ok(true),
        _ => Err(ErrorCode::UNKNOWN_SERVER_ERROR),
    }
}

/// The wire spells "no epoch" as -1.
pub(super) fn optional_epoch(raw: i32) -> Option<LeaderEpoch> {
    (raw != -1).then_some(LeaderEpoch(raw))
}

/// Passes on the result of looking a topic up, if the peer may do `operation` on it. `name` is
/// `None` for a lookup by id.
#[inline]
pub(super) fn guard<'a>(
    access: Access<'_>,
    operation: Operation,
    name: Option<&str>,
    found: Result<&'a TopicView, ErrorCode>,
) -> Result<&'a TopicView, ErrorCode> {
    match (found, name) {
        (Ok(known), _) => access.check_topic(operation, &known.topic)?,
        (Err(_), Some(name)) => access.check(operation, Resource::Topic(name))?,
        (Err(_), None) => {}
    }
    found
}

/// Finds out whether one core owns all the partitions of a request.
#[derive(Clone, Copy, Default)]
pub(super) enum OnlyCore {
    #[default]
    NoneYet,
    One(CoreId),
    Several,
}

impl OnlyCore {
    pub(super) fn observe(&mut self, core: CoreId) {
        *self = match *self {
            Self::NoneYet => Self::One(core),
            Self::One(only) if only == core => Self::One(core),
            _ => Self::Several,
        };
    }

    pub(super) fn get(self) -> Option<CoreId> {
        if let Self::One(core) = self { Some(core) } else { None }
    }
}
