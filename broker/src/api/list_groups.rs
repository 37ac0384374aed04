//! ListGroups: the groups whose coordinator is on this broker.

use std::collections::BTreeSet;

use corelane_protocol::{Str, messages::list_groups::*};

use super::Call;
use crate::{
    coordinator,
    group::Groups,
    security::{Operation, Resource},
};

pub(super) async fn handle(call: &Call<'_>, request: ListGroupsRequest) -> ListGroupsResponse {
    let (states, types) = (Filter::of(&request.states_filter), Filter::of(&request.types_filter));
    match coordinator::ask_all(call.shard, |groups: &mut Groups, _| groups.list()).await {
        Ok(lists) => {
            let may_describe =
                |resource: Resource<'_>| call.access().may_quietly(Operation::Describe, resource);
            let sees_all = may_describe(Resource::Cluster);
            let all = lists.into_iter().flatten();
            let all = all.filter(|g| sees_all || may_describe(Resource::Group(&g.group_id)));
            let groups =
                all.filter(|g| states.passes(&g.group_state) && types.passes(&g.group_type));
            ListGroupsResponse { groups: groups.collect(), ..Default::default() }
        }
        Err(error_code) => ListGroupsResponse { error_code, ..Default::default() },
    }
}

/// Case does not matter, and an empty one lets everything pass.
struct Filter(BTreeSet<String>);

impl Filter {
    fn of(names: &[Str]) -> Self {
        Self(names.iter().map(|name| name.trim().to_ascii_lowercase()).collect())
    }

    fn passes(&self, name: &str) -> bool {
        self.0.is_empty() || self.0.contains(&name.to_ascii_lowercase())
    }
}
