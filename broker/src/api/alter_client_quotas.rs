//! AlterClientQuotas.

use std::collections::BTreeSet;

use corelane_protocol::{ErrorCode, messages::alter_client_quotas::*};
use corelane_quorum::{Refusal, Request};

use super::{Call, outcome::code_and_message};
use crate::client_quota::changes_of;
use crate::security::{Operation, Resource};

pub(super) async fn handle(
    call: &Call<'_>,
    request: AlterClientQuotasRequest,
) -> AlterClientQuotasResponse {
    let allowed = call.access().require(Operation::AlterConfigs, Resource::Cluster);
    let mut seen = BTreeSet::new();
    let mut check = |entry| {
        allowed.clone()?;
        let change = changes_of(entry)?;
        match seen.insert(change.entity.clone()) {
            true => Ok(change),
            false => Err(Refusal::new(ErrorCode::INVALID_REQUEST, "The entity is named twice.")),
        }
    };
    let checked: Vec<_> = request.entries.iter().map(&mut check).collect();
    let changes: Vec<_> = checked.iter().flatten().cloned().collect();
    let stored = match request.validate_only || changes.is_empty() {
        true => Ok(()),
        false => call.controller.change(call.io, Request::AlterClientQuotas(changes), 0).await,
    };
    let entries = request.entries.into_iter().zip(checked).map(|(entry, checked)| {
        let (error_code, error_message) = code_and_message(checked.and_then(|_| stored.clone()));
        let entity = entry.entity.into_iter().map(|EntityData { entity_type, entity_name }| {
            results::EntityData { entity_type, entity_name }
        });
        results::EntryData { error_code, error_message, entity: entity.collect() }
    });
    AlterClientQuotasResponse { entries: entries.collect(), ..Default::default() }
}
