//! CreateAcls.

use corelane_protocol::{ErrorCode, Str, messages::create_acls::*};
use corelane_quorum::{
    Refusal,
    acl::{Acl, PatternType, Permission, ResourceType},
};

use super::{
    Call,
    acls::{admit, for_each, known, merge},
    outcome::code_and_message,
};
use crate::{
    controller::ControllerClient,
    platform::Io,
    security::{Access, Operation},
};

pub(super) async fn handle(call: &Call<'_>, request: CreateAclsRequest) -> CreateAclsResponse {
    answer(call.io, call.controller, call.access(), request).await
}

pub(super) async fn answer(
    io: &Io,
    controller: &ControllerClient,
    access: Access<'_>,
    request: CreateAclsRequest,
) -> CreateAclsResponse {
    let count = request.creations.len();
    let results = match admit(access, Operation::Alter, count) {
        Ok(()) => {
            let read: Vec<_> = request.creations.iter().map(read_acl).collect();
            let valid = read.iter().flatten().cloned().collect();
            let decided = controller.create_acls(io, valid).await;
            merge(read, decided).map(code_and_message).map(result).collect()
        }
        Err(refusal) => for_each(count, refusal).map(result).collect(),
    };
    CreateAclsResponse { results, ..Default::default() }
}

fn result((error_code, error_message): (ErrorCode, Option<Str>)) -> AclCreationResult {
    AclCreationResult { error_code, error_message }
}

fn read_acl(given: &AclCreation) -> Result<Acl, Refusal> {
    Ok(Acl {
        resource_type: known("resource type", given.resource_type, ResourceType::from_code)?,
        pattern_type: known("pattern type", given.resource_pattern_type, PatternType::from_code)?,
        name: given.resource_name.to_string(),
        principal: given.principal.to_string(),
        host: given.host.to_string(),
        operation: known("operation", given.operation, Operation::from_code)?,
        permission: known("permission type", given.permission_type, Permission::from_code)?,
    })
}
