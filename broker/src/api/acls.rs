//! What the three ACL APIs have in common.

use corelane_protocol::{ErrorCode, Str, messages::delete_acls::DeleteAclsFilter};
use corelane_quorum::{
    MAX_CHANGES_PER_REQUEST, Refusal,
    acl::{AclFilter, PatternType, Permission, ResourceType},
};

use crate::security::{Access, Operation, Resource};

/// In a filter, for each kind of code.
const ANY: i8 = 1;
/// A filter's pattern type that selects the patterns which apply to a name.
const MATCH: i8 = 2;

/// `count` is that of the request's items.
pub(super) fn admit(access: Access<'_>, operation: Operation, count: usize) -> Result<(), Refusal> {
    if !access.has_authorizer() {
        let message = "This node has no authorizer; set authorizer.class.name.";
        return Err(Refusal::new(ErrorCode::SECURITY_DISABLED, message));
    }
    access.require(operation, Resource::Cluster)?;
    if count > MAX_CHANGES_PER_REQUEST {
        let message = format!("One request can change at most {MAX_CHANGES_PER_REQUEST} ACLs.");
        return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message));
    }
    Ok(())
}

/// The refusal for each of `count` items. Its message is left out where that would swell the reply.
pub(super) fn for_each(
    count: usize,
    refusal: Refusal,
) -> impl Iterator<Item = (ErrorCode, Option<Str>)> {
    let (code, message) = (refusal.code, Str::from(refusal.message));
    (0..count).map(move |place| (code, (place < MAX_CHANGES_PER_REQUEST).then(|| message.clone())))
}

pub(super) fn known<T>(what: &str, code: i8, read: fn(i8) -> Option<T>) -> Result<T, Refusal> {
    let invalid = || Refusal::new(ErrorCode::INVALID_REQUEST, format!("No ACL has {what} {code}."));
    read(code).ok_or_else(invalid)
}

pub(super) fn read_filter(given: &DeleteAclsFilter) -> Result<AclFilter, Refusal> {
    fn optional<T>(what: &str, code: i8, read: fn(i8) -> Option<T>) -> Result<Option<T>, Refusal> {
        (code != ANY).then(|| known(what, code, read)).transpose()
    }
    let follows_patterns = given.pattern_type_filter == MATCH;
    let pattern_type = if follows_patterns { ANY } else { given.pattern_type_filter };
    let resource_type = given.resource_type_filter;
    Ok(AclFilter {
        resource_type: optional("resource type", resource_type, ResourceType::from_code)?,
        pattern_type: optional("pattern type", pattern_type, PatternType::from_code)?,
        name: given.resource_name_filter.as_deref().map(String::from),
        follows_patterns,
        principal: given.principal_filter.as_deref().map(String::from),
        host: given.host_filter.as_deref().map(String::from),
        operation: optional("operation", given.operation, Operation::from_code)?,
        permission: optional("permission type", given.permission_type, Permission::from_code)?,
    })
}

/// Puts the controller's result in the place of each item that was sent to it.
pub(super) fn merge<Item, T>(
    read: Vec<Result<Item, Refusal>>,
    decided: Result<Vec<Result<T, Refusal>>, Refusal>,
) -> impl Iterator<Item = Result<T, Refusal>> {
    let mut decided = decided.map(Vec::into_iter);
    read.into_iter().filter_map(move |item| match (item, &mut decided) {
        (Err(refusal), _) => Some(Err(refusal)),
        (Ok(_), Ok(each)) => each.next(),
        (Ok(_), Err(of_all)) => Some(Err(of_all.clone())),
    })
}
