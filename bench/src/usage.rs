//! CPU time and memory of processes on this machine.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::time::{ClockId, clock_getcpuclockid};
use nix::unistd::Pid;

use crate::interrupt;

/// Brokers are quiet once they use less than a tenth of a CPU for this long.
const QUIET_SPAN: Duration = Duration::from_millis(100);

pub fn own_cpu() -> Result<Duration> {
    Ok(ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?.into())
}

/// The processes of one cluster; none if they are not known.
#[derive(Clone, Debug, Default)]
pub struct Processes(pub Vec<u32>);

impl Processes {
    /// To the nanosecond, with threads that have exited and io_uring's workers.
    pub fn cpu(&self) -> Result<Option<Duration>> {
        self.sum(|pid| Ok(clock_getcpuclockid(Pid::from_raw(pid.try_into()?))?.now()?.into()))
    }

    pub fn resident_mib(&self) -> Result<Option<f64>> {
        self.sum(|pid| {
            let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
            let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
            let kib: f64 = line.context("it has exited")?.trim_end_matches("kB").trim().parse()?;
            Ok(kib / 1024.0)
        })
    }

    /// What the processes have had the kernel read from block devices, read-ahead included.
    pub fn disk_read_bytes(&self) -> Result<u64> {
        let read = self.sum(|pid| {
            let counts = std::fs::read_to_string(format!("/proc/{pid}/io"))?;
            let line = counts.lines().find_map(|line| line.strip_prefix("read_bytes: "));
            Ok(line.context("the kernel does not count its reads")?.parse::<u64>()?)
        });
        Ok(read?.unwrap_or_default())
    }

    /// Waits until the processes have finished what they put off, or `limit` has passed.
    pub fn wait_until_quiet(&self, limit: Duration) -> Result<()> {
        let started = Instant::now();
        while let Some(before) = self.cpu()? {
            interrupt::check()?;
            std::thread::sleep(QUIET_SPAN);
            if self.cpu()? < Some(before + QUIET_SPAN / 10) || started.elapsed() >= limit {
                break;
            }
        }
        Ok(())
    }

    fn sum<T: std::iter::Sum>(&self, read: impl Fn(u32) -> Result<T>) -> Result<Option<T>> {
        let read = |&pid| read(pid).with_context(|| format!("cannot measure process {pid}"));
        (!self.0.is_empty()).then(|| self.0.iter().map(read).sum()).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cpu_of_a_thread_still_counts_after_it_has_exited() {
        let this = Processes(vec![std::process::id()]);
        let burn = Duration::from_millis(30);
        let before = this.cpu().unwrap().unwrap();
        let used = || Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
        std::thread::spawn(move || while used() < burn {}).join().unwrap();
        assert!(this.cpu().unwrap().unwrap() >= before + burn);
    }
}
