//! Tells a series that has levelled off from one that still rises.

use anyhow::{Result, ensure};

const FEWEST_SAMPLES: usize = 30;
const TOLERATED_PERCENT: u64 = 3;

/// For each third of a run, the value that nine in ten samples stay within. That is near the tips
/// of a sawtooth, and ignores a lone spike. The first third is for warming up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Levels(pub [u64; 3]);

impl Levels {
    pub fn of(series: &[u64]) -> Result<Self> {
        let count = series.len();
        ensure!(count >= FEWEST_SAMPLES, "{count} samples are too few to tell; run for longer");
        Ok(Self([0, 1, 2].map(|nth| {
            let mut third = series[nth * count / 3..(nth + 1) * count / 3].to_vec();
            third.sort_unstable();
            third[(third.len() - 1) * 9 / 10]
        })))
    }

    /// `noise` is the rise that means nothing, however low the level.
    pub fn is_rising(self, noise: u64) -> bool {
        let [_, second, last] = self.0;
        last > second + noise.max(second * TOLERATED_PERCENT / 100)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rises(noise: u64, value_at: impl Fn(u64) -> u64) -> bool {
        Levels::of(&(0..900).map(value_at).collect::<Vec<_>>()).unwrap().is_rising(noise)
    }

    #[test]
    fn a_warm_up_a_sawtooth_and_a_spike_are_level() {
        assert!(!rises(0, |at| 100 * at.min(300)));
        assert!(!rises(0, |at| 1000 + 100 * (at % 47)));
        assert!(!rises(0, |at| if at == 880 { 9000 } else { 1000 }));
    }

    #[test]
    fn a_leak_rises_also_on_a_high_base_under_a_sawtooth_or_late() {
        assert!(rises(0, |at| 50_000 + 10 * at));
        assert!(rises(0, |at| 1000 + 100 * (at % 47) + at));
        assert!(rises(0, |at| 1000 + 2 * at.saturating_sub(800)));
    }

    #[test]
    fn a_rise_within_the_noise_is_level() {
        assert!(!rises(3, |at| 20 + at / 100));
        assert!(rises(2, |at| 20 + at / 100));
    }

    #[test]
    fn a_short_series_gets_no_verdict() {
        assert!(Levels::of(&[1; FEWEST_SAMPLES - 1]).is_err());
    }
}
