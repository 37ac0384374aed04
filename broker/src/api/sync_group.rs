//! SyncGroup. A follower's reply waits for the leader's request.

use corelane_protocol::{ErrorCode, messages::sync_group::*};

use super::{Call, groups::ask_and_wait};
use crate::{group::Answer, security::Operation};

const FIRST_WITH_PROTOCOL: i16 = 5;

pub(super) async fn handle(call: &Call<'_>, request: SyncGroupRequest) -> SyncGroupResponse {
    let synced = async {
        let names_protocol = request.protocol_type.is_some() && request.protocol_name.is_some();
        if call.version >= FIRST_WITH_PROTOCOL && !names_protocol {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        let route = call.route_to_named_group(Operation::Read, &request.group_id)?;
        ask_and_wait(call, route, |groups, step, ticket| groups.sync(request, ticket, step)).await
    };
    let error_code = match synced.await {
        Ok(Answer::Sync(response)) => return response,
        Ok(Answer::Join(_)) => ErrorCode::UNKNOWN_SERVER_ERROR,
        // Clients do not expect that code here, and the rebalance did not survive the load.
        Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS) => ErrorCode::REBALANCE_IN_PROGRESS,
        Err(code) => code,
    };
    SyncGroupResponse { error_code, ..Default::default() }
}
