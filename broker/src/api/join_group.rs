//! JoinGroup. Its reply may wait for the other members, for minutes.

use corelane_protocol::{ErrorCode, Str, messages::join_group::*};

use super::{Call, groups::ask_and_wait};
use crate::{
    group::{Answer, Join},
    security::Operation,
};

const FIRST_WITH_NULL_PROTOCOL: i16 = 7;

pub(super) async fn handle(call: &Call<'_>, request: JoinGroupRequest) -> JoinGroupResponse {
    let member_id = Str::from(&*request.member_id);
    let joined = async {
        let route = call.route_to_named_group(Operation::Read, &request.group_id)?;
        let join = Join::new(request, call.version, call.client())?;
        ask_and_wait(call, route, |groups, step, ticket| groups.join(join, ticket, step)).await
    };
    let mut response = match joined.await {
        Ok(Answer::Join(response)) => response,
        Err(error_code @ ErrorCode::GROUP_AUTHORIZATION_FAILED) => {
            JoinGroupResponse { error_code, ..Default::default() }
        }
        other => {
            let error_code = other.err().unwrap_or(ErrorCode::UNKNOWN_SERVER_ERROR);
            JoinGroupResponse { error_code, member_id, ..Default::default() }
        }
    };
    if call.version >= FIRST_WITH_NULL_PROTOCOL {
        response.protocol_name.take_if(|name| name.is_empty());
    }
    response
}
