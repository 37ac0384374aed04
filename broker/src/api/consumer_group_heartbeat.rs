//! ConsumerGroupHeartbeat: all that a member of the consumer protocol sends, but for its offsets.

use corelane_protocol::messages::consumer_group_heartbeat::*;

use super::{Call, groups::ask};

pub(super) async fn handle(
    call: &Call<'_>,
    request: ConsumerGroupHeartbeatRequest,
) -> ConsumerGroupHeartbeatResponse {
    let (route, client, version) =
        (call.route_to_group(&request.group_id), call.client(), call.version);
    let heard = ask(call, route, move |groups, step| {
        Ok(groups.consumer_heartbeat(&request, version, client, step))
    });
    let (error_code, error_message) = match heard.await {
        Ok(Ok(response)) => return response,
        Ok(Err(refusal)) => (refusal.code, Some(refusal.message.into())),
        Err(code) => (code, None),
    };
    ConsumerGroupHeartbeatResponse { error_code, error_message, ..Default::default() }
}
