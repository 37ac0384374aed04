//! What the members of a generation ask: SyncGroup, Heartbeat, and leave to commit.

use std::collections::BTreeMap;

use bytes::Bytes;
use corelane_protocol::{
    ErrorCode, Str,
    messages::sync_group::{SyncGroupRequest, SyncGroupResponse},
};

use super::{Classic, Phase};
use crate::{
    coordinator::Ticket,
    group::{Answer, Identity, context::Context, settings::MAX_GROUP_BYTES},
};

impl Classic {
    /// Unless it fails, the ticket is answered now or parked.
    pub fn sync(
        &mut self,
        claim: &Identity,
        request: &SyncGroupRequest,
        ticket: Ticket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), ErrorCode> {
        self.current_member(claim)?;
        if self.is_joining() {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        if request.protocol_type.as_ref().is_some_and(|kind| *kind != self.protocol_type)
            || (request.protocol_name.is_some() && request.protocol_name != self.protocol)
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        let bytes: usize = request.assignments.iter().map(|given| given.assignment.len()).sum();
        if bytes > MAX_GROUP_BYTES {
            return Err(ErrorCode::MESSAGE_TOO_LARGE);
        }
        let member = self.current_member(claim)?;
        member.sync_due = None;
        if let Some(earlier) = member.parked_sync.replace(ticket) {
            cx.step.answer(earlier, Answer::sync_error(ErrorCode::REBALANCE_IN_PROGRESS));
        }
        if self.phase == Phase::Syncing && self.leader.as_ref() == Some(&claim.member_id) {
            let given: BTreeMap<&Str, &Bytes> = request
                .assignments
                .iter()
                .map(|each| (&each.member_id, &each.assignment))
                .collect();
            let copy = |bytes: &&Bytes| Bytes::copy_from_slice(bytes);
            self.store(cx, |id, _| given.get(id).map(copy).unwrap_or_default());
            let (id, generation, members) = (cx.id, self.generation, self.members.len());
            tracing::info!("group {id} is in generation {generation} with {members} member(s)");
        }
        if self.phase == Phase::Stable {
            self.hand_out_assignments(cx);
        }
        Ok(())
    }

    fn hand_out_assignments(&mut self, cx: &mut Context<'_, '_>) {
        for member in self.members.values_mut() {
            let Some(ticket) = member.parked_sync.take() else { continue };
            member.renew_session(cx);
            let response = SyncGroupResponse {
                protocol_type: Some(self.protocol_type.clone()),
                protocol_name: self.protocol.clone(),
                assignment: member.assignment.clone(),
                ..Default::default()
            };
            cx.step.answer(ticket, Answer::Sync(response));
        }
    }

    pub fn heartbeat(
        &mut self,
        claim: &Identity,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), ErrorCode> {
        self.current_member(claim)?.renew_session(cx);
        if self.is_joining() { Err(ErrorCode::REBALANCE_IN_PROGRESS) } else { Ok(()) }
    }

    /// A member may commit until the next generation has begun. That counts as a heartbeat.
    pub fn admit_commit(
        &mut self,
        claim: &Identity,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), ErrorCode> {
        let phase = self.phase;
        let member = self.current_member(claim)?;
        if phase == Phase::Syncing {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        member.renew_session(cx);
        Ok(())
    }

    pub fn check_member(&mut self, claim: &Identity) -> Result<(), ErrorCode> {
        self.current_member(claim).map(drop)
    }
}
