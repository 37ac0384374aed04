//! LeaveGroup, from a member itself or from a tool.

use corelane_protocol::{ErrorCode, messages::leave_group::*};

use super::{Call, groups::ask};
use crate::{group::Identity, security::Operation};

const FIRST_WITH_MANY_MEMBERS: i16 = 3;

pub(super) async fn handle(call: &Call<'_>, request: LeaveGroupRequest) -> LeaveGroupResponse {
    let LeaveGroupRequest { group_id, member_id, mut members } = request;
    let has_many = call.version >= FIRST_WITH_MANY_MEMBERS;
    if !has_many {
        members.push(MemberIdentity { member_id, ..Default::default() });
    }
    let leavers = members.iter().map(|member| Identity {
        member_id: member.member_id.clone(),
        instance_id: member.group_instance_id.clone(),
        generation: -1,
    });
    let (leavers, route) =
        (leavers.collect::<Vec<_>>(), call.route_to_named_group(Operation::Read, &group_id));
    let left = ask(call, route, move |groups, step| Ok(groups.leave(&group_id, &leavers, step)));
    let (error_code, codes) = match left.await {
        Ok(codes) if has_many => (ErrorCode::NONE, codes),
        Ok(codes) => (codes[0], Vec::new()),
        Err(code) => (code, Vec::new()),
    };
    let members = members.into_iter().zip(codes).map(|(member, error_code)| MemberResponse {
        member_id: member.member_id,
        group_instance_id: member.group_instance_id,
        error_code,
    });
    LeaveGroupResponse { error_code, members: members.collect(), ..Default::default() }
}
