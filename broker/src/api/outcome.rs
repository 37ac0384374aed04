//! What the APIs that the controller decides have in common.

use corelane_protocol::{ErrorCode, Str};
use corelane_quorum::{MAX_CHANGES_PER_REQUEST, Refusal};

/// Far above any valid name, so that an unknown topic is still reported as such.
const MAX_NAME_BYTES: usize = 1024;

pub(super) fn code_and_message(outcome: Result<(), Refusal>) -> (ErrorCode, Option<Str>) {
    outcome.err().map_or((ErrorCode::NONE, None), |it| (it.code, Some(it.message.into())))
}

/// Takes the topic name of each partition in a request, before it is copied for each of them.
pub(super) fn check_count<'a>(topics: impl Iterator<Item = &'a Str>) -> Result<(), Refusal> {
    let is_excess = |(place, name): (usize, &Str)| {
        place >= MAX_CHANGES_PER_REQUEST || name.len() > MAX_NAME_BYTES
    };
    if topics.enumerate().any(is_excess) {
        let message = format!(
            "One request can name at most {MAX_CHANGES_PER_REQUEST} partitions, of topics with \
             valid names."
        );
        return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message));
    }
    Ok(())
}
