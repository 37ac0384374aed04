//! Runs three nodes under churn, and checks that their use of resources levels off.

mod churn;
mod gauges;
mod level;

use std::fs::{self, File};
use std::io::Write;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use corelane_bench::interrupt;

use self::churn::Churn;
use self::gauges::{GAUGES, Sample};
use self::level::Levels;
use crate::clock::Clock;
use crate::nodes::{self, BROKER_PORT, CONTROLLER_PORT, NODE_COUNT, Node, Place};
use crate::run::Run;
use crate::sandbox::Sandbox;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(2);
/// Making up for more after a slow spell would raise the levels by itself.
const LONGEST_BACKLOG: Duration = Duration::from_secs(3);
const START_LIMIT: Duration = Duration::from_secs(60);
/// A run in which fewer of the planned rounds went through proves nothing.
const LEAST_SHARE_OF_ROUNDS: f64 = 0.8;

/// All that is left behind expires within two minutes, so that there is a steady state.
const SETTINGS: &str = "\
log.retention.ms=30000
log.retention.check.interval.ms=5000
producer.id.expiration.ms=30000
transactional.id.expiration.ms=30000
transaction.remove.expired.transaction.cleanup.interval.ms=5000
offsets.retention.minutes=1
offsets.retention.check.interval.ms=5000
group.initial.rebalance.delay.ms=0
";

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    run: Run,
    /// Rounds of churn in a second
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rate: u32,
}

pub fn run(options: &Options) -> Result<()> {
    let (binary, dir) = (options.run.broker()?, options.run.fresh_dir()?);
    let places = loopback_places(&Sandbox::enter()?);
    interrupt::install()?;
    let mut nodes = nodes::prepare(&binary, &dir, places, &options.run.settings_after(SETTINGS))?;
    nodes.iter_mut().try_for_each(Node::start)?;
    let clock = Clock::start();
    clock.retry(START_LIMIT, || nodes::ensure_in_sync(&nodes))?;
    let mut churn = Churn::begin(nodes::addresses(&nodes))?;

    let mut table = File::create(dir.join("samples.csv"))?;
    writeln!(table, "Seconds,{}", GAUGES.map(|gauge| gauge.name).join(","))?;
    let (start, length) = (clock.now(), options.run.length());
    let (mut samples, mut whole_rounds) = (Vec::new(), 0_u32);
    let mut due = start;
    for round in 0.. {
        clock.sleep_until(due)?;
        due = due.max(clock.now().saturating_sub(LONGEST_BACKLOG));
        due += Duration::from_secs(1) / options.rate;
        let elapsed = clock.now() - start;
        if elapsed >= length {
            break;
        }
        nodes.iter_mut().try_for_each(Node::ensure_not_ended)?;
        match churn.round(round) {
            Ok(()) => whole_rounds += 1,
            Err(error) => eprintln!("{:5} s  round {round}: {error:#}", elapsed.as_secs()),
        }
        if elapsed >= SAMPLE_INTERVAL * samples.len() as u32 {
            let sample = clock.retry(clock.now() + START_LIMIT, || gauges::sample(&nodes))?;
            let values = sample.map(|value| value.to_string()).join(",");
            writeln!(table, "{},{values}", elapsed.as_secs())?;
            samples.push(sample);
        }
    }
    for node in &mut nodes {
        node.kill()?;
        fs::remove_dir_all(node.disk())?;
    }

    let planned = length.as_secs_f64() * f64::from(options.rate);
    println!("{whole_rounds} of {planned} rounds went through: {}\n", churn.tally);
    let rising = report(&samples)?;
    ensure!(
        f64::from(whole_rounds) >= LEAST_SHARE_OF_ROUNDS * planned,
        "too few rounds went through to tell; see the errors above, or lower --rate"
    );
    ensure!(rising.is_empty(), "these have not levelled off: {}", rising.join(", "));
    Ok(())
}

/// Prints the levels, and returns the names of those that still rise.
fn report(samples: &[Sample]) -> Result<Vec<&'static str>> {
    println!("| All nodes together | First third | Second | Last | |\n|---|---|---|---|---|");
    let mut rising = Vec::new();
    for (place, gauge) in GAUGES.iter().enumerate() {
        let series: Vec<_> = samples.iter().map(|sample| sample[place]).collect();
        let levels @ Levels([first, second, last]) = Levels::of(&series)?;
        let is_rising = levels.is_rising(gauge.noise);
        let verdict = if is_rising { "rising" } else { "level" };
        println!("| {} | {first} | {second} | {last} | {verdict} |", gauge.name);
        rising.extend(is_rising.then_some(gauge.name));
    }
    Ok(rising)
}

/// In the sandbox every port is free.
fn loopback_places(_: &Sandbox) -> Vec<Place> {
    let place = |id| Place {
        address: format!("127.0.0.{id}:{BROKER_PORT}"),
        controller_address: format!("127.0.0.{id}:{CONTROLLER_PORT}"),
        namespace: None,
    };
    (1..=NODE_COUNT).map(place).collect()
}
