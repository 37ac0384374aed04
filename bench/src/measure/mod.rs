//! Runs one workload on one cluster, in rounds.

mod run;
mod tallied;
mod topic;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

pub use self::run::Run;
pub use self::tallied::percentiles_ms;
pub use self::topic::{Topic, TopicGuard};
use crate::backlog::Backlog;
use crate::ballast::Ballast;
use crate::coordinated::{commits, settle, transactions};
use crate::perf_tools::PerfTools;
use crate::rounds::Rounds;
use crate::usage::Processes;
use crate::workload::{Driver, Kind, Workload};

pub const MIB: f64 = (1 << 20) as f64;
pub const GIB: u64 = 1 << 30;

/// The cluster under test, and what can be seen of it from this machine.
pub struct Subject {
    pub label: String,
    pub bootstrap: Vec<String>,
    pub processes: Processes,
    /// Empty unless the benchmark started the brokers itself.
    pub data_dirs: Vec<PathBuf>,
}

impl Subject {
    /// For rounds that store `bytes`, if the brokers' folders are known.
    pub fn ballast(&self, bytes: u64) -> Result<Option<Ballast>> {
        let dir = self.data_dirs.first().and_then(|dir| dir.parent());
        Ok(dir.map(|dir| Ballast::new(dir, bytes)).transpose()?)
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Plan {
    pub rounds: usize,
    pub round_time: Duration,
    /// A round ends early once it has stored this much, all replicas counted.
    pub round_bytes: u64,
}

/// Connects `workload` to the cluster, ready for its first round.
pub fn open<'a>(
    subject: &'a Subject,
    workload: &'a Workload,
    plan: Plan,
) -> Result<Box<dyn Rounds + 'a>> {
    match workload.kind {
        Kind::Commits => commits::open(subject, workload, plan),
        Kind::Settle => settle::open(subject, workload, plan),
        Kind::Transactions => transactions::open(subject, workload, plan),
        _ if workload.driver == Driver::PerfTools => {
            Ok(Box::new(PerfTools::new(subject, workload, plan)?))
        }
        _ if workload.backlog_mib > 0 => Ok(Box::new(Backlog::new(subject, workload, plan)?)),
        _ => Ok(Box::new(Run::new(subject, workload, plan)?)),
    }
}
