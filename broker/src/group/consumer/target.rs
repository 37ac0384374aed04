//! Follows subscriptions and topics with the group's epoch, and the epoch with a target.

use std::collections::{BTreeMap, BTreeSet};

use corelane_protocol::{
    Str, TopicId, crc32c,
    records::groups::{
        ConsumerGroupMetadataValue, ConsumerGroupRegularExpressionValue,
        ConsumerGroupTargetAssignmentMetadataValue,
    },
};
use corelane_quorum::Image;

use super::{Assignor, Consumer, Member, assign::Pool, pattern::Pattern};
use crate::{
    group::{context::Context, detach, record::ConsumerChange, settings::Settings},
    security::Viewer,
};

impl Consumer {
    pub(super) fn update_target(&mut self, subscriptions_changed: bool, cx: &mut Context<'_, '_>) {
        if subscriptions_changed || !self.are_matches_checked {
            self.forget_unused_regexes(cx);
            self.resolve_regexes(cx);
        }
        if subscriptions_changed
            || (!self.is_hash_checked && self.hash_topics(cx.step.image) != self.topics_hash)
        {
            self.raise_epoch(cx);
        }
        self.is_hash_checked = true;
        if self.target_epoch < self.epoch {
            self.assign(cx);
        }
    }

    pub(super) fn raise_epoch(&mut self, cx: &mut Context<'_, '_>) {
        self.set_epoch(self.epoch.saturating_add(1), cx);
    }

    pub fn set_epoch(&mut self, epoch: i32, cx: &mut Context<'_, '_>) {
        let metadata_hash = self.hash_topics(cx.step.image);
        let value = ConsumerGroupMetadataValue { epoch, metadata_hash };
        self.record(ConsumerChange::Epoch(Some(value)), cx);
    }

    fn assign(&mut self, cx: &mut Context<'_, '_>) {
        // By instance id where there is one, so that a restart does not move a member's range.
        let mut members: Vec<(&Str, &Member)> = self.members.iter().collect();
        members.sort_by_key(|(id, member)| member.profile.instance_id.as_ref().unwrap_or(id));
        let pools = self.pools(members.iter().map(|(_, member)| *member), cx.step.image);
        let before: Vec<_> = members.iter().map(|(_, member)| &member.target).collect();
        let targets = self.assignor(cx.settings).assign(&pools, &before);
        let changed =
            members.iter().zip(targets).filter(|((_, member), new)| member.target != *new);
        let changes: Vec<_> = changed
            .map(|((id, _), new)| ConsumerChange::Target((*id).clone(), Some(new.to_target())))
            .collect();
        changes.into_iter().for_each(|change| self.record(change, cx));
        let value = ConsumerGroupTargetAssignmentMetadataValue { assignment_epoch: self.epoch };
        self.record(ConsumerChange::TargetEpoch(Some(value)), cx);
    }

    /// The one that most members ask for.
    pub(super) fn assignor(&self, settings: &Settings) -> Assignor {
        let votes = |assignor: &&Assignor| {
            let wishes = self.members.values().filter_map(|m| m.profile.server_assignor.as_ref());
            wishes.filter(|wish| *wish == assignor.name()).count()
        };
        settings.assignors.iter().rev().max_by_key(votes).copied().unwrap_or(Assignor::Uniform)
    }

    /// Topics are looked up once for each different subscription, not for each member.
    fn pools<'a>(&self, members: impl Iterator<Item = &'a Member>, image: &Image) -> Vec<Pool> {
        let mut cohorts: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (index, member) in members.enumerate() {
            cohorts.entry(subscription(member)).or_default().push(index);
        }
        let mut cohorts_by_topic: BTreeMap<&Str, BTreeSet<usize>> = BTreeMap::new();
        for (cohort, subscription) in cohorts.keys().enumerate() {
            for name in self.topics_of(*subscription) {
                cohorts_by_topic.entry(name).or_default().insert(cohort);
            }
        }
        let mut topics_by_cohorts: BTreeMap<_, Vec<(TopicId, i32)>> = BTreeMap::new();
        for (name, cohorts) in cohorts_by_topic {
            if let Some(topic) = image.topic_named(name) {
                let size = topic.partitions.len() as i32;
                topics_by_cohorts.entry(cohorts).or_default().push((topic.id, size));
            }
        }
        let cohorts: Vec<&Vec<usize>> = cohorts.values().collect();
        let pools = topics_by_cohorts.into_iter().map(|(subscribed, topics)| {
            let mut members: Vec<_> =
                subscribed.iter().flat_map(|c| cohorts[*c]).copied().collect();
            members.sort_unstable();
            Pool { members, topics }
        });
        pools.collect()
    }

    fn topics_of<'a>(&'a self, (names, regex): Subscription<'a>) -> impl Iterator<Item = &'a Str> {
        names.iter().chain(regex.and_then(|regex| self.matches.get(regex)).into_iter().flatten())
    }

    pub fn subscribed_topics(&self) -> BTreeSet<Str> {
        let different: BTreeSet<_> = self.members.values().map(subscription).collect();
        different.into_iter().flat_map(|each| self.topics_of(each)).cloned().collect()
    }

    /// It is stored, so it must be the same in every build.
    fn hash_topics(&self, image: &Image) -> i64 {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let names = self.subscribed_topics();
        let topics = names.iter().filter_map(|name| image.topic_named(name));
        let words = topics.flat_map(|topic| [crc32c(&topic.id.0), topic.partitions.len() as u32]);
        words.fold(0, |hash: u64, word| (hash.rotate_left(29) ^ u64::from(word)).wrapping_mul(ODD))
            as i64
    }

    fn regexes_in_use(&self) -> BTreeSet<Str> {
        self.members.values().filter_map(|member| subscription(member).1).cloned().collect()
    }

    pub(super) fn forget_unused_regexes(&mut self, cx: &mut Context<'_, '_>) {
        let known: BTreeSet<Str> = self.matches.keys().cloned().collect();
        for regex in &known - &self.regexes_in_use() {
            self.resolved.remove(&regex);
            self.record(ConsumerChange::Regex(regex, None), cx);
        }
    }

    fn resolve_regexes(&mut self, cx: &mut Context<'_, '_>) {
        for regex in self.regexes_in_use() {
            if !(cx.settings.has_authorizer
                || self.are_matches_checked && self.matches.contains_key(&regex))
            {
                let names = cx.step.image.topics().map(|topic| &topic.name);
                self.set_matches(&regex, matching(&regex, names), cx);
            }
        }
        self.are_matches_checked = true;
    }

    /// With an authorizer, an expression matches only topics that its subscriber may describe. So it
    /// waits for that member's heartbeat.
    pub(super) fn resolve_regex_of(&mut self, id: &Str, viewer: &Viewer, cx: &mut Context<'_, '_>) {
        let regex = self.members.get(id).and_then(|member| subscription(member).1).cloned();
        if let Some(regex) = regex.filter(|regex| self.resolved.insert(regex.clone())) {
            let image = cx.step.image;
            let mut topics = matching(&regex, image.topics().map(|topic| &topic.name));
            topics.retain(|name| viewer.sees(image.acls(), name));
            self.set_matches(&regex, topics, cx);
            self.is_hash_checked = false;
            self.update_target(false, cx);
        }
    }

    pub fn resolve_again(&mut self) {
        self.resolved.clear();
    }

    /// The next heartbeat raises the epoch if the change concerns this group.
    pub fn follow_topics(
        &mut self,
        created: &[Str],
        deleted: &BTreeSet<Str>,
        cx: &mut Context<'_, '_>,
    ) {
        self.is_hash_checked = false;
        for (regex, mut topics) in self.matches.clone() {
            topics.retain(|name| !deleted.contains(name));
            let new = matching(&regex, created.iter());
            if !cx.settings.has_authorizer {
                topics.extend(new);
            } else if !new.is_empty() {
                self.resolved.remove(&regex);
            }
            topics.sort_unstable();
            topics.dedup();
            self.set_matches(&regex, topics, cx);
        }
    }

    fn set_matches(&mut self, regex: &Str, topics: Vec<Str>, cx: &mut Context<'_, '_>) {
        if self.matches.get(regex) != Some(&topics) {
            let (version, timestamp) = (cx.step.image.version() as i64, cx.step.wall_ms);
            let value = ConsumerGroupRegularExpressionValue { topics, version, timestamp };
            self.record(ConsumerChange::Regex(regex.clone(), Some(value)), cx);
        }
    }
}

/// Topic names, and a regular expression.
type Subscription<'a> = (&'a [Str], Option<&'a Str>);

fn subscription(member: &Member) -> Subscription<'_> {
    let regex = member.profile.subscribed_topic_regex.as_ref();
    (&member.profile.subscribed_topic_names, regex.filter(|regex| !regex.is_empty()))
}

fn matching<'a>(regex: &str, names: impl Iterator<Item = &'a Str>) -> Vec<Str> {
    let Ok(pattern) = Pattern::new(regex) else { return Vec::new() };
    names.filter(|name| pattern.matches(name)).cloned().collect()
}

/// Topic names as a profile keeps them.
pub fn in_order(names: &[Str]) -> Vec<Str> {
    names.iter().collect::<BTreeSet<_>>().into_iter().map(|name| detach(name)).collect()
}
