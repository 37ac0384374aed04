//! ConsumerGroupHeartbeat: all that a member of the consumer protocol sends, but for its offsets.

use corelane_protocol::messages::consumer_group_heartbeat::*;

use super::{Call, groups::ask};
use crate::security::{Operation, Resource};

pub(super) async fn handle(
    call: &Call<'_>,
    request: ConsumerGroupHeartbeatRequest,
) -> ConsumerGroupHeartbeatResponse {
    let route = call.route_to_group(Operation::Read, &request.group_id).and_then(|route| {
        let mut topics = request.subscribed_topic_names.iter().flatten();
        topics.try_for_each(|name| call.check(Operation::Describe, Resource::Topic(name)))?;
        Ok(route)
    });
    let (client, viewer, version) = (call.client(), call.access().viewer(), call.version);
    let heard = ask(call, route, move |groups, step| {
        Ok(groups.consumer_heartbeat(&request, version, client, viewer.as_ref(), step))
    });
    let (error_code, error_message) = match heard.await {
        Ok(Ok(response)) => return response,
        Ok(Err(refusal)) => (refusal.code, Some(refusal.message.into())),
        Err(code) => (code, None),
    };
    ConsumerGroupHeartbeatResponse { error_code, error_message, ..Default::default() }
}
