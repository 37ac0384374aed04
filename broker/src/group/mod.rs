//! The groups and offsets of one partition of `__consumer_offsets`, as a state machine.

mod admin;
mod classic;
mod commits;
mod consumer;
mod context;
mod entry;
mod instances;
mod membership;
mod migration;
mod offsets;
mod record;
mod sample;
mod settings;
#[cfg(test)]
mod tests;
mod transactional;
mod upkeep;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use corelane_protocol::{
    DecodeError, Encoder, ErrorCode, LeaderEpoch, Str,
    messages::{join_group::JoinGroupResponse, sync_group::SyncGroupResponse},
};
use corelane_quorum::Image;
use fastrand::Rng;

pub(crate) use self::{
    commits::{Commit, NewOffset},
    consumer::pattern::Pattern,
    membership::{Client, Identity, Join},
    sample::GroupSample,
};
use self::{context::Context, entry::Group, record::Record, settings::Settings};
use crate::{
    config::Config,
    coordinator::{self, Coordinators, InternalTopic, Machine, Registry},
};

/// What a record's key can hold. Only a name whose bad UTF-8 was replaced can be longer.
const MAX_ID_BYTES: usize = i16::MAX as usize;

type Step<'a> = coordinator::Step<'a, Groups>;

pub(crate) struct Groups {
    settings: Settings,
    groups: BTreeMap<Str, Group>,
    /// The groups that have offsets from each producer's open transaction.
    in_transactions: BTreeMap<i64, BTreeSet<Str>>,
    random: Rng,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    /// No later than the first of the group's deadlines.
    Group(Str),
    /// Looks for what has expired, from this group on.
    Expiry(Str),
}

#[derive(Debug)]
pub(crate) enum Answer {
    Join(JoinGroupResponse),
    Sync(SyncGroupResponse),
}

impl Machine for Groups {
    const TOPIC: &'static str = "__consumer_offsets";

    type Record = Record;
    type Timer = Timer;
    type Answer = Answer;

    fn topic(config: &Config) -> InternalTopic {
        settings::offsets_topic(config)
    }

    fn registry(coordinators: &Coordinators) -> &Registry<Self> {
        &coordinators.groups
    }

    fn new(config: &Config, _epoch: LeaderEpoch, seed: u64) -> Self {
        Self {
            settings: Settings::of(config),
            groups: BTreeMap::new(),
            in_transactions: BTreeMap::new(),
            random: Rng::with_seed(seed),
        }
    }

    fn encode(record: &Record, key: &mut Encoder, value: &mut Encoder) {
        record.encode(key, value);
    }

    fn decode(key: Bytes, value: Option<Bytes>) -> Result<Record, DecodeError> {
        Record::decode(&key, value.as_ref())
    }

    fn replay(&mut self, Record { group: id, change }: Record, transaction: Option<i64>) {
        if let Some(producer_id) = transaction {
            self.in_transactions.entry(producer_id).or_default().insert(id.clone());
        }
        let group = self.groups.entry(id.clone()).or_default();
        group.replay(change, transaction);
        if group.is_vacant() {
            self.groups.remove(&id);
        }
    }

    fn replay_marker(&mut self, producer_id: i64, commits: bool) {
        self.end_transaction(producer_id, commits);
    }

    fn on_loaded(&mut self, step: &mut Step<'_>) {
        self.resume(step);
    }

    fn on_timer(&mut self, timer: Timer, step: &mut Step<'_>) {
        match timer {
            Timer::Group(id) => drop(self.with_group(&id, step, Group::meet_deadlines)),
            Timer::Expiry(from) => self.expire_from(&from, step),
        }
    }

    fn on_new_image(&mut self, older: &Image, step: &mut Step<'_>) {
        self.follow_topics(older, step);
    }
}

impl Groups {
    /// Every decision about a group passes through here. `None` if there is no such group.
    fn with_group<R>(
        &mut self,
        id: &str,
        step: &mut Step<'_>,
        decide: impl FnOnce(&mut Group, &mut Context<'_, '_>) -> R,
    ) -> Option<R> {
        let only = (std::ops::Bound::Included(id), std::ops::Bound::Included(id));
        let (name, group) = self.groups.range_mut::<str, _>(only).next()?;
        let cx = &mut Context::new(name, &self.settings, &mut self.random, step);
        let result = decide(group, cx);
        group.downgrade_if_all_are_classic(cx);
        if group.is_vacant() {
            step.cancel(&Timer::Group(name.clone()));
            self.groups.remove(id);
        }
        Some(result)
    }

    /// A new group stays only if `decide` puts something into it.
    fn with_group_or_new<R>(
        &mut self,
        id: &str,
        step: &mut Step<'_>,
        decide: impl FnOnce(&mut Group, &mut Context<'_, '_>) -> R,
    ) -> Result<R, ErrorCode> {
        if !self.groups.contains_key(id) {
            if id.len() > MAX_ID_BYTES {
                return Err(ErrorCode::INVALID_GROUP_ID);
            }
            if self.groups.len() >= self.settings.max_groups {
                return Err(ErrorCode::POLICY_VIOLATION);
            }
            self.groups.insert(id.into(), Group::default());
        }
        Ok(self.with_group(id, step, decide).expect("the group was just found or made"))
    }
}

/// A copy that does not keep a request's whole frame in memory.
fn detach(text: &str) -> Str {
    Str::from(text)
}
