//! DeleteGroups: removes groups that have no members, with their offsets.

use corelane_protocol::{ErrorCode, messages::delete_groups::*};

use super::{Call, groups::ask_each};
use crate::security::Operation;

pub(super) async fn handle(call: &Call<'_>, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let ids = request.groups_names.into_iter().map(|id| (id, ()));
    let deleted =
        ask_each(call, Operation::Delete, ids, |groups, id, (), step| groups.delete(id, step))
            .await;
    let results = deleted.into_iter().map(|(group_id, deleted)| DeletableGroupResult {
        group_id,
        error_code: deleted.flatten().err().unwrap_or(ErrorCode::NONE),
    });
    DeleteGroupsResponse { results: results.collect(), ..Default::default() }
}
