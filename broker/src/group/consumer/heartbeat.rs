//! ConsumerGroupHeartbeat: a member joins, changes its subscription, takes a step, or leaves.

use corelane_protocol::{
    ErrorCode, Str,
    messages::consumer_group_heartbeat::{
        Assignment, ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
    },
    records::groups::{ConsumerGroupMemberMetadataValue, IfClassic},
};
use corelane_quorum::Refusal;

use super::{Consumer, Current, Partitions, Progress, member::profile_bytes};
use crate::{
    group::{Client, context::Context, detach, record::ConsumerChange, settings::MAX_GROUP_BYTES},
    security::Viewer,
};

pub(super) const JOIN_EPOCH: i32 = 0;
/// A static member that will be back keeps its partitions until its session ends.
pub(super) const AWAY_EPOCH: i32 = -2;
/// A member that waits for partitions asks this often, so that it gets them soon after their release.
const AWAITING_HEARTBEAT_MS: i32 = 500;
const MAX_REGEXES: usize = 128;

type Profile = ConsumerGroupMemberMetadataValue;

impl Consumer {
    pub fn heartbeat(
        &mut self,
        request: &ConsumerGroupHeartbeatRequest,
        client: Client,
        viewer: Option<&Viewer>,
        cx: &mut Context<'_, '_>,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        let id = match request.member_id.is_empty() {
            true => cx.random_uuid().to_string().into(),
            false => detach(&request.member_id),
        };
        let heard = match request.member_epoch {
            ..JOIN_EPOCH => self.leave(&id, request, cx),
            _ => self.stay(&id, request, client, viewer, cx),
        };
        let response = heard.map_err(|code| Refusal::new(code, explain(code)))?;
        Ok(ConsumerGroupHeartbeatResponse { member_id: Some(id), ..response })
    }

    fn stay(
        &mut self,
        id: &Str,
        request: &ConsumerGroupHeartbeatRequest,
        client: Client,
        viewer: Option<&Viewer>,
        cx: &mut Context<'_, '_>,
    ) -> Result<ConsumerGroupHeartbeatResponse, ErrorCode> {
        let epoch = request.member_epoch;
        let owned = request.topic_partitions.as_deref().map(Partitions::from_wire);
        let predecessor = match epoch {
            JOIN_EPOCH => self.find_predecessor(id, request.instance_id.as_deref())?,
            _ => self.check_known(id, request, owned.as_ref()).map(|()| None)?,
        };
        let known = self.members.get(predecessor.as_ref().unwrap_or(id));
        let missed_a_reply = epoch != JOIN_EPOCH && known.is_some_and(|m| m.current.epoch != epoch);
        let profile = updated_profile(known.map(|member| &member.profile), request, client);
        self.admit(id, predecessor, profile, cx)?;
        if let Some(viewer) = viewer {
            self.resolve_regex_of(id, viewer, cx);
        }
        // What it owned an epoch ago says nothing of now, so it is only told again.
        let has_moved = !missed_a_reply && self.take_step(id, owned.as_ref(), cx)?;

        let member = self.member_mut(id)?;
        member.renew_session(cx);
        if has_moved || member.current.progress != Progress::Revoking {
            member.note_action();
        }
        if member.current.progress == Progress::Revoking {
            member.expect_action(cx);
        }
        // After a failed request, a client sends everything and expects the same.
        let is_full = request.rebalance_timeout_ms != -1 && owned.is_some();
        let assignment = || Assignment { topic_partitions: member.current.assigned.to_wire() };
        let interval_ms = cx.consumer_heartbeat_ms();
        Ok(ConsumerGroupHeartbeatResponse {
            member_epoch: member.current.epoch,
            heartbeat_interval_ms: match member.current.progress {
                Progress::Awaiting => interval_ms.min(AWAITING_HEARTBEAT_MS),
                _ => interval_ms,
            },
            assignment: (has_moved || missed_a_reply || is_full).then(assignment),
            ..Default::default()
        })
    }

    /// The static member whose place a joining one takes.
    fn find_predecessor(&self, id: &Str, instance: Option<&str>) -> Result<Option<Str>, ErrorCode> {
        let Some(holder_id) = self.instances.member_id(instance) else { return Ok(None) };
        let holder = self.member(holder_id)?;
        let is_released = holder.current.epoch == AWAY_EPOCH || holder.classic().is_some();
        match holder_id == id {
            true => Ok(is_released.then(|| id.clone())),
            false if is_released && !self.members.contains_key(id) => Ok(Some(holder_id.clone())),
            false => Err(ErrorCode::UNRELEASED_INSTANCE_ID),
        }
    }

    fn check_known(
        &self,
        id: &Str,
        request: &ConsumerGroupHeartbeatRequest,
        owned: Option<&Partitions>,
    ) -> Result<(), ErrorCode> {
        self.instances.check(id, request.instance_id.as_deref())?;
        let (member, epoch) = (self.member(id)?, request.member_epoch);
        let Current { epoch: current, previous_epoch, .. } = member.current;
        let holds = |owned: &Partitions| owned.0.iter().all(|p| member.has_held(*p, current));
        let is_retry = epoch < current && epoch == previous_epoch && owned.is_some_and(holds);
        if epoch == current || is_retry { Ok(()) } else { Err(ErrorCode::FENCED_MEMBER_EPOCH) }
    }

    /// Records the member with this profile, and brings the group's target up to date.
    pub(super) fn admit(
        &mut self,
        id: &Str,
        predecessor: Option<Str>,
        profile: Profile,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), ErrorCode> {
        let known_id = predecessor.as_ref().unwrap_or(id);
        let known = self.members.get(known_id).map(|member| &member.profile);
        let is_changed = known != Some(&profile);
        let needs_new_target = known.is_none_or(|known| {
            known.subscribed_topic_names != profile.subscribed_topic_names
                || known.subscribed_topic_regex != profile.subscribed_topic_regex
                || known.server_assignor != profile.server_assignor
        });
        if is_changed && !self.has_room(known_id, &profile, cx) {
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED);
        }
        if let Some(predecessor) = predecessor {
            let mut heir = self.member(&predecessor)?.clone();
            (heir.current.epoch, heir.current.previous_epoch) = (JOIN_EPOCH, JOIN_EPOCH);
            self.erase_member(&predecessor, cx);
            self.adopt(id, &heir, cx);
        }
        if is_changed {
            self.record(ConsumerChange::Member(id.clone(), Some(profile.into())), cx);
        }
        self.empty_since_ms = None;
        self.update_target(needs_new_target, cx);
        Ok(())
    }

    fn has_room(&self, id: &Str, profile: &Profile, cx: &Context<'_, '_>) -> bool {
        let others = self.members.iter().filter(|(other, _)| *other != id);
        let bytes: usize = others.map(|(_, member)| profile_bytes(&member.profile)).sum();
        let regex = profile.subscribed_topic_regex.as_ref().filter(|regex| !regex.is_empty());
        (self.members.contains_key(id) || self.members.len() < cx.settings.max_consumer_members)
            && bytes + profile_bytes(profile) <= MAX_GROUP_BYTES
            && regex
                .is_none_or(|r| self.matches.contains_key(r) || self.matches.len() < MAX_REGEXES)
    }

    /// Returns whether the member's partitions changed.
    pub(super) fn take_step(
        &mut self,
        id: &Str,
        owned: Option<&Partitions>,
        cx: &mut Context<'_, '_>,
    ) -> Result<bool, ErrorCode> {
        let (member, is_taken) = (self.member(id)?, |p: &_| self.holders.contains_key(p));
        let Some(next) = member.next_step(self.target_epoch, owned, is_taken) else {
            return Ok(false);
        };
        let has_moved = next.assigned != member.current.assigned;
        self.record(ConsumerChange::Current(id.clone(), Some(next.to_record())), cx);
        Ok(has_moved)
    }

    fn leave(
        &mut self,
        id: &Str,
        request: &ConsumerGroupHeartbeatRequest,
        cx: &mut Context<'_, '_>,
    ) -> Result<ConsumerGroupHeartbeatResponse, ErrorCode> {
        self.instances.check(id, request.instance_id.as_deref())?;
        let (member, member_epoch) = (self.member_mut(id)?, request.member_epoch);
        if member_epoch == AWAY_EPOCH {
            member.note_action();
            let assigned = member.current.assigned.clone();
            let away = Current { epoch: AWAY_EPOCH, assigned, ..Default::default() };
            self.record(ConsumerChange::Current(id.clone(), Some(away.to_record())), cx);
        } else {
            self.remove(std::slice::from_ref(id), cx);
        }
        Ok(ConsumerGroupHeartbeatResponse { member_epoch, ..Default::default() })
    }
}

fn updated_profile(
    known: Option<&Profile>,
    request: &ConsumerGroupHeartbeatRequest,
    client: Client,
) -> Profile {
    let new = || Profile { subscribed_topic_regex: Some(Str::default()), ..Default::default() };
    let mut profile = known.cloned().unwrap_or_else(new);
    for (field, given) in [
        (&mut profile.instance_id, &request.instance_id),
        (&mut profile.rack_id, &request.rack_id),
        (&mut profile.subscribed_topic_regex, &request.subscribed_topic_regex),
        (&mut profile.server_assignor, &request.server_assignor),
    ] {
        *field = given.as_deref().map(detach).or(field.take());
    }
    if let Some(names) = &request.subscribed_topic_names {
        profile.subscribed_topic_names = super::target::in_order(names);
    }
    if request.rebalance_timeout_ms != -1 {
        profile.rebalance_timeout_ms = request.rebalance_timeout_ms;
    }
    let (client_id, client_host) = (client.id, client.host);
    Profile { client_id, client_host, classic_member_metadata: IfClassic(None), ..profile }
}

fn explain(code: ErrorCode) -> &'static str {
    match code {
        ErrorCode::UNKNOWN_MEMBER_ID => "The group has no such member; join again with epoch 0.",
        ErrorCode::FENCED_MEMBER_EPOCH => {
            "That is not the member's epoch; give up all partitions and join again with epoch 0."
        }
        ErrorCode::FENCED_INSTANCE_ID => "Another member has taken this instance id.",
        ErrorCode::UNRELEASED_INSTANCE_ID => "The member with this instance id has not left yet.",
        _ => "The group is full: see group.consumer.max.size, and the limits on subscriptions.",
    }
}
