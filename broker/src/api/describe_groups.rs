//! DescribeGroups, for classic groups.

use corelane_protocol::{ErrorCode, messages::describe_groups::*};

use super::{Call, groups::ask_each};
use crate::security::{Operation, Resource};

/// Before, an unknown group is only called dead.
const FIRST_WITH_NOT_FOUND: i16 = 6;

pub(super) async fn handle(
    call: &Call<'_>,
    request: DescribeGroupsRequest,
) -> DescribeGroupsResponse {
    let ids = request.groups.into_iter().map(|id| (id, ()));
    let found =
        ask_each(call, Operation::Describe, ids, |groups, id, (), _| groups.describe_classic(id))
            .await;
    let groups = found.into_iter().map(|(group_id, found)| {
        let dead = DescribedGroup { group_state: "Dead".into(), ..Default::default() };
        let mut group = match found {
            Ok(Ok(group)) => group,
            Ok(Err(_)) if call.version < FIRST_WITH_NOT_FOUND => dead,
            Ok(Err(why)) => {
                let error_code = ErrorCode::GROUP_ID_NOT_FOUND;
                DescribedGroup { error_code, error_message: Some(why.into()), ..dead }
            }
            Err(error_code) => DescribedGroup { error_code, ..Default::default() },
        };
        if request.include_authorized_operations && group.error_code == ErrorCode::NONE {
            group.authorized_operations = call.access().operations(Resource::Group(&group_id));
        }
        DescribedGroup { group_id, ..group }
    });
    DescribeGroupsResponse { groups: groups.collect(), ..Default::default() }
}
