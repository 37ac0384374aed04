//! Sets and removes SCRAM credentials.

use corelane_protocol::ErrorCode;

use super::{Context, Draft, check_request_size};
use crate::{
    Record, Refusal, Reply,
    scram::{DecoyKey, ScramChange, ScramReset},
};

pub(super) fn alter(
    draft: &mut Draft,
    changes: &[ScramChange],
    context: Context,
) -> Result<Reply, Refusal> {
    check_request_size(changes.len(), "credentials")?;
    let results = changes.iter().map(|change| {
        let exists = draft.image.scram().credential(change.hash, &change.user).is_some();
        if change.credential.is_none() && !exists {
            let message = "The user has no credential for this mechanism.";
            return Err(Refusal::new(ErrorCode::RESOURCE_NOT_FOUND, message));
        }
        if draft.image.scram().decoy_key() == DecoyKey::default() {
            let decoy_key = DecoyKey((context.new_topic_id)());
            let reset = ScramReset { decoy_key, ..draft.image.scram().to_reset() };
            draft.record(Record::ScramReset(reset));
        }
        draft.record(Record::ScramChange(change.clone()));
        Ok(())
    });
    Ok(Reply::Each(results.collect()))
}

/// Gives every node the credentials that this one was formatted with.
pub(super) fn settle(draft: &mut Draft) -> Reply {
    if draft.image.scram().is_provisional() {
        let reset = ScramReset { is_provisional: false, ..draft.image.scram().to_reset() };
        draft.record(Record::ScramReset(reset));
    }
    Reply::Done
}
