//! ConsumerGroupDescribe. For a classic group, clients go on to DescribeGroups.

use corelane_protocol::{ErrorCode, messages::consumer_group_describe::*};

use super::{Call, groups::ask_each};
use crate::security::{Operation, Resource};

pub(super) async fn handle(
    call: &Call<'_>,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let ids = request.group_ids.into_iter().map(|id| (id, ()));
    let found = ask_each(call, Operation::Describe, ids, |groups, id, (), step| {
        groups.describe_consumer(id, step)
    })
    .await;
    let groups = found.into_iter().map(|(group_id, found)| {
        let group = match found {
            Ok(_) if group_id.is_empty() => {
                DescribedGroup { error_code: ErrorCode::INVALID_GROUP_ID, ..Default::default() }
            }
            Ok(Ok(group)) if !may_see_topics(call, &group) => DescribedGroup {
                error_code: ErrorCode::TOPIC_AUTHORIZATION_FAILED,
                error_message: Some("This needs Describe on each of the group's topics.".into()),
                ..Default::default()
            },
            Ok(Ok(group)) if request.include_authorized_operations => {
                let authorized_operations = call.access().operations(Resource::Group(&group_id));
                DescribedGroup { authorized_operations, ..group }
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

fn may_see_topics(call: &Call<'_>, group: &DescribedGroup) -> bool {
    let assignments = group.members.iter().flat_map(|it| [&it.assignment, &it.target_assignment]);
    let mut topics = assignments.flat_map(|assignment| &assignment.topic_partitions);
    topics.all(|topic| call.may(Operation::Describe, Resource::Topic(&topic.topic_name)))
}
