//! What the APIs for settings can name.

use corelane_protocol::ErrorCode;
use corelane_quorum::{
    Refusal,
    settings::{Owner, Resource},
};

use super::Call;
use crate::security::{self, Operation};

pub(super) const TOPIC: i8 = 2;
pub(super) const BROKER: i8 = 4;
pub(super) const LOGGERS: i8 = 8;
pub(super) const CLIENT_METRICS: i8 = 16;
pub(super) const GROUP: i8 = 32;

pub(super) const KINDS: [i8; 5] = [GROUP, CLIENT_METRICS, LOGGERS, BROKER, TOPIC];

pub(super) enum Target {
    Stored(Resource),
    /// The log levels of this process.
    Loggers,
}

/// Checks the caller's right first. A broker answers only for itself, since only it knows its file.
pub(super) fn target(
    call: &Call<'_>,
    operation: Operation,
    kind: i8,
    name: &str,
) -> Result<Target, Refusal> {
    check_kind(kind)?;
    let guarded = match kind {
        TOPIC => security::Resource::Topic(name),
        GROUP => security::Resource::Group(name),
        _ => security::Resource::Cluster,
    };
    call.access().require(operation, guarded)?;
    let me = call.config.node_id;
    let other = |owner| Ok(Target::Stored(Resource::Other(owner)));
    match kind {
        TOPIC => Ok(Target::Stored(Resource::Topic(name.to_owned()))),
        GROUP if name.is_empty() => Err(invalid("Name a group; the brokers hold the defaults.")),
        GROUP => other(Owner::Group(name.to_owned())),
        BROKER if name.is_empty() => other(Owner::AllBrokers),
        BROKER | LOGGERS if name != me.to_string() => {
            Err(invalid(format!("This is broker {me}; ask each for its own.")))
        }
        BROKER => other(Owner::Broker(me)),
        LOGGERS => Ok(Target::Loggers),
        _ => Err(invalid("Corelane collects no metrics from clients.")),
    }
}

pub(super) fn check_kind(kind: i8) -> Result<(), Refusal> {
    let unknown = || invalid(format!("Resource type {kind} has no settings."));
    KINDS.contains(&kind).then_some(()).ok_or_else(unknown)
}

pub(super) fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::INVALID_REQUEST, message)
}
