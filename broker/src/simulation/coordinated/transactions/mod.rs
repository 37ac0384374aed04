//! Producers of both protocols write records and offsets in transactions, while others read them.

mod folder_move;
mod history;
mod producer;
mod reader;
mod step;

use std::{cell::RefCell, rc::Rc, time::Duration};

use corelane_protocol::Str;
use futures_util::{
    FutureExt,
    future::{join_all, join3},
};

use self::{
    history::History,
    producer::Producer,
    reader::Reader,
    step::{Sender, Step},
};
use super::{run_under_drawn_faults, run_with_deposed_coordinators, topic_plan};
use crate::simulation::{
    admin::create_topic,
    seeds::for_each_seed,
    stage::{Stage, Workload},
    tally,
    topics::pick,
};

const TOPIC: &str = "ledger";
const PARTITIONS: usize = 3;
/// Each has a group of its own.
const PRODUCERS: usize = 3;
const LONGEST_REST: Duration = Duration::from_millis(300);

struct Ledger {
    stage: Rc<Stage>,
    history: RefCell<History>,
    /// Requests of epochs that are over, which must change nothing whenever they arrive.
    stragglers: RefCell<Vec<Step>>,
}

fn group_id(group: usize) -> Str {
    format!("readers-{group}").into()
}

async fn run_transactions(stage: Rc<Stage>) {
    let mut client = stage.client();
    let plan = topic_plan(&stage, TOPIC, PARTITIONS as i32)
        .with("segment.ms", pick(&mut client.rng, &[200, 1500, 1_000_000]))
        .with("index.interval.bytes", pick(&mut client.rng, &[0, 4096]));
    create_topic(&mut client, &plan).await;
    let ledger = Ledger { stage, history: RefCell::default(), stragglers: RefCell::default() };
    let producers = (0..PRODUCERS).map(|group| Producer::new(&ledger, group).run());
    let mut reader = Reader::new(&ledger);
    join3(join_all(producers), ledger.deliver_stragglers(), reader.follow()).await;
    let outcome = reader.outcome().await;
    tally::add("transactions", ledger.history.borrow().transactions.len());
    let verdict = ledger.history.borrow().judge(&outcome);
    verdict.unwrap_or_else(|violation| panic!("{violation:?}"));
}

impl Ledger {
    async fn deliver_stragglers(&self) {
        let mut sender = Sender::new(&self.stage);
        while !self.stage.is_calm() {
            let count = self.stragglers.borrow().len();
            if count > 0 {
                // Mostly a recent one, since that is the hardest to tell from a current request.
                let reach = pick(&mut sender.client.rng, &[2, 8, count]).min(count);
                let place = count - 1 - sender.client.rng.usize(..reach);
                let step = self.stragglers.borrow_mut().remove(place);
                tracing::debug!("a straggler arrives");
                sender.send(&step).await;
            }
            self.stage.rest(LONGEST_REST / 2).await;
        }
    }
}

const WORKLOAD: Workload = |stage| run_transactions(stage).boxed_local();

fn settings() -> [String; 1] {
    ["transaction.abort.timed.out.transaction.cleanup.interval.ms=200".to_owned()]
}

pub(in crate::simulation) fn run_deposed(seed: u64) {
    run_with_deposed_coordinators(seed, WORKLOAD, &settings());
}

pub(in crate::simulation) fn run(seed: u64) -> u64 {
    run_under_drawn_faults(seed, WORKLOAD, &settings())
}

#[test]
fn a_coordinator_that_was_replaced_unawares_gives_no_old_offset() {
    for_each_seed(0..3, run_deposed);
}

#[test]
fn transactions_are_all_or_nothing_and_none_stays_open() {
    for_each_seed(0..10, |seed| _ = run(seed));
}

#[test]
fn one_seed_gives_one_trace() {
    for_each_seed(0..1, |seed| assert_eq!(run(seed), run(seed)));
}
