//! JoinGroup: who may enter, and whether that takes a rebalance.

use corelane_protocol::{
    ErrorCode, Str,
    messages::join_group::{JoinGroupResponse, JoinGroupResponseMember},
};

use super::{Classic, Member, Phase, is_shared};
use crate::{
    coordinator::Ticket,
    group::{
        Answer, Join,
        context::{Context, millis},
        membership::bytes_of,
        settings::{MAX_GROUP_BYTES, MAX_MEMBERS},
    },
};

impl Classic {
    /// Unless it fails, the ticket is answered now or parked.
    pub fn join(
        &mut self,
        join: Join,
        ticket: Ticket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), ErrorCode> {
        let predecessor = self.instances.member_id(join.instance_id.as_deref()).cloned();
        self.check_room(predecessor.as_ref().unwrap_or(&join.member_id), &join, cx)?;
        let lists = self.members.values().map(|member| &member.protocols[..]);
        let fits = join.protocol_type == self.protocol_type
            && join.protocols.iter().any(|protocol| is_shared(&protocol.name, lists.clone()));
        if self.has_members() && !fits {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        if join.member_id.is_empty() {
            let id = cx.new_member_id(join.instance_id.as_ref().unwrap_or(&join.client.id));
            match predecessor {
                Some(predecessor) => self.replace(&predecessor, id, join, ticket, cx),
                None if join.needs_id_first => self.promise(id, &join, ticket, cx),
                None => self.add(id, join, ticket, cx),
            }
        } else if join.instance_id.is_none() && self.promised_ids.remove(&join.member_id).is_some()
        {
            self.add(join.member_id.clone(), join, ticket, cx);
        } else {
            self.rejoin(join, ticket, cx)?;
        }
        Ok(())
    }

    fn check_room(&self, id: &Str, join: &Join, cx: &Context<'_, '_>) -> Result<(), ErrorCode> {
        let others = || self.members.iter().filter(|(other, _)| *other != id).map(|(_, m)| m);
        // During a rebalance the places go to those who come first, so that a group can shrink.
        let taken = match self.is_joining() {
            true => others().filter(|member| member.parked_join.is_some()).count(),
            false if self.members.contains_key(id) => 0,
            false => self.members.len(),
        };
        let bytes: usize = others().map(|member| bytes_of(&member.protocols)).sum();
        let is_full = taken >= cx.settings.max_classic_members
            || others().count() >= MAX_MEMBERS
            || bytes + bytes_of(&join.protocols) > MAX_GROUP_BYTES
            || (join.needs_id_first && self.promised_ids.len() >= MAX_MEMBERS);
        if is_full { Err(ErrorCode::GROUP_MAX_SIZE_REACHED) } else { Ok(()) }
    }

    fn promise(&mut self, id: Str, join: &Join, ticket: Ticket, cx: &mut Context<'_, '_>) {
        self.promised_ids.insert(id.clone(), cx.deadline_in(join.session_timeout_ms));
        cx.step.answer(ticket, Answer::join_error(ErrorCode::MEMBER_ID_REQUIRED, id));
    }

    fn add(&mut self, id: Str, join: Join, ticket: Ticket, cx: &mut Context<'_, '_>) {
        let (now, delay_ms) = (cx.step.now, cx.settings.initial_delay_ms);
        if self.phase == Phase::Empty {
            let limit = now + millis(join.rebalance_timeout_ms.max(delay_ms));
            self.phase = Phase::Gathering { until: now, limit };
            self.protocol_type = join.protocol_type.clone();
        }
        if let Phase::Gathering { until, limit } = &mut self.phase {
            *until = (now + millis(delay_ms)).min(*limit);
            cx.wake_by(*until);
        }
        let mut member = Member { instance_id: join.instance_id.clone(), ..Default::default() };
        member.update(join);
        member.parked_join = Some(ticket);
        self.leader.get_or_insert_with(|| id.clone());
        self.insert(id, member);
        self.rebalance(cx);
    }

    fn rejoin(
        &mut self,
        join: Join,
        ticket: Ticket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), ErrorCode> {
        let id = join.member_id.clone();
        self.instances.check(&id, join.instance_id.as_deref())?;
        let member = self.members.get_mut(&id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        // A leader joins again to have the partitions assigned anew. Others may have lost a reply.
        let is_repeat = member.protocols == join.protocols
            && match self.phase {
                Phase::Syncing => true,
                Phase::Stable => self.leader.as_ref() != Some(&id),
                _ => false,
            };
        if is_repeat {
            member.renew_session(cx);
            cx.step.answer(ticket, Answer::Join(self.welcome(&id)));
            return Ok(());
        }
        member.update(join);
        if let Some(earlier) = member.parked_join.replace(ticket) {
            cx.step.answer(earlier, Answer::join_error(ErrorCode::REBALANCE_IN_PROGRESS, id));
        }
        self.rebalance(cx);
        Ok(())
    }

    /// A static member that has restarted takes its own place, if possible without a rebalance.
    fn replace(
        &mut self,
        old: &Str,
        id: Str,
        join: Join,
        ticket: Ticket,
        cx: &mut Context<'_, '_>,
    ) {
        let (old_leader, can_skip_assignment) = (self.leader.clone(), join.can_skip_assignment);
        let removed = self.remove(old, ErrorCode::FENCED_INSTANCE_ID, cx);
        let mut member = removed.expect("an instance id belongs to a member");
        member.update(join);
        member.renew_session(cx);
        self.insert(id.clone(), member);
        if old_leader.as_ref() == Some(old) {
            self.leader = Some(id.clone());
        }
        if self.phase != Phase::Stable || self.favourite_protocol() != self.protocol {
            self.members.entry(id).and_modify(|member| member.parked_join = Some(ticket));
            return self.rebalance(cx);
        }
        self.store(cx, |_, member| member.assignment.clone());
        let mut welcome = self.welcome(&id);
        match can_skip_assignment {
            true => welcome.skip_assignment = welcome.leader == id,
            // It must not think that it leads, since a stable group would ignore its assignments.
            false => (welcome.leader, welcome.members) = (old_leader.unwrap_or_default(), vec![]),
        }
        cx.step.answer(ticket, Answer::Join(welcome));
    }

    pub(super) fn welcome(&self, id: &Str) -> JoinGroupResponse {
        let members = self.members.iter().map(|(id, member)| JoinGroupResponseMember {
            member_id: id.clone(),
            group_instance_id: member.instance_id.clone(),
            metadata: self.chosen_metadata(member),
        });
        JoinGroupResponse {
            generation_id: self.generation,
            protocol_type: Some(self.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            leader: self.leader.clone().unwrap_or_default(),
            member_id: id.clone(),
            members: if self.leader.as_ref() == Some(id) { members.collect() } else { Vec::new() },
            ..Default::default()
        }
    }
}

impl Member {
    fn update(&mut self, join: Join) {
        (self.client, self.protocols) = (join.client, join.protocols);
        self.session_timeout_ms = join.session_timeout_ms;
        self.rebalance_timeout_ms = join.rebalance_timeout_ms;
    }
}
