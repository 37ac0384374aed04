//! Sets and removes client quotas.

use corelane_protocol::ErrorCode;

use super::{Draft, check_request_size};
use crate::{
    Record, Refusal, Reply,
    client_quota::{ClientQuotas, QuotaChange},
};

pub(super) fn decide(draft: &mut Draft, changes: &[QuotaChange]) -> Result<Reply, Refusal> {
    check_request_size(changes.len(), "quotas")?;
    for change in changes {
        if !draft.image.client_quotas().has_room_for(change) {
            let most = ClientQuotas::MAX_ENTITIES;
            let message = format!("{most} entities have quotas; remove some, or use a default.");
            return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message));
        }
        draft.record(Record::ClientQuota(change.clone()));
    }
    Ok(Reply::Done)
}
