//! What can be found wrong with a ConsumerGroupHeartbeat without a look at its group.

use corelane_protocol::{
    ErrorCode, Str, messages::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest,
};
use corelane_quorum::Refusal;

use super::{
    Assignor,
    heartbeat::{AWAY_EPOCH, JOIN_EPOCH},
    pattern::Pattern,
};
use crate::group::{
    MAX_ID_BYTES,
    settings::{MAX_MEMBER_BYTES, Settings},
};

pub(super) const MAX_SUBSCRIBED_TOPICS: usize = 20_000;
const FIRST_WITH_OWN_MEMBER_ID: i16 = 1;

pub fn check_heartbeat(
    request: &ConsumerGroupHeartbeatRequest,
    version: i16,
    settings: &Settings,
) -> Result<(), Refusal> {
    if !settings.serves_consumer_protocol {
        let why = "The broker's group.coordinator.rebalance.protocols does not include consumer.";
        return Err(Refusal::new(ErrorCode::UNSUPPORTED_VERSION, why));
    }
    if let Some(fault) = find_fault(request, version) {
        return Err(Refusal::new(ErrorCode::INVALID_REQUEST, fault));
    }
    if let Some(name) = &request.server_assignor
        && !Assignor::named(name).is_some_and(|assignor| settings.assignors.contains(&assignor))
    {
        let names: Vec<_> = settings.assignors.iter().map(|assignor| assignor.name()).collect();
        let why = format!("There is no assignor {name}; choose from {}.", names.join(", "));
        return Err(Refusal::new(ErrorCode::UNSUPPORTED_ASSIGNOR, why));
    }
    request.subscribed_topic_regex.as_deref().map(Pattern::new).transpose().map(drop)
}

fn find_fault(request: &ConsumerGroupHeartbeatRequest, version: i16) -> Option<&'static str> {
    let is_blank = |text: &Str| text.trim().is_empty();
    let is_joining = request.member_epoch == JOIN_EPOCH;
    let names = request.subscribed_topic_names.as_deref().unwrap_or_default();
    let ids = [Some(&request.member_id), request.instance_id.as_ref(), request.rack_id.as_ref()];
    Some(if is_blank(&request.group_id) {
        "The group id is empty."
    } else if is_blank(&request.member_id) && (!is_joining || version >= FIRST_WITH_OWN_MEMBER_ID) {
        "The member id is empty."
    } else if request.instance_id.iter().chain(&request.rack_id).any(is_blank) {
        "An instance id or rack id may be null, but not empty."
    } else if ids.into_iter().flatten().any(|id| id.len() > MAX_ID_BYTES) {
        "An id is longer than 32767 bytes."
    } else if request.member_epoch < AWAY_EPOCH {
        "A member epoch cannot be below -2."
    } else if request.member_epoch == AWAY_EPOCH && request.instance_id.is_none() {
        "Only a member with an instance id can leave for a while."
    } else if is_joining && request.rebalance_timeout_ms == -1 {
        "A joining member must give its rebalance timeout."
    } else if is_joining && request.topic_partitions.as_ref().is_none_or(|owned| !owned.is_empty())
    {
        "A joining member must give an empty list of partitions."
    } else if is_joining
        && request.subscribed_topic_names.is_none()
        && request.subscribed_topic_regex.is_none()
    {
        "A joining member must give topic names or a regular expression."
    } else if names.len() > MAX_SUBSCRIBED_TOPICS
        || names.iter().map(|name| name.len()).sum::<usize>() > MAX_MEMBER_BYTES
    {
        "A member can name at most 20000 topics, in 1 MiB; use a regular expression."
    } else {
        return None;
    })
}
