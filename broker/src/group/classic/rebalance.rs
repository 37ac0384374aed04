//! Starts and ends the joining of a generation, and removes members that leave or fall silent.

use bytes::Bytes;
use corelane_protocol::{ErrorCode, Str, messages::join_group::JoinGroupRequestProtocol};

use super::{Classic, Member, Phase};
use crate::group::{Answer, Identity, context::Context};

/// How soon a rebalance that nobody has joined is looked at again, at the least.
const MIN_EXTENSION_MS: i32 = 1000;

impl Classic {
    /// Starts a rebalance unless one runs, and ends its joining if nobody is waited for.
    pub(super) fn rebalance(&mut self, cx: &mut Context<'_, '_>) {
        if matches!(self.phase, Phase::Syncing | Phase::Stable) {
            for member in self.members.values_mut() {
                member.sync_due = None;
                if let Some(ticket) = member.parked_sync.take() {
                    cx.step.answer(ticket, Answer::sync_error(ErrorCode::REBALANCE_IN_PROGRESS));
                    member.renew_session(cx);
                }
            }
            self.phase = Phase::Joining { until: cx.deadline_in(self.rebalance_timeout_ms()) };
        }
        self.end_joining_if_due(cx);
    }

    fn end_joining_if_due(&mut self, cx: &mut Context<'_, '_>) {
        let all_joined = || self.members.values().all(|member| member.parked_join.is_some());
        let is_due = match self.phase {
            Phase::Gathering { until, .. } => until <= cx.step.now || !self.has_members(),
            Phase::Joining { until } => {
                until <= cx.step.now
                    || !self.has_members()
                    || (!self.has_promised_ids() && all_joined())
            }
            _ => false,
        };
        if is_due {
            self.end_joining(cx);
        }
    }

    fn end_joining(&mut self, cx: &mut Context<'_, '_>) {
        // A static member keeps its place until its session ends.
        self.remove_if(cx, |member| member.parked_join.is_none() && member.instance_id.is_none());
        let has_joined = |id: &&Str| self.members.get(*id).is_some_and(|m| m.parked_join.is_some());
        self.leader = self.leader.iter().chain(self.members.keys()).find(has_joined).cloned();
        let timeout_ms = self.rebalance_timeout_ms();
        if self.leader.is_none() && self.has_members() {
            self.phase = Phase::Joining { until: cx.deadline_in(timeout_ms.max(MIN_EXTENSION_MS)) };
            return;
        }
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.favourite_protocol();
        if !self.has_members() {
            return self.store(cx, |_, _| Bytes::new());
        }
        self.phase = Phase::Syncing;
        let (sync_due, mut joined) = (cx.deadline_in(timeout_ms), Vec::new());
        for (id, member) in &mut self.members {
            member.sync_due = Some(sync_due);
            if let Some(ticket) = member.parked_join.take() {
                member.renew_session(cx);
                joined.push((id.clone(), ticket));
            }
        }
        for (id, ticket) in joined {
            cx.step.answer(ticket, Answer::Join(self.welcome(&id)));
        }
    }

    pub fn leave(&mut self, leavers: &[Identity], cx: &mut Context<'_, '_>) -> Vec<ErrorCode> {
        let before = self.members.len();
        let codes = leavers.iter().map(|leaver| match self.instances.resolve(leaver) {
            Ok(id) if self.promised_ids.remove(&id).is_some() => ErrorCode::NONE,
            Ok(id) => self
                .remove(&id, ErrorCode::UNKNOWN_MEMBER_ID, cx)
                .map_or(ErrorCode::UNKNOWN_MEMBER_ID, |_| ErrorCode::NONE),
            Err(code) => code,
        });
        let codes = codes.collect();
        self.go_on_from(before, cx);
        codes
    }

    pub fn meet_deadlines(&mut self, cx: &mut Context<'_, '_>) {
        let (now, before) = (cx.step.now, self.members.len());
        self.promised_ids.retain(|_, until| *until > now);
        self.remove_if(cx, |member| member.deadline().is_some_and(|at| at <= now));
        self.go_on_from(before, cx);
        let phase_ends = match self.phase {
            Phase::Gathering { until, .. } | Phase::Joining { until } => Some(until),
            _ => None,
        };
        let members = self.members.values().filter_map(Member::deadline);
        if let Some(next) =
            members.chain(self.promised_ids.values().copied()).chain(phase_ends).min()
        {
            cx.wake_by(next);
        }
    }

    /// Tells the parked requests to join again, as the group is about to change its protocol.
    pub fn release_parked(&mut self, cx: &mut Context<'_, '_>) {
        for (id, member) in &mut self.members {
            member.refuse_parked(id, ErrorCode::REBALANCE_IN_PROGRESS, cx);
        }
    }

    fn go_on_from(&mut self, members_before: usize, cx: &mut Context<'_, '_>) {
        match self.members.len() < members_before {
            true => self.rebalance(cx),
            false => self.end_joining_if_due(cx),
        }
    }

    fn remove_if(&mut self, cx: &mut Context<'_, '_>, is_gone: impl Fn(&Member) -> bool) {
        let gone = self.members.iter().filter(|(_, member)| is_gone(member));
        for id in gone.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            tracing::info!("member {id} of group {} is removed, as it missed a deadline", cx.id);
            self.remove(&id, ErrorCode::UNKNOWN_MEMBER_ID, cx);
        }
    }

    /// Its parked requests are told `why`.
    pub(super) fn remove(
        &mut self,
        id: &Str,
        why: ErrorCode,
        cx: &mut Context<'_, '_>,
    ) -> Option<Member> {
        let mut member = self.members.remove(id)?;
        self.instances.release(member.instance_id.as_deref(), id);
        member.refuse_parked(id, why, cx);
        Some(member)
    }

    fn rebalance_timeout_ms(&self) -> i32 {
        self.members.values().map(|member| member.rebalance_timeout_ms).max().unwrap_or(0)
    }

    pub(super) fn favourite_protocol(&self) -> Option<Str> {
        elect_protocol(self.members.values().map(|member| &member.protocols[..]))
    }
}

impl Member {
    fn refuse_parked(&mut self, id: &Str, why: ErrorCode, cx: &mut Context<'_, '_>) {
        if let Some(ticket) = self.parked_join.take() {
            cx.step.answer(ticket, Answer::join_error(why, id.clone()));
        }
        if let Some(ticket) = self.parked_sync.take() {
            cx.step.answer(ticket, Answer::sync_error(why));
        }
    }
}

pub fn is_shared<'a>(
    name: &str,
    mut lists: impl Iterator<Item = &'a [JoinGroupRequestProtocol]>,
) -> bool {
    lists.all(|list| list.iter().any(|protocol| protocol.name == name))
}

/// Each member votes for its first choice among the protocols that all of them have.
pub fn elect_protocol<'a>(
    lists: impl Iterator<Item = &'a [JoinGroupRequestProtocol]> + Clone,
) -> Option<Str> {
    let names = lists.clone().next()?.iter().map(|protocol| &protocol.name);
    let mut votes: Vec<(&Str, usize)> =
        names.filter(|name| is_shared(name, lists.clone())).map(|name| (name, 0)).collect();
    for list in lists {
        let choice = list.iter().find_map(|p| votes.iter().position(|(name, _)| **name == p.name));
        choice.inspect(|choice| votes[*choice].1 += 1);
    }
    votes.into_iter().rev().max_by_key(|(_, votes)| *votes).map(|(name, _)| name.clone())
}
