//! DeleteAcls.

use corelane_protocol::{ErrorCode, Str, messages::delete_acls::*};
use corelane_quorum::acl::Acl;

use super::{
    Call,
    acls::{admit, for_each, merge, read_filter},
    outcome::code_and_message,
};
use crate::{
    controller::ControllerClient,
    platform::Io,
    security::{Access, Operation},
};

pub(super) async fn handle(call: &Call<'_>, request: DeleteAclsRequest) -> DeleteAclsResponse {
    answer(call.io, call.controller, call.access(), request).await
}

pub(super) async fn answer(
    io: &Io,
    controller: &ControllerClient,
    access: Access<'_>,
    request: DeleteAclsRequest,
) -> DeleteAclsResponse {
    let count = request.filters.len();
    let filter_results = match admit(access, Operation::Alter, count) {
        Ok(()) => {
            let read: Vec<_> = request.filters.iter().map(read_filter).collect();
            let valid = read.iter().flatten().cloned().collect();
            let decided = controller.delete_acls(io, valid).await;
            let results = merge(read, decided).map(|deleted| match deleted {
                Ok(acls) => DeleteAclsFilterResult {
                    error_code: ErrorCode::NONE,
                    error_message: None,
                    matching_acls: acls.into_iter().map(describe).collect(),
                },
                Err(refusal) => failed(code_and_message(Err(refusal))),
            });
            results.collect()
        }
        Err(refusal) => for_each(count, refusal).map(failed).collect(),
    };
    DeleteAclsResponse { filter_results, ..Default::default() }
}

fn failed((error_code, error_message): (ErrorCode, Option<Str>)) -> DeleteAclsFilterResult {
    DeleteAclsFilterResult { error_code, error_message, matching_acls: Vec::new() }
}

fn describe(acl: Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl {
        error_code: ErrorCode::NONE,
        error_message: None,
        resource_type: acl.resource_type.code(),
        resource_name: acl.name.into(),
        pattern_type: acl.pattern_type.code(),
        principal: acl.principal.into(),
        host: acl.host.into(),
        operation: acl.operation.code(),
        permission_type: acl.permission.code(),
    }
}
