//! Runs three nodes under load and seeded faults, and checks what the clients saw.

mod clients;
mod network;
mod plan;
mod recovery;
mod rig;
mod segments;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use corelane_bench::cluster::Cluster;
use corelane_bench::interrupt;
use corelane_bench::kafka::KafkaJars;

use self::clients::Clients;
use self::plan::{Episode, Kind};
use self::rig::Rig;
use crate::clock::Clock;
use crate::history;
use crate::nodes::{self, NODE_COUNT, Node};
use crate::run::Run;
use crate::sandbox::Sandbox;

const TOPIC: &str = "ledger";
const PARTITIONS: usize = 6;
const START_LIMIT: Duration = Duration::from_secs(60);
/// Of acknowledged records, commits, aborts and live reads alike.
const LEAST_PROGRESS_PER_MINUTE: u64 = 10;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    run: Run,
    /// Chooses the faults and their timing [default: a random one]
    #[arg(long)]
    seed: Option<u32>,
}

pub fn run(options: &Options) -> Result<()> {
    options.run.broker()?;
    let dir = options.run.fresh_dir()?;
    // Nothing can be downloaded from inside.
    KafkaJars::fetch()?;
    let sandbox = Sandbox::enter()?;
    interrupt::install()?;
    let seed = options.seed.unwrap_or_else(|| RandomState::new().hash_one(()) as u32);
    println!("seed {seed}");

    let rig = Rig::start(&sandbox, &options.run, &dir)?;
    let (clock, bootstrap) = (Clock::start(), nodes::addresses(&rig.nodes));
    clock.retry(START_LIMIT, || nodes::ensure_in_sync(&rig.nodes))?;
    Cluster::new(&bootstrap).create_topic(TOPIC, PARTITIONS, NODE_COUNT, &BTreeMap::new())?;
    let clients = Clients::start(&dir, &bootstrap, seed)?;

    let mut campaign = Campaign { clock, rig, clients, tally: Tally::default() };
    let outcome = campaign.run(&options.run, seed);
    if outcome.is_err() && interrupt::check().is_ok() {
        campaign.rig.keep_data(&sandbox)?;
    }
    outcome.with_context(|| format!("seed {seed} failed; its files are in {}", dir.display()))
}

#[derive(Default)]
struct Tally {
    faults: BTreeMap<Kind, usize>,
    repairs: usize,
    /// One for each episode.
    recoveries: Vec<Duration>,
}

impl Tally {
    fn print(&mut self) {
        let count = |kind| format!("{} {kind:?}", self.faults.get(&kind).unwrap_or(&0));
        let (total, each) = (self.faults.values().sum::<usize>(), Kind::ALL.map(count).join(", "));
        println!("\n{total} faults in {} episodes: {each}", self.recoveries.len());
        println!("damaged replicas that had to be taken away: {}", self.repairs);
        self.recoveries.sort();
        if let Some(longest) = self.recoveries.last() {
            let median = self.recoveries[self.recoveries.len() / 2];
            println!("whole again after {median:.1?} (median), {longest:.1?} at most");
        }
    }
}

struct Campaign<'a> {
    clock: Clock,
    rig: Rig<'a>,
    clients: Clients,
    tally: Tally,
}

impl Campaign<'_> {
    fn run(&mut self, run: &Run, seed: u32) -> Result<()> {
        self.await_whole()?;
        let end = self.clock.now() + run.length();
        for episode in plan::episodes(seed.into()) {
            if self.clock.now() >= end {
                break;
            }
            self.play(&episode)?;
        }
        self.tally.print();
        self.clients.finish(&self.clock, recovery::LIMIT + run.length() / 10)?;
        let at_least = LEAST_PROGRESS_PER_MINUTE * run.minutes;
        history::judge(&self.clients.histories, at_least as usize)?;
        self.clock
            .retry(self.clock.now() + recovery::LIMIT, || nodes::ensure_in_sync(&self.rig.nodes))?;
        self.rig.stop(&self.clock)?;
        compare_replicas(&self.rig.nodes)
    }

    fn play(&mut self, episode: &Episode) -> Result<()> {
        for fault in episode {
            if let Some(done) = self.rig.inflict(&fault.action)? {
                self.say(&format!("{:?}: {done}", fault.kind));
                *self.tally.faults.entry(fault.kind).or_default() += 1;
            }
            self.clock.sleep(fault.wait)?;
        }
        if let Some(finding) = self.rig.heal()? {
            self.say(&format!("repaired what was {finding}"));
            self.tally.repairs += 1;
        }
        let took = self.await_whole()?;
        self.say(&format!("whole again, {took:.1?} after healing"));
        self.tally.recoveries.push(took);
        Ok(())
    }

    fn await_whole(&mut self) -> Result<Duration> {
        let took = recovery::await_whole(&self.clock, &self.rig.nodes);
        // A process that has ended is the better explanation.
        self.rig.ensure_none_ended()?;
        self.clients.ensure_running()?;
        took.context("the cluster has not recovered")
    }

    fn say(&self, what: &str) {
        println!("{:7.1} s  {what}", self.clock.now().as_secs_f64());
    }
}

fn compare_replicas(nodes: &[Node]) -> Result<()> {
    for node in nodes {
        if let Some(finding) = node.find_damage(&node.data_dir())? {
            bail!("node {} is left with this: {finding}", node.id);
        }
    }
    let mut bytes = 0;
    for index in 0..PARTITIONS {
        let replica = |node: &Node| node.data_dir().join(format!("{TOPIC}-{index}"));
        bytes += segments::ensure_equal(&nodes.iter().map(replica).collect::<Vec<_>>())?;
    }
    println!("the replicas agree on all {bytes} bytes");
    Ok(())
}
