//! Members of both protocols come and go in a group, and commit offsets of what they own.

mod classic;
mod consumer;
mod history;
mod member;

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use corelane_protocol::Str;
use futures_util::{
    FutureExt,
    future::{join, join_all},
};

use self::{
    history::{History, Lookup},
    member::{Member, Protocol},
};
use super::{
    link::{KeyKind, Link},
    run_under_drawn_faults, run_with_deposed_coordinators, topic_plan,
};
use crate::simulation::{
    admin::create_topic,
    seeds::for_each_seed,
    stage::{Stage, Workload},
    tally,
    topics::pick,
};

const TOPIC: &str = "shared";
const PARTITIONS: i32 = 5;
/// Both the session timeout and the rebalance timeout.
const TIMEOUT_MS: i32 = 1200;
const TIMEOUT: Duration = Duration::from_millis(TIMEOUT_MS as u64);
const LONGEST_REST: Duration = Duration::from_millis(300);

struct Group {
    stage: Rc<Stage>,
    id: Str,
    /// What a new member chooses from.
    protocols: &'static [Protocol],
    seats: usize,
    history: RefCell<History>,
    has_settled: Cell<bool>,
}

async fn run_groups(stage: Rc<Stage>) {
    use Protocol::{Consumer, Cooperative, Eager};
    let mut client = stage.client();
    create_topic(&mut client, &topic_plan(&stage, TOPIC, PARTITIONS)).await;
    let mixes: [&[Protocol]; 5] = [
        &[Eager, Cooperative],
        &[Consumer],
        &[Eager, Consumer],
        &[Cooperative, Consumer],
        &[Eager, Cooperative, Consumer],
    ];
    let groups = ["first", "second"].map(|id| Group {
        stage: stage.clone(),
        id: id.into(),
        protocols: pick(&mut client.rng, &mixes),
        seats: client.rng.usize(2..=4),
        history: RefCell::default(),
        has_settled: Cell::new(false),
    });
    join_all(groups.iter().map(Group::run)).await;
}

impl Group {
    async fn run(&self) {
        join(join_all((0..self.seats).map(|_| self.fill_seat())), self.watch()).await;
        let mut link = self.link();
        while self.look_up(&mut link).await.is_none() {
            link.client.back_off().await;
        }
        tally::add("offset commits", self.history.borrow().commits.len());
        let verdict = self.history.borrow().judge();
        verdict.unwrap_or_else(|violation| panic!("group {}: {violation:?}", self.id));
    }

    fn link(&self) -> Link {
        Link::new(&self.stage, KeyKind::Group, self.id.clone())
    }

    /// One member after another, of which the last stays.
    async fn fill_seat(&self) {
        let mut instance = None;
        while !self.has_settled.get() {
            instance = Member::new(self, instance).live().await;
            self.stage.rest(TIMEOUT).await;
        }
    }

    /// Ends once the group has been steady for longer than any of its timeouts.
    async fn watch(&self) {
        let mut link = self.link();
        while !self.has_settled.get() {
            self.look_up(&mut link).await;
            self.stage.rest(LONGEST_REST).await;
            let now = self.stage.io.now();
            let span = (now - TIMEOUT - LONGEST_REST, now);
            let is_settled =
                self.history.borrow().is_settled(self.seats, PARTITIONS as usize, span);
            self.has_settled.set(is_settled && self.stage.is_calm());
        }
    }

    async fn look_up(&self, link: &mut Link) -> Option<()> {
        let asked_at = self.stage.io.now();
        let offsets = link.fetch_offsets(TOPIC, PARTITIONS).await?;
        tracing::debug!("group {} has offsets {offsets:?}", self.id);
        let lookup = |(partition, offset)| Lookup { partition, asked_at, offset };
        self.history.borrow_mut().lookups.extend((0..).zip(offsets).map(lookup));
        Some(())
    }
}

const WORKLOAD: Workload = |stage| run_groups(stage).boxed_local();

fn settings(seed: u64) -> [String; 5] {
    [
        format!("group.consumer.session.timeout.ms={TIMEOUT_MS}"),
        "group.min.session.timeout.ms=100\ngroup.consumer.min.session.timeout.ms=100".to_owned(),
        "group.consumer.heartbeat.interval.ms=200".to_owned(),
        "group.consumer.min.heartbeat.interval.ms=100".to_owned(),
        format!("group.initial.rebalance.delay.ms={}", seed % 2 * 100),
    ]
}

pub(in crate::simulation) fn run_deposed(seed: u64) {
    run_with_deposed_coordinators(seed, WORKLOAD, &settings(seed));
}

pub(in crate::simulation) fn run(seed: u64) -> u64 {
    run_under_drawn_faults(seed, WORKLOAD, &settings(seed))
}

#[test]
fn a_coordinator_that_is_cut_off_from_its_peers_loses_no_commit() {
    for_each_seed(0..3, run_deposed);
}

#[test]
fn groups_keep_single_owners_and_their_commits_and_settle() {
    for_each_seed(0..12, |seed| _ = run(seed));
}

#[test]
fn one_seed_gives_one_trace() {
    for_each_seed(0..1, |seed| assert_eq!(run(seed), run(seed)));
}
