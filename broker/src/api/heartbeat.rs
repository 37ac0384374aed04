//! Heartbeat, of the classic group protocol.

use corelane_protocol::{ErrorCode, messages::heartbeat::*};

use super::{Call, groups::ask};
use crate::{group::Identity, security::Operation};

pub(super) async fn handle(call: &Call<'_>, request: HeartbeatRequest) -> HeartbeatResponse {
    let HeartbeatRequest { group_id, generation_id, member_id, group_instance_id } = request;
    let member = Identity { member_id, instance_id: group_instance_id, generation: generation_id };
    let route = call.route_to_named_group(Operation::Read, &group_id);
    let heard = ask(call, route, move |groups, step| groups.heartbeat(&group_id, &member, step));
    let error_code = match heard.await {
        // Clients do not expect that code here, and every session starts afresh after the load.
        Ok(()) | Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS) => ErrorCode::NONE,
        Err(code) => code,
    };
    HeartbeatResponse { error_code, ..Default::default() }
}
