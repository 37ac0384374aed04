//! Creating and deleting ACLs.

use std::collections::BTreeSet;

use corelane_protocol::ErrorCode;

use super::{Draft, MAX_CHANGES_PER_REQUEST, check_request_size};
use crate::{
    Record, Refusal, Reply,
    acl::{Acl, AclFilter, CLUSTER_NAME, ResourceType},
};

/// Filters may overlap, and the reply lists an ACL under each that selects it.
const MAX_LISTED: usize = 4 * MAX_CHANGES_PER_REQUEST;

pub(super) fn create(draft: &mut Draft, acls: &[Acl]) -> Result<Reply, Refusal> {
    check_request_size(acls.len(), "ACLs")?;
    let results = acls.iter().map(|acl| {
        check(acl).map_err(|why| Refusal::new(ErrorCode::INVALID_REQUEST, why))?;
        if !draft.image.acls().contains(acl) {
            draft.record(Record::AclAdded(acl.clone()));
        }
        Ok(())
    });
    Ok(Reply::Each(results.collect()))
}

fn check(acl: &Acl) -> Result<(), &'static str> {
    if acl.resource_type == ResourceType::Cluster && acl.name != CLUSTER_NAME {
        Err("The cluster's resource name is kafka-cluster.")
    } else if acl.name.is_empty() {
        Err("The resource name is empty; * stands for all.")
    } else if !acl.principal.contains(':') {
        Err("A principal is a type and a name, such as User:alice.")
    } else {
        Ok(())
    }
}

pub(super) fn delete(draft: &mut Draft, filters: &[AclFilter]) -> Result<Reply, Refusal> {
    check_request_size(filters.len(), "ACLs")?;
    let acls = draft.image.acls().clone();
    let (mut doomed, mut each, mut listed) = (BTreeSet::new(), Vec::new(), 0);
    for filter in filters {
        let selected: Vec<&Acl> = acls.matching(filter).take(MAX_LISTED + 1).collect();
        listed += selected.len();
        doomed.extend(selected.iter().copied());
        if doomed.len() > MAX_CHANGES_PER_REQUEST || listed > MAX_LISTED {
            let message = format!(
                "One request can delete at most {MAX_CHANGES_PER_REQUEST} ACLs; use narrower filters."
            );
            return Err(Refusal::new(ErrorCode::INVALID_REQUEST, message));
        }
        each.push(selected.into_iter().cloned().collect());
    }
    doomed.into_iter().for_each(|acl| draft.record(Record::AclRemoved(acl.clone())));
    Ok(Reply::AclsDeleted(each))
}
