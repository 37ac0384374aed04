//! DescribeAcls, from the ACLs that this node enforces.

use corelane_protocol::messages::{delete_acls::DeleteAclsFilter, describe_acls::*};
use corelane_quorum::{Refusal, acl::Acl};

use super::{
    Call,
    acls::{admit, read_filter},
    outcome::code_and_message,
};
use crate::{
    controller::ControllerClient,
    platform::Io,
    security::{Access, Operation},
};

pub(super) async fn handle(call: &Call<'_>, request: DescribeAclsRequest) -> DescribeAclsResponse {
    answer(call.io, call.controller, call.access(), request).await
}

pub(super) async fn answer(
    _: &Io,
    _: &ControllerClient,
    access: Access<'_>,
    request: DescribeAclsRequest,
) -> DescribeAclsResponse {
    let (resources, outcome) = match list(access, request) {
        Ok(resources) => (resources, Ok(())),
        Err(refusal) => (Vec::new(), Err(refusal)),
    };
    let (error_code, error_message) = code_and_message(outcome);
    DescribeAclsResponse { error_code, error_message, resources, ..Default::default() }
}

fn list(
    access: Access<'_>,
    request: DescribeAclsRequest,
) -> Result<Vec<DescribeAclsResource>, Refusal> {
    admit(access, Operation::Describe, 1)?;
    let filter = read_filter(&DeleteAclsFilter {
        resource_type_filter: request.resource_type_filter,
        resource_name_filter: request.resource_name_filter,
        pattern_type_filter: request.pattern_type_filter,
        principal_filter: request.principal_filter,
        host_filter: request.host_filter,
        operation: request.operation,
        permission_type: request.permission_type,
    })?;
    let acls = access.acls();
    let selected: Vec<&Acl> = acls.matching(&filter).collect();
    let patterns = selected.chunk_by(|a, b| {
        (a.resource_type, a.pattern_type, &a.name) == (b.resource_type, b.pattern_type, &b.name)
    });
    Ok(patterns.map(describe).collect())
}

fn describe(of_pattern: &[&Acl]) -> DescribeAclsResource {
    let acls = of_pattern.iter().map(|acl| AclDescription {
        principal: acl.principal.as_str().into(),
        host: acl.host.as_str().into(),
        operation: acl.operation.code(),
        permission_type: acl.permission.code(),
    });
    DescribeAclsResource {
        resource_type: of_pattern[0].resource_type.code(),
        resource_name: of_pattern[0].name.as_str().into(),
        pattern_type: of_pattern[0].pattern_type.code(),
        acls: acls.collect(),
    }
}
