//! Decides when a broker is warm.

use std::time::Duration;

/// A JIT compiler is at rest while it takes less than this share of the brokers' CPU.
const COMPILING: f64 = 0.04;
/// A low rate leaves the brokers so idle that any compilation at all is a large share.
const LITTLE_COMPILING: Duration = Duration::from_millis(40);
/// A fall smaller than this is noise.
const FALL: f64 = 0.03;
/// Measured rounds this much cheaper than the whole warm-up show that it ended on a plateau.
/// A machine's own drift stays under it.
const LATE_FALL: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WarmUp {
    Rounds(usize),
    /// Until this many rounds in a row fail to set a new low.
    UntilFlatFor(usize),
}

impl WarmUp {
    /// For a JVM, which after its first workload has most of its code compiled.
    pub fn for_jvm(nodes: usize, is_fresh: bool) -> Self {
        Self::UntilFlatFor(if is_fresh { 3 * nodes } else { 2 })
    }

    pub fn is_adaptive(self) -> bool {
        matches!(self, Self::UntilFlatFor(_))
    }

    /// `costs` has one entry for each warm-up round so far. Each new low is 3% under an earlier
    /// one, so the warm-up always ends.
    pub fn is_done(self, costs: &[f64]) -> bool {
        match self {
            Self::Rounds(rounds) => costs.len() >= rounds,
            Self::UntilFlatFor(rounds) => {
                let (earlier, latest) = costs.split_at(costs.len().saturating_sub(rounds));
                !earlier.is_empty() && lowest(latest) > lowest(earlier) * (1.0 - FALL)
            }
        }
    }

    pub fn ended_too_soon(self, costs: &[f64], measured_cost: f64) -> bool {
        self.is_adaptive() && measured_cost < lowest(costs) * (1.0 - LATE_FALL)
    }
}

/// While a JVM compiles it is not warm, however flat its cost looks.
pub fn is_compiling(compiler_cpu: Duration, broker_cpu: Duration) -> bool {
    compiler_cpu > broker_cpu.mul_f64(COMPILING).max(LITTLE_COMPILING)
}

fn lowest(costs: &[f64]) -> f64 {
    costs.iter().copied().fold(f64::INFINITY, f64::min)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounds_needed(costs: &[f64]) -> Option<usize> {
        (0..=costs.len()).find(|&n| WarmUp::for_jvm(1, true).is_done(&costs[..n]))
    }

    #[test]
    fn a_cost_that_keeps_falling_is_never_warm() {
        assert_eq!(rounds_needed(&[100.0, 80.0, 70.0, 65.0, 62.0, 60.0, 58.0]), None);
    }

    #[test]
    fn a_long_plateau_is_found_out_by_the_measured_rounds() {
        let rule = WarmUp::for_jvm(1, true);
        let plateau = [88.0, 93.0, 87.0, 90.0];
        assert!(rule.is_done(&plateau));
        assert!(rule.ended_too_soon(&plateau, 25.0));
        assert!(!rule.ended_too_soon(&plateau, 85.0));
    }

    #[test]
    fn a_short_plateau_does_not_end_the_warm_up_but_three_flat_rounds_do() {
        assert_eq!(rounds_needed(&[100.0, 101.0, 99.0, 50.0, 51.0, 49.5, 50.0, 50.0]), Some(7));
    }

    #[test]
    fn compiling_counts_once_it_is_both_a_share_and_an_amount() {
        let ms = Duration::from_millis;
        assert!(is_compiling(ms(100), ms(2000)));
        assert!(!is_compiling(ms(70), ms(2000)));
        assert!(!is_compiling(ms(30), ms(100)));
    }
}
