//! IncrementalAlterConfigs, which edits single settings.

use corelane_protocol::messages::incremental_alter_configs::*;

use super::{
    Call,
    config_changes::{Asked, AskedEdit, alter},
    outcome::code_and_message,
};

pub(super) async fn handle(
    call: &Call<'_>,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let asked = request.resources.into_iter().map(|resource| Asked {
        kind: resource.resource_type,
        name: resource.resource_name,
        replaces_all: false,
        edits: (resource.configs.into_iter())
            .map(|it| AskedEdit { key: it.name, operation: it.config_operation, value: it.value })
            .collect(),
    });
    let outcomes = alter(call, asked.collect(), request.validate_only).await.into_iter();
    let responses = outcomes.map(|(resource_type, resource_name, outcome)| {
        let (error_code, error_message) = code_and_message(outcome);
        AlterConfigsResourceResponse { error_code, error_message, resource_type, resource_name }
    });
    IncrementalAlterConfigsResponse { responses: responses.collect(), ..Default::default() }
}
