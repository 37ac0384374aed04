//! JoinGroup. Its reply may wait for the other members, for minutes.

use corelane_protocol::{ErrorCode, Str, messages::join_group::*};

use super::{Call, groups::ask_and_wait};
use crate::{
    group::{Answer, Join},
    security::Operation,
};

pub(super) async fn handle(call: &Call<'_>, request: JoinGroupRequest) -> JoinGroupResponse {
    let member_id = Str::from(&*request.member_id);
    let joined = async {
        let route = call.route_to_named_group(Operation::Read, &request.group_id)?;
        let join = Join::new(request, call.version, call.client())?;
        ask_and_wait(call, route, |groups, step, ticket| groups.join(join, ticket, step)).await
    };
    match joined.await {
        Ok(Answer::Join(response)) => response,
        other => {
            let error_code = other.err().unwrap_or(ErrorCode::UNKNOWN_SERVER_ERROR);
            JoinGroupResponse { error_code, member_id, ..Default::default() }
        }
    }
}
