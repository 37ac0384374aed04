//! `corelane-bench growth`: what a node costs as its partitions, clients, log and cores multiply.

mod connections;
mod cores;
mod crowd;
mod finding;
mod hundred_thousand;
mod node;
mod overload;
mod partitions;
mod restart;
mod topic;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::finding::Finding;
use self::node::Lab;
use super::Host;
use crate::progress;
use crate::report::{self, Table};
use crate::workload::positive;

/// Every node runs under this limit, or under the machine's if that is lower.
const OPEN_FILES: u64 = 20_000;

#[derive(Clone, Copy, ValueEnum)]
enum Trial {
    /// CPU and memory from 1,000 to 10,000 partitions
    Partitions,
    /// CPU and memory from 100 to 5,000 connections
    Connections,
    /// 100,000 partitions under a limit of 20,000 open files
    #[value(name = "100k")]
    HundredThousand,
    /// The restart after kill -9, by the size of the log and of its unsynced tail
    Restart,
    /// Ten times the load that the node can take
    Overload,
    /// The cost of reaching another core, and of what cores share
    Cores,
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no trial is hidden").get_name())
    }
}

impl Trial {
    fn run(self, lab: &Lab<'_>) -> Result<Vec<Finding>> {
        match self {
            Self::Partitions => partitions::run(lab),
            Self::Connections => connections::run(lab),
            Self::HundredThousand => hundred_thousand::run(lab),
            Self::Restart => restart::run(lab),
            Self::Overload => overload::run(lab),
            Self::Cores => cores::run(lab),
        }
    }
}

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// What to measure [default: everything]
    #[arg(value_name = "TRIAL", value_delimiter = ',')]
    trials: Vec<Trial>,
    /// Divide every size, rate and duration by this, for a quick try. No limit is judged then
    #[arg(long, value_name = "N", default_value = "1", value_parser = positive)]
    shrink: usize,
    /// Also write the results to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    host: Host,
}

pub fn run(options: &Options) -> Result<()> {
    let Options { trials, shrink, json, host } = options;
    let open_files = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX).min(OPEN_FILES);
    setrlimit(Resource::Nofile, Rlimit { current: Some(open_files), maximum: Some(open_files) })?;
    let lab = Lab { program: host.corelane()?, parent_dir: host.enter()?, host, shrink: *shrink };
    let mut table = Table::new(&["trial", "figure", "value", "limit"]);
    let mut all = BTreeMap::new();
    for trial in if trials.is_empty() { Trial::value_variants() } else { trials } {
        progress::note(format_args!("Measuring {trial}"));
        let started = Instant::now();
        let mut findings = trial.run(&lab).with_context(|| format!("the trial {trial} failed"))?;
        progress::note(format_args!("That took {} s", started.elapsed().as_secs()));
        if *shrink > 1 {
            findings.iter_mut().for_each(|finding| finding.limit = None);
        }
        table.section(&trial.to_string(), findings.iter().map(Finding::row));
        all.insert(trial.to_string(), findings);
    }
    let (machine, Host { broker_cpus, load_cpus, .. }) = (super::machine(), host);
    println!("{machine}; {open_files} open files");
    println!("Node on CPUs {broker_cpus}, load on CPUs {load_cpus}\n\n{table}");
    println!("{}", finding::summary(all.values().flatten()));
    let results = serde_json::json!({ "machine": machine, "shrink": shrink, "trials": all });
    json.as_ref().map_or(Ok(()), |path| report::write_json(path, &results))
}
