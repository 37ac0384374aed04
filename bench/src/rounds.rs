//! What a round is, and how its time and CPU are counted.

use std::time::{Duration, Instant};

use anyhow::Result;
use hdrhistogram::Histogram;

use crate::figures::{Figures, Latency};
use crate::usage::{Processes, own_cpu};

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
        self.finish_after(|| Ok(()))
    }

    /// The brokers' CPU also counts during `wait`, but the generator's does not.
    pub fn finish_after(self, wait: impl FnOnce() -> Result<()>) -> Result<CpuUsed> {
        let load = own_cpu()? - self.load_before;
        wait()?;
        if self.broker_before.is_some() {
            std::thread::sleep(AFTERMATH);
        }
        self.processes.wait_until_quiet(QUIET_LIMIT)?;
        let broker = self.processes.cpu()?.zip(self.broker_before);
        Ok(CpuUsed { broker: broker.map(|(now, before)| now - before), load })
    }
}
