//! Who belongs to the quorum. Each decision adds or removes at most one vote, so that the old and
//! the new majorities overlap.

use corelane_protocol::ErrorCode;

use super::Draft;
use crate::{Member, MemberId, Record, Refusal, Reply, consensus::check_members, record};

pub(super) fn add_voter(draft: &mut Draft, new: &Member) -> Result<Reply, Refusal> {
    let members = draft.image.members();
    if members.iter().any(|member| member.id.node == new.id.node) {
        let message = format!("Node {} is a voter already.", new.id.node);
        return Err(Refusal::new(ErrorCode::DUPLICATE_VOTER, message));
    }
    set(draft, [members, &[Member { votes: true, ..new.clone() }]].concat())
}

pub(super) fn remove_voter(draft: &mut Draft, id: MemberId) -> Result<Reply, Refusal> {
    let mut members = draft.image.members().to_vec();
    if !members.iter().any(|member| member.id == id) {
        let message = format!("No voter has id {} and directory id {}.", id.node, id.directory);
        return Err(Refusal::new(ErrorCode::VOTER_NOT_FOUND, message));
    }
    members.retain(|member| member.id != id);
    if !members.iter().any(|member| member.votes) {
        let message = "This is the only voter. Add another one first.";
        return Err(Refusal::new(ErrorCode::VOTER_NOT_FOUND, message));
    }
    set(draft, members)
}

/// Takes one step towards `wanted` being a voter with its endpoints, if its node has a seat.
///
/// A node with a new disk first learns. Once it `is_caught_up` its old self goes, and then it votes.
pub(super) fn renew(
    draft: &mut Draft,
    wanted: &Member,
    is_caught_up: bool,
) -> Result<Reply, Refusal> {
    let mut members = draft.image.members().to_vec();
    let is_old_self = |member: &Member| member.id.node == wanted.id.node && member.id != wanted.id;
    let has_old_self = members.iter().any(is_old_self);
    match members.iter_mut().find(|member| member.id == wanted.id) {
        None if has_old_self => {
            members.retain(|member| member.votes || !is_old_self(member));
            members.push(Member { votes: false, ..wanted.clone() });
        }
        Some(known) if known.endpoints != wanted.endpoints => {
            known.endpoints = wanted.endpoints.clone();
        }
        Some(known) if !known.votes && is_caught_up => match has_old_self {
            true => members.retain(|member| !is_old_self(member)),
            false => known.votes = true,
        },
        _ => return Ok(Reply::Done),
    }
    set(draft, members)
}

fn set(draft: &mut Draft, mut members: Vec<Member>) -> Result<Reply, Refusal> {
    check_members(&members).map_err(|why| {
        Refusal::new(ErrorCode::INVALID_REQUEST, format!("No such quorum can be, as {why}."))
    })?;
    members.sort_by_key(|member| member.id);
    draft.record(Record::Quorum(record::Quorum { members }));
    Ok(Reply::Done)
}
