//! ConsumerGroupDescribe. For a classic group, clients go on to DescribeGroups.

use corelane_protocol::{ErrorCode, messages::consumer_group_describe::*};

use super::{
    Call,
    groups::{GROUP_OPERATIONS, ask_each},
};

pub(super) async fn handle(
    call: &Call<'_>,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let ids = request.group_ids.into_iter().map(|id| (id, ()));
    let found =
        ask_each(call, ids, |groups, id, (), step| groups.describe_consumer(id, step)).await;
    let groups = found.into_iter().map(|(group_id, found)| {
        let group = match found {
            Ok(Ok(group)) if request.include_authorized_operations => {
                DescribedGroup { authorized_operations: GROUP_OPERATIONS, ..group }
            }
            Ok(Ok(group)) => group,
            Ok(Err(why)) => {
                let error_code = ErrorCode::GROUP_ID_NOT_FOUND;
                DescribedGroup { error_code, error_message: Some(why.into()), ..Default::default() }
            }
            Err(error_code) => DescribedGroup { error_code, ..Default::default() },
        };
        DescribedGroup { group_id, ..group }
    });
    ConsumerGroupDescribeResponse { groups: groups.collect(), ..Default::default() }
}
