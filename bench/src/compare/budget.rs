//! Shares a run's time among its workloads.

use std::time::{Duration, Instant};

use crate::figures::Metric;
use crate::workload::{Driver, Workload};

/// What it takes to start and warm one JVM, in units of a plain workload.
const COLD_NODE: f64 = 1.5;
const SLOW_TURNS: f64 = 1.5;

pub struct Budget {
    started: Instant,
    limit: Option<Duration>,
    /// Of the workloads that are still to run, the next one last.
    weights: Vec<f64>,
}

impl Budget {
    pub fn new(limit: Option<Duration>, workloads: &[Workload]) -> Self {
        let weights = weights(workloads).into_iter().rev().collect();
        Self { started: Instant::now(), limit, weights }
    }

    /// The time for the next workload, which gains from what the earlier ones left over.
    pub fn next_allowance(&mut self) -> Duration {
        self.allowance_after(self.started.elapsed())
    }

    fn allowance_after(&mut self, spent: Duration) -> Duration {
        let total: f64 = self.weights.iter().sum();
        let share = self.weights.pop().map_or(0.0, |weight| weight / total);
        self.limit.map_or(Duration::MAX, |limit| limit.saturating_sub(spent).mul_f64(share))
    }
}

fn weights(workloads: &[Workload]) -> Vec<f64> {
    let weight = |(nth, workload): (usize, &Workload)| {
        let is_slow = workload.is_paced()
            || workload.driver == Driver::PerfTools
            || workload.limits.contains_key(&Metric::FourCoresOverOne);
        let is_first = nth == 0 || workloads[nth - 1].replicas != workload.replicas;
        let cold_nodes = if is_first { workload.replicas as f64 } else { 0.0 };
        cold_nodes * COLD_NODE + if is_slow { SLOW_TURNS } else { 1.0 }
    };
    workloads.iter().enumerate().map(weight).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowances(limit: Option<u64>, spent: [u64; 3]) -> [u64; 3] {
        let workloads = [1, 1, 3].map(|replicas| Workload { replicas, ..Workload::default() });
        let mut budget = Budget::new(limit.map(Duration::from_secs), &workloads);
        let seconds = |time: Duration| time.as_secs_f64().round() as u64;
        spent.map(|spent| seconds(budget.allowance_after(Duration::from_secs(spent))))
    }

    #[test]
    fn a_cold_cluster_gets_more_and_what_is_left_over_passes_on() {
        assert_eq!(allowances(Some(90), [0, 25, 35]), [25, 10, 55]);
        assert_eq!(allowances(Some(90), [0, 12, 20]), [25, 12, 70]);
    }

    #[test]
    fn an_overrun_leaves_nothing_and_no_limit_leaves_all() {
        assert_eq!(allowances(Some(90), [0, 100, 200]), [25, 0, 0]);
        assert_eq!(allowances(None, [0, 100, 200]), [u64::MAX; 3]);
    }
}
