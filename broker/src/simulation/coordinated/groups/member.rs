//! The life of one member, whatever its protocol.

use std::collections::BTreeSet;

use corelane_protocol::{ErrorCode, Str, TopicId, messages::offset_commit::*};

use super::{
    Group, LONGEST_REST, TIMEOUT, TOPIC,
    history::{Commit, Holding, Outcome},
};
use crate::{
    platform::Instant,
    simulation::{coordinated::link::Link, topics::pick},
};

const COMMIT_REFUSALS: [ErrorCode; 6] = [
    ErrorCode::UNKNOWN_MEMBER_ID,
    ErrorCode::ILLEGAL_GENERATION,
    ErrorCode::REBALANCE_IN_PROGRESS,
    ErrorCode::FENCED_INSTANCE_ID,
    ErrorCode::STALE_MEMBER_EPOCH,
    // A broker that has not learned of the topic yet.
    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    /// Classic, giving up everything before it joins again.
    Eager,
    /// Classic, keeping its partitions while it joins again.
    Cooperative,
    Consumer,
}

pub(super) struct Member<'a> {
    pub(super) group: &'a Group,
    pub(super) link: Link,
    pub(super) protocol: Protocol,
    pub(super) id: Str,
    pub(super) instance: Option<Str>,
    /// The generation or the member epoch.
    pub(super) epoch: i32,
    pub(super) must_join: bool,
    pub(super) owned: BTreeSet<i32>,
    /// What is left once a revocation that takes its time is over.
    pub(super) revoking_to: Option<BTreeSet<i32>>,
    /// Whether the next heartbeat of the consumer protocol must say everything again.
    pub(super) repeats_itself: bool,
    pub(super) topic_id: TopicId,
    /// The place of its newest holding in the history.
    holding: Option<usize>,
    /// Commits that are held up on their way.
    delayed: Vec<OffsetCommitRequest>,
}

impl<'a> Member<'a> {
    /// `instance` is the static id of the member before it, which it may take over.
    pub(super) fn new(group: &'a Group, instance: Option<Str>) -> Self {
        let mut link = group.link();
        let rng = &mut link.client.rng;
        let fresh = || format!("instance-{}", group.stage.new_number()).into();
        let instance = instance.or_else(|| (rng.u8(..3) == 0).then(fresh));
        Self {
            group,
            protocol: pick(rng, group.protocols),
            link,
            id: Str::new(),
            instance,
            epoch: 0,
            must_join: true,
            owned: BTreeSet::new(),
            revoking_to: None,
            repeats_itself: false,
            topic_id: TopicId::ZERO,
            holding: None,
            delayed: Vec::new(),
        }
    }

    /// Runs until the member leaves or crashes, or the group has settled. Gives a static id that
    /// the next member may use.
    pub(super) async fn live(mut self) -> Option<Str> {
        let stage = &self.group.stage;
        while !self.group.has_settled.get() && (stage.is_calm() || self.one_in(25).is_none()) {
            if self.link.find().await.is_some() {
                let was_joining = self.must_join;
                if !self.has_lease() && !self.owned.is_empty() && self.one_in(2).is_some() {
                    self.lose_partitions();
                }
                let answered = match self.protocol {
                    Protocol::Consumer => self.consumer_step().await,
                    _ => self.classic_step().await,
                };
                if answered.is_none() && was_joining {
                    // A join that arrives late would give up what the member owns by then.
                    self.instance = None;
                    break;
                }
                self.commit().await;
            }
            stage.rest(if self.must_join { LONGEST_REST / 4 } else { LONGEST_REST }).await;
        }
        self.release();
        if self.protocol == Protocol::Cooperative && self.must_join && self.epoch > 0 {
            // Its heir would cause no rebalance, so nobody would get what it has just given up.
            self.instance = None;
        }
        if self.epoch > 0 && self.one_in(2).is_some() {
            let left = match self.protocol {
                Protocol::Consumer => self.leave_consumer_group().await,
                _ => self.leave_classic_group().await,
            };
            self.instance = left.and(self.instance);
        }
        self.send_delayed_commits();
        self.instance.filter(|_| self.link.client.rng.u8(..4) > 0)
    }

    pub(super) fn one_in(&mut self, count: u8) -> Option<()> {
        (self.link.client.rng.u8(..count) == 0).then_some(())
    }

    pub(super) fn now(&self) -> Instant {
        self.group.stage.io.now()
    }

    /// The coordinator has confirmed `self.owned` in answer to a request sent at `asked_at`. Neither
    /// timeout can have started earlier, so no other member may have them before one has passed.
    pub(super) fn renew_lease(&mut self, asked_at: Instant) {
        let (from, until) = (self.now(), asked_at + TIMEOUT);
        let holdings = &mut self.group.history.borrow_mut().holdings;
        match self.holding.map(|place| &mut holdings[place]) {
            Some(held) if from < held.until && held.partitions == self.owned => held.until = until,
            held => {
                held.into_iter().for_each(|held| held.until = held.until.min(from));
                tracing::debug!("{}: {} holds {:?}", self.group.id, self.id, self.owned);
                let (member, partitions) = (self.id.clone(), self.owned.clone());
                self.holding = Some(holdings.len());
                holdings.push(Holding { member, partitions, from, until });
            }
        }
    }

    pub(super) fn lose_partitions(&mut self) {
        self.release();
        self.owned.clear();
        (self.must_join, self.revoking_to) = (true, None);
    }

    pub(super) fn release(&mut self) {
        if let Some(place) = self.holding.take() {
            tracing::debug!("{}: {} releases {:?}", self.group.id, self.id, self.owned);
            let held = &mut self.group.history.borrow_mut().holdings[place];
            held.until = held.until.min(self.now());
        }
    }

    /// As in Kafka, an empty group that changes its protocol counts its epochs from the start, and
    /// then cannot tell the commits of a member that has come back from its earlier ones.
    pub(super) fn withdraw_commits_that_may_pass_again(&mut self, joined_in: i32) {
        if self.group.protocols.len() > 1 {
            self.delayed.retain(|commit| commit.generation_id_or_member_epoch < joined_in);
        }
    }

    fn has_lease(&self) -> bool {
        let history = self.group.history.borrow();
        self.holding.is_some_and(|place| self.now() < history.holdings[place].until)
    }

    async fn commit(&mut self) {
        let chosen = self.link.client.rng.choice(&self.owned).copied();
        let Some(partition) = chosen.filter(|_| self.has_lease()) else { return };
        let commit = Commit {
            member: self.id.clone(),
            partition,
            made_at: self.now(),
            outcome: Outcome::Unknown,
        };
        let committed_offset = self.group.history.borrow().commits.len() as i64;
        self.group.history.borrow_mut().commits.push(commit);
        let partitions = vec![OffsetCommitRequestPartition {
            partition_index: partition,
            committed_offset,
            ..Default::default()
        }];
        let topic =
            OffsetCommitRequestTopic { name: TOPIC.into(), partitions, ..Default::default() };
        let request = OffsetCommitRequest {
            group_id: self.group.id.clone(),
            generation_id_or_member_epoch: self.epoch,
            member_id: self.id.clone(),
            group_instance_id: self.instance.clone(),
            topics: vec![topic],
            ..Default::default()
        };
        self.delayed.push(request);
        if self.one_in(8).is_none() {
            let place = self.delayed.len() - 1;
            let place = self.one_in(6).map_or(place, |()| self.link.client.rng.usize(..=place));
            let request = self.delayed.remove(place);
            let outcome = send_commit(&mut self.link, &request).await;
            let offset = request.topics[0].partitions[0].committed_offset;
            self.group.history.borrow_mut().commits[offset as usize].outcome = outcome;
        }
    }

    /// They arrive after the member is gone, when others may own their partitions.
    fn send_delayed_commits(&mut self) {
        let (stage, mut link) = (self.group.stage.clone(), self.group.link());
        let requests = std::mem::take(&mut self.delayed);
        self.group.stage.io.spawn(async move {
            for request in requests {
                stage.rest(2 * TIMEOUT).await;
                send_commit(&mut link, &request).await;
            }
        });
    }
}

async fn send_commit(link: &mut Link, request: &OffsetCommitRequest) -> Outcome {
    let code_of = |response: &OffsetCommitResponse| response.topics[0].partitions[0].error_code;
    let code = link.call(request.clone(), code_of).await.as_ref().map(code_of);
    let OffsetCommitRequest { group_id, member_id, generation_id_or_member_epoch: epoch, .. } =
        request;
    let OffsetCommitRequestPartition { partition_index, committed_offset, .. } =
        request.topics[0].partitions[0];
    tracing::debug!(
        "{group_id}: {member_id} in epoch {epoch} commits {committed_offset} for {partition_index}: {code:?}"
    );
    match code {
        None => Outcome::Unknown,
        Some(ErrorCode::NONE) => Outcome::Acknowledged(link.client.io.now()),
        Some(code) if COMMIT_REFUSALS.contains(&code) => Outcome::Refused,
        Some(code) => panic!("{request:?} failed with {code}"),
    }
}
