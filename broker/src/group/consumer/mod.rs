//! The consumer protocol (KIP-848): the coordinator assigns, and members follow one by one.
//!
//! A change of members or topics raises the group's epoch, and the next heartbeat computes a target
//! for it. Each member then moves towards its target, and gets a partition only once nobody holds it.

mod assign;
mod classic_members;
mod describe;
mod heartbeat;
mod member;
pub(super) mod pattern;
mod target;
mod validate;

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use corelane_protocol::{ErrorCode, Str};

use self::member::TopicPartition;
pub(super) use self::{
    assign::Assignor,
    classic_members::{assignment_bytes, partitions_named},
    member::{Current, Member, Partitions, Progress},
    validate::check_heartbeat,
};
use super::{
    Commit,
    context::Context,
    instances::Instances,
    record::{Change, ConsumerChange},
};

#[derive(Default)]
pub(super) struct Consumer {
    pub epoch: i32,
    pub members: BTreeMap<Str, Member>,
    /// Since the last member left, or else since the load.
    pub empty_since_ms: Option<i64>,
    /// Of the subscribed topics and their sizes at `epoch`.
    topics_hash: i64,
    /// The epoch that the members' targets were computed for.
    pub target_epoch: i32,
    instances: Instances,
    /// The topics that each regular expression in use matches, in order.
    matches: BTreeMap<Str, Vec<Str>>,
    /// How many members hold each partition. Above one only part-way through a compacted log.
    holders: BTreeMap<TopicPartition, u32>,
    /// Whether `topics_hash` was compared since topics last changed.
    is_hash_checked: bool,
    /// Whether `matches` was compared with all topics since the load.
    are_matches_checked: bool,
    /// With an authorizer: the regular expressions resolved since topics or ACLs last changed.
    resolved: BTreeSet<Str>,
}

impl Consumer {
    pub fn record(&mut self, change: ConsumerChange, cx: &mut Context<'_, '_>) {
        if let Change::Consumer(change) = cx.write(Change::Consumer(change)) {
            self.replay(change);
        }
    }

    pub fn replay(&mut self, change: ConsumerChange) {
        match change {
            ConsumerChange::Epoch(value) => {
                let value = value.unwrap_or_default();
                (self.epoch, self.topics_hash) = (value.epoch, value.metadata_hash);
            }
            ConsumerChange::TargetEpoch(value) => {
                self.target_epoch = value.unwrap_or_default().assignment_epoch;
            }
            ConsumerChange::Member(id, Some(profile)) => {
                let member = self.members.entry(id.clone()).or_default();
                self.instances.release(member.profile.instance_id.as_deref(), &id);
                self.instances.bind(profile.instance_id.as_ref(), &id);
                member.profile = *profile;
            }
            ConsumerChange::Member(id, None) => {
                self.replay(ConsumerChange::Current(id.clone(), None));
                if let Some(member) = self.members.remove(&id) {
                    self.instances.release(member.profile.instance_id.as_deref(), &id);
                }
            }
            ConsumerChange::Target(id, None) | ConsumerChange::Current(id, None)
                if !self.members.contains_key(&id) => {}
            ConsumerChange::Target(id, value) => {
                let target = Partitions::from_wire(&value.unwrap_or_default().topic_partitions);
                self.members.entry(id).or_default().target = target;
            }
            ConsumerChange::Current(id, value) => {
                let member = self.members.entry(id).or_default();
                for partition in member.current.held() {
                    if let Entry::Occupied(mut holders) = self.holders.entry(partition) {
                        *holders.get_mut() -= 1;
                        if *holders.get() == 0 {
                            holders.remove();
                        }
                    }
                }
                member.set_current(Current::from_record(&value.unwrap_or_default()));
                member.current.held().for_each(|held| *self.holders.entry(held).or_default() += 1);
            }
            ConsumerChange::Regex(regex, Some(value)) => {
                drop(self.matches.insert(regex, value.topics))
            }
            ConsumerChange::Regex(regex, None) => drop(self.matches.remove(&regex)),
        }
    }

    /// Adds a member as it stands, be it from a classic group or under a new id.
    pub fn adopt(&mut self, id: &Str, member: &Member, cx: &mut Context<'_, '_>) {
        self.record(ConsumerChange::Member(id.clone(), Some(member.profile.clone().into())), cx);
        self.record(ConsumerChange::Target(id.clone(), Some(member.target.to_target())), cx);
        self.record(ConsumerChange::Current(id.clone(), Some(member.current.to_record())), cx);
    }

    fn erase_member(&mut self, id: &Str, cx: &mut Context<'_, '_>) {
        self.record(ConsumerChange::Current(id.clone(), None), cx);
        self.record(ConsumerChange::Target(id.clone(), None), cx);
        self.record(ConsumerChange::Member(id.clone(), None), cx);
    }

    pub fn erase_all_but_epoch(&mut self, cx: &mut Context<'_, '_>) {
        while let Some(id) = self.members.keys().next().cloned() {
            self.erase_member(&id, cx);
        }
        self.forget_unused_regexes(cx);
        self.record(ConsumerChange::TargetEpoch(None), cx);
    }

    fn remove(&mut self, ids: &[Str], cx: &mut Context<'_, '_>) {
        if !ids.is_empty() {
            ids.iter().for_each(|id| self.erase_member(id, cx));
            self.forget_unused_regexes(cx);
            self.raise_epoch(cx);
            self.empty_since_ms = self.members.is_empty().then_some(cx.step.wall_ms);
        }
    }

    /// After a load or an upgrade, every deadline starts afresh.
    pub fn resume(&mut self, cx: &mut Context<'_, '_>) {
        self.empty_since_ms = self.members.is_empty().then_some(cx.step.wall_ms);
        for member in self.members.values_mut() {
            member.renew_session(cx);
            if member.current.progress == Progress::Revoking {
                member.expect_action(cx);
            }
        }
    }

    pub fn meet_deadlines(&mut self, cx: &mut Context<'_, '_>) {
        let late = self.members.iter().filter(|(_, member)| member.deadline() <= cx.step.now);
        let late: Vec<Str> = late.map(|(id, _)| id.clone()).collect();
        for id in &late {
            tracing::info!("member {id} of group {} is removed, as it missed a deadline", cx.id);
        }
        self.remove(&late, cx);
        if let Some(next) = self.members.values().map(Member::deadline).min() {
            cx.wake_by(next);
        }
    }

    /// A commit that a heartbeat has overtaken counts, if the member has held its partitions since
    /// the epoch that it names (KIP-1251).
    pub fn admit_commit(&self, commit: &Commit) -> Result<(), ErrorCode> {
        let member = self.member(&commit.member.member_id)?;
        if member.classic().is_none() && !commit.knows_member_epochs {
            return Err(ErrorCode::UNSUPPORTED_VERSION);
        }
        let epoch = commit.member.generation;
        let is_overtaken = member.classic().is_none()
            && (1..member.current.epoch).contains(&epoch)
            && commit
                .offsets
                .iter()
                .all(|new| member.has_held((new.topic_id, new.partition), epoch));
        if is_overtaken { Ok(()) } else { member.check_epoch(epoch) }
    }

    pub fn admit_fetch(&self, member_id: Option<&str>, epoch: i32) -> Result<(), ErrorCode> {
        match member_id.unwrap_or_default() {
            "" if epoch < 0 => Ok(()),
            id => self.member(id)?.check_epoch(epoch),
        }
    }

    fn member(&self, id: &str) -> Result<&Member, ErrorCode> {
        self.members.get(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }

    fn member_mut(&mut self, id: &str) -> Result<&mut Member, ErrorCode> {
        self.members.get_mut(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }

    /// Whether every member has all of its target, and nothing else.
    pub fn is_settled(&self) -> bool {
        let is_done = |now: &Current| now.epoch == self.epoch && now.progress == Progress::Stable;
        self.members.values().all(|member| is_done(&member.current))
    }
}
