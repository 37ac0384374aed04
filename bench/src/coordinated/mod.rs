//! Workloads for the coordinators of groups and transactions, on blocking connections.

pub mod commits;
mod committed_reader;
mod ledger;
pub mod member;
pub mod seat;
pub mod settle;
pub mod transactions;

use std::time::Duration;

use anyhow::Result;
use corelane_protocol::ErrorCode;
use hdrhistogram::Histogram;

use crate::figures::{Figures, Metric};
use crate::measure::percentiles_ms;
use crate::rounds::CpuUsed;

const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// A coordinator answers so while it takes over its partition.
fn is_starting(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
            | ErrorCode::COORDINATOR_NOT_AVAILABLE
            | ErrorCode::NOT_COORDINATOR
    )
}

fn commit_figures(latency_ns: &Histogram<u64>, elapsed: Duration, cpu: &CpuUsed) -> Figures {
    let commits = latency_ns.len() as f64;
    let us_each = |cpu: Duration| cpu.as_secs_f64() * 1e6 / commits;
    let [p50, p99, _] = percentiles_ms(latency_ns);
    let mut figures = Figures::from([
        (Metric::CommitsPerS, commits / elapsed.as_secs_f64()),
        (Metric::LoadCpuUsPerCommit, us_each(cpu.load)),
        (Metric::CommitP50Ms, p50),
        (Metric::CommitP99Ms, p99),
    ]);
    figures.extend(cpu.broker.map(|cpu| (Metric::BrokerCpuUsPerCommit, us_each(cpu))));
    figures
}

/// Runs `work` on a thread for each of `clients`, and gives the results in their order.
fn in_parallel<C: Send, T: Send>(
    clients: &mut [C],
    work: impl Fn(usize, &mut C) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    std::thread::scope(|scope| {
        let work = &work;
        let start = |(nth, client)| scope.spawn(move || work(nth, client));
        let threads: Vec<_> = clients.iter_mut().enumerate().map(start).collect();
        threads.into_iter().map(|thread| thread.join().expect("a client panicked")).collect()
    })
}
