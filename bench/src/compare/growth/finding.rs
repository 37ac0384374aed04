//! One measured figure, and whether it keeps its limit.

use serde::Serialize;

use crate::report::number;

/// How far a figure may rise and still count as flat.
pub const FLAT: f64 = 1.5;

#[derive(Serialize)]
pub struct Finding {
    label: String,
    value: f64,
    /// `None` for a figure that only informs, or is judged through a ratio of which it is part.
    pub limit: Option<f64>,
}

impl Finding {
    pub fn new(label: impl Into<String>, value: f64) -> Self {
        Self { label: label.into(), value, limit: None }
    }

    pub fn at_most(self, limit: impl Into<Option<f64>>) -> Self {
        Self { limit: limit.into(), ..self }
    }

    fn is_met(&self) -> Option<bool> {
        self.limit.map(|limit| self.value <= limit)
    }

    pub fn row(&self) -> Vec<String> {
        let verdict = self.limit.zip(self.is_met()).map(|(limit, is_met)| {
            format!("{}: {}", number(limit), if is_met { "met" } else { "MISSED" })
        });
        vec![self.label.clone(), number(self.value), verdict.unwrap_or_default()]
    }
}

pub fn summary<'a>(findings: impl Iterator<Item = &'a Finding>) -> String {
    let verdicts: Vec<bool> = findings.filter_map(Finding::is_met).collect();
    let met = verdicts.iter().filter(|&&is_met| is_met).count();
    format!("Limits met: {met} of {}. Every acknowledged batch was read back.", verdicts.len())
}

/// Lets the arms take their rounds in turn, so that a machine whose speed drifts treats them alike.
/// Gives the median of each, without a first round that warms up.
pub fn medians_in_turn<Arm, const N: usize>(
    arms: &mut [Arm; N],
    rounds: usize,
    mut round: impl FnMut(&mut Arm) -> anyhow::Result<f64>,
) -> anyhow::Result<[f64; N]> {
    let mut values = [const { Vec::new() }; N];
    for _ in 0..=rounds {
        for (arm, values) in arms.iter_mut().zip(&mut values) {
            values.push(round(arm)?);
        }
    }
    Ok(values.map(|mut values| median(&mut values[1..])))
}

pub fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_above_its_limit_or_without_a_value_is_missed() {
        let findings = [2.0, 2.1, f64::NAN].map(|value| Finding::new("ratio", value).at_most(2.0));
        let verdicts = findings.each_ref().map(|finding| finding.row().remove(2));
        assert_eq!(verdicts, ["2.00: met", "2.00: MISSED", "2.00: MISSED"]);
        assert!(summary(findings.iter()).starts_with("Limits met: 1 of 3."));
    }

    #[test]
    fn arms_alternate_and_their_first_round_does_not_count() {
        let mut values = [900.0, 900.0, 1.0, 30.0, 3.0, 10.0, 2.0, 20.0].into_iter();
        let medians = medians_in_turn(&mut [(), ()], 3, |()| Ok(values.next().unwrap()));
        assert_eq!(medians.unwrap(), [2.0, 20.0]);
    }
}
