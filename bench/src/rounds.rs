//! Warms a cluster up, and then measures it in rounds.

use std::time::{Duration, Instant};

use anyhow::Result;
use hdrhistogram::Histogram;

use crate::figures::{Figures, Latency, Metric, Outcome, median};
use crate::measure::{Plan, Subject, open};
use crate::usage::{Processes, own_cpu};
use crate::warm_up::WarmUp;
use crate::workload::Workload;
use crate::{progress, report};

/// The broker's CPU is counted for this long after the load, and further while it stays busy.
pub const AFTERMATH: Duration = Duration::from_millis(100);
const QUIET_LIMIT: Duration = Duration::from_secs(3);

/// A workload that is connected to its cluster.
pub trait Rounds {
    /// Runs and checks one round, at `rate` or flat out.
    fn round(&mut self, title: &str, rate: Option<u32>) -> Result<Figures>;

    fn records_checked(&self) -> u64;

    /// The distributions of the last round, in nanoseconds.
    fn take_latencies(&mut self) -> Vec<(Latency, Histogram<u64>)> {
        Vec::new()
    }

    /// Called after a round, off the clock: drops what would burden another system's turn.
    fn make_way(&mut self) -> Result<()> {
        Ok(())
    }

    /// Leaves the cluster as it was found, and waits for that.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

pub fn measure(
    subject: &Subject,
    workload: &Workload,
    plan: Plan,
    warm_up: WarmUp,
) -> Result<Outcome> {
    let mut rounds = open(subject, workload, plan)?;
    let mut round = |title: String, rate| {
        let title = format!("{} {} {title}", subject.label, workload.name);
        progress::status(format_args!("{title}: running"));
        let figures = rounds.round(&title, rate)?;
        progress::note(format_args!("{title}: {}", report::one_line(&figures)));
        anyhow::Ok(figures)
    };
    let mut warm_up_rounds = Vec::new();
    // At a low rate, a JVM would take minutes to find and compile its hot paths.
    let starts_flat_out = matches!(warm_up, WarmUp::UntilCostStopsFalling { .. });
    let mut rate = workload.rate.filter(|_| !starts_flat_out);
    let measured = loop {
        let costs = warm_up.run(&subject.processes, || {
            let figures = round(format!("warm-up {}", warm_up_rounds.len() + 1), rate)?;
            let cost = cost(&figures);
            warm_up_rounds.push(figures);
            Ok(cost)
        })?;
        if rate != workload.rate {
            rate = workload.rate;
            continue;
        }
        let nth_round = |nth| round(format!("round {nth}/{}", plan.rounds), rate);
        let measured: Vec<_> = (1..=plan.rounds).map(nth_round).collect::<Result<_>>()?;
        if !warm_up.ended_too_soon(&costs, cost(&median(&measured))) {
            break measured;
        }
        progress::note("The cost fell again, so those rounds count as warm-up");
        warm_up_rounds.extend(measured);
    };
    rounds.close()?;
    Ok(Outcome {
        workload: workload.clone(),
        median: median(&measured),
        rounds: measured,
        warm_up_rounds,
        records_checked: rounds.records_checked(),
    })
}

/// The broker's CPU for each unit of work. Only a warm-up of a fixed length does without it.
fn cost(figures: &Figures) -> f64 {
    let costs =
        [Metric::BrokerCpuSPerGib, Metric::BrokerCpuUsPerCommit, Metric::BrokerCpuMsPerSettling];
    costs.iter().find_map(|metric| figures.get(metric).copied()).unwrap_or_default()
}

/// Counts time and CPU from a moment when the brokers are quiet.
pub struct Meter<'a> {
    processes: &'a Processes,
    broker_before: Option<Duration>,
    load_before: Duration,
    started: Instant,
}

pub struct CpuUsed {
    pub broker: Option<Duration>,
    pub load: Duration,
}

impl<'a> Meter<'a> {
    pub fn start(processes: &'a Processes) -> Result<Self> {
        processes.wait_until_quiet(QUIET_LIMIT)?;
        let (broker_before, load_before) = (processes.cpu()?, own_cpu()?);
        Ok(Self { processes, broker_before, load_before, started: Instant::now() })
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Waits for the work that the brokers put off, and counts that too.
    pub fn finish(self) -> Result<CpuUsed> {
        let load = own_cpu()? - self.load_before;
        if self.broker_before.is_some() {
            std::thread::sleep(AFTERMATH);
        }
        self.processes.wait_until_quiet(QUIET_LIMIT)?;
        let broker = self.processes.cpu()?.zip(self.broker_before);
        Ok(CpuUsed { broker: broker.map(|(now, before)| now - before), load })
    }
}
