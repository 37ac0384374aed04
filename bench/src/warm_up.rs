//! Decides when a broker is warm.

use std::time::Duration;

use anyhow::Result;

use crate::{jit::Compilers, usage::Processes};

/// A round counts as warm once the JIT compiler takes less than this share of the brokers' CPU.
const COMPILING: f64 = 0.04;
/// A low rate leaves the brokers so idle that any compilation at all is a large share.
const LITTLE_COMPILING: Duration = Duration::from_millis(40);
/// A fall smaller than this is noise.
const FALL: f64 = 0.03;
/// Measured rounds this much cheaper than the whole warm-up show that it ended on a plateau.
const LATE_FALL: f64 = 0.1;
/// Rounds in a row that must fail to set a new low, for each node that shares the CPUs.
const FLAT_ROUNDS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WarmUp {
    Rounds(usize),
    UntilCostStopsFalling { nodes: usize },
}

impl WarmUp {
    /// Runs rounds, each of which returns its cost, until the brokers are warm.
    pub fn run(
        self,
        brokers: &Processes,
        mut round: impl FnMut() -> Result<f64>,
    ) -> Result<Vec<f64>> {
        let is_watched = matches!(self, Self::UntilCostStopsFalling { .. });
        let compilers = is_watched.then(|| Compilers::hurry(brokers)).transpose()?;
        let used = || -> Result<_> {
            Ok((
                compilers.as_ref().map(Compilers::cpu).unwrap_or_default(),
                brokers.cpu()?.unwrap_or_default(),
            ))
        };
        let (mut costs, mut is_compiling) = (Vec::new(), false);
        while is_compiling || !self.is_done(&costs) {
            let before = used()?;
            costs.push(round()?);
            let after = used()?;
            is_compiling = after.0.saturating_sub(before.0)
                > (after.1 - before.1).mul_f64(COMPILING).max(LITTLE_COMPILING);
        }
        Ok(costs)
    }

    /// `costs` has one entry for each warm-up round so far. Each new low is 3% under an earlier
    /// one, so the warm-up always ends.
    fn is_done(self, costs: &[f64]) -> bool {
        match self {
            Self::Rounds(rounds) => costs.len() >= rounds,
            Self::UntilCostStopsFalling { nodes } => {
                let (earlier, latest) =
                    costs.split_at(costs.len().saturating_sub(FLAT_ROUNDS * nodes));
                !earlier.is_empty() && lowest(latest) > lowest(earlier) * (1.0 - FALL)
            }
        }
    }

    pub fn ended_too_soon(self, costs: &[f64], measured_cost: f64) -> bool {
        matches!(self, Self::UntilCostStopsFalling { .. })
            && measured_cost < lowest(costs) * (1.0 - LATE_FALL)
    }
}

fn lowest(costs: &[f64]) -> f64 {
    costs.iter().copied().fold(f64::INFINITY, f64::min)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounds_needed(costs: &[f64]) -> Option<usize> {
        (0..=costs.len()).find(|&n| WarmUp::UntilCostStopsFalling { nodes: 1 }.is_done(&costs[..n]))
    }

    #[test]
    fn a_cost_that_keeps_falling_is_never_warm() {
        assert_eq!(rounds_needed(&[100.0, 80.0, 70.0, 65.0, 62.0, 60.0, 58.0]), None);
    }

    #[test]
    fn a_long_plateau_is_found_out_by_the_measured_rounds() {
        let rule = WarmUp::UntilCostStopsFalling { nodes: 1 };
        let plateau = [88.0, 93.0, 87.0, 90.0];
        assert!(rule.is_done(&plateau));
        assert!(rule.ended_too_soon(&plateau, 25.0));
        assert!(!rule.ended_too_soon(&plateau, 85.0));
    }

    #[test]
    fn a_short_plateau_does_not_end_the_warm_up_but_three_flat_rounds_do() {
        assert_eq!(rounds_needed(&[100.0, 101.0, 99.0, 50.0, 51.0, 49.5, 50.0, 50.0]), Some(7));
    }
}
