//! Starts a program on given CPUs, so that it dies with the benchmark however that ends.
//!
//! The benchmark runs itself as a go-between, which sets both up and then becomes the program.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, parent_id};
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use clap::Args;
use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde::Serialize;

pub const SUBCOMMAND: &str = "become-broker";

/// A list like `2-5,8`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Cpus(pub Vec<usize>);

impl Cpus {
    pub fn of_this_thread() -> Result<Self> {
        let set = sched_getaffinity(None)?;
        Ok(Self((0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect()))
    }

    pub fn pin_this_thread(&self) -> Result<()> {
        let mut set = CpuSet::new();
        self.0.iter().for_each(|&cpu| set.set(cpu));
        sched_setaffinity(None, &set).with_context(|| format!("cannot run on CPUs {self}"))
    }

    pub fn ensure_allowed(&self, flag: &str) -> Result<()> {
        let allowed = Self::of_this_thread()?;
        let is_allowed = self.0.iter().all(|cpu| allowed.0.contains(cpu));
        ensure!(is_allowed, "{flag} is {self}, but only CPUs {allowed} are available");
        Ok(())
    }
}

impl FromStr for Cpus {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let cpu = |text: &str| text.parse().ok().filter(|&cpu| cpu < CpuSet::MAX_CPU);
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some(cpu(first)?..=cpu(last)?).filter(|range| !range.is_empty())
        };
        let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
        Ok(Self(
            ranges.ok_or("expected a list of CPUs like 2-5,8")?.into_iter().flatten().collect(),
        ))
    }
}

impl std::fmt::Display for Cpus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.iter().map(usize::to_string).collect::<Vec<_>>().join(","))
    }
}

#[derive(Args)]
pub struct Options {
    parent: u32,
    cpus: Cpus,
    program: OsString,
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

/// A command that runs the program and arguments of `command` on `cpus`.
pub fn tethered(command: &Command, cpus: &Cpus) -> Command {
    // Unlike the path of the executable, this survives a rebuild during the run.
    let mut go_between = Command::new("/proc/self/exe");
    go_between.args([SUBCOMMAND, &std::process::id().to_string(), &cpus.to_string()]);
    go_between.arg(command.get_program()).arg("--").args(command.get_args());
    // Ctrl-C is for the benchmark, which still needs the broker while it cleans up.
    go_between.process_group(0);
    go_between
}

pub fn become_broker(options: &Options) -> Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    ensure!(parent_id() == options.parent, "the benchmark has already ended");
    options.cpus.pin_this_thread()?;
    let error = Command::new(&options.program).args(&options.arguments).exec();
    Err(error).with_context(|| format!("cannot run {}", options.program.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cpu_list_takes_ranges_and_refuses_nonsense() {
        assert_eq!("2-4,8".parse(), Ok(Cpus(vec![2, 3, 4, 8])));
        for bad in ["", "4-2", "1,", "a", "0-99999999"] {
            assert!(bad.parse::<Cpus>().is_err(), "{bad}");
        }
    }
}
