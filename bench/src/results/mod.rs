//! What a run found, as its JSON file holds it.

mod conditions;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

pub use self::conditions::{Conditions, Machine, Placement, System};
use crate::figures::{Figures, Latency};
use crate::workload::Workload;

/// Rises when a field changes its meaning or goes away.
const FORMAT_VERSION: u64 = 1;
const PLOTTED_PERCENTILES: [f64; 13] =
    [50.0, 75.0, 90.0, 95.0, 97.5, 99.0, 99.5, 99.75, 99.9, 99.95, 99.975, 99.99, 99.999];

/// The part that a system plays in a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The one that ratios and targets speak of.
    Subject,
    Baseline,
    /// The bare loop.
    Floor,
    /// The subject again, with four cores on the same CPUs.
    FourCores,
}

impl Role {
    /// Whether it only puts the subject's figures in scale, rather than being a rival.
    pub fn is_yardstick(self) -> bool {
        matches!(self, Self::Floor | Self::FourCores)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Results {
    format_version: u64,
    pub conditions: Conditions,
    pub clusters: Vec<Started>,
    pub workloads: Vec<Contest>,
}

/// A cluster that the benchmark started itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Started {
    pub role: Role,
    pub nodes: usize,
    /// Options of the JVM and lines of `server.properties`, but for paths and addresses.
    pub settings: Vec<String>,
    pub at_rest: Figures,
}

/// What all systems did under one workload.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Contest {
    pub workload: Workload,
    /// Requests a second that each system was offered; flat out if `None`.
    pub rate: Option<u32>,
    pub outcomes: BTreeMap<Role, Outcome>,
    pub failures: BTreeMap<Role, String>,
    /// What a reader should know before trusting the figures.
    pub caveats: Vec<String>,
    pub seconds: f64,
}

/// What one system did under one workload.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub median: Figures,
    /// The nth round of each system belongs to the same turn.
    pub rounds: Vec<Figures>,
    pub warm_up_rounds: Vec<Figures>,
    /// Over all measured rounds together.
    pub percentiles: BTreeMap<Latency, Vec<Percentile>>,
    /// Read back and found to be there once and in order, warm-up included.
    pub records_checked: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Percentile {
    pub percent: f64,
    pub ms: f64,
}

impl Percentile {
    /// Goes as far as there is a sample beyond the percentile.
    pub fn curve(latency_ns: &Histogram<u64>) -> Vec<Self> {
        let samples = latency_ns.len() as f64;
        let is_backed = |percent: &f64| samples * (100.0 - percent) / 100.0 >= 0.999;
        let point =
            |percent| Self { percent, ms: latency_ns.value_at_percentile(percent) as f64 / 1e6 };
        PLOTTED_PERCENTILES.into_iter().take_while(is_backed).map(point).collect()
    }
}

impl Results {
    pub fn new(conditions: Conditions) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            conditions,
            clusters: Vec::new(),
            workloads: Vec::new(),
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).map_err(Into::into);
        let results = text.and_then(|text| Self::parse(&text));
        results.with_context(|| format!("cannot use {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let json: serde_json::Value = serde_json::from_str(text).context("it is not JSON")?;
        let version = json["format_version"].as_u64();
        let version = version.context("it is not from the --json of `compare` or `run`")?;
        ensure!(
            version == FORMAT_VERSION,
            "it has format {version}, and this program reads {FORMAT_VERSION}; \
             use the corelane-bench that wrote it"
        );
        Ok(serde_json::from_str(text)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::histogram;

    #[test]
    fn a_curve_ends_where_the_samples_do() {
        let mut times = histogram();
        (1..=1000).for_each(|us| times.record(us * 1000).unwrap());
        let curve = Percentile::curve(&times);
        let [first, last] = [curve[0], curve[curve.len() - 1]];
        assert_eq!((first.percent, last.percent), (50.0, 99.9));
        assert!((first.ms - 0.5).abs() < 0.002 && (last.ms - 0.999).abs() < 0.002, "{curve:?}");
        assert_eq!(Percentile::curve(&histogram()), []);
    }

    #[test]
    fn a_file_of_another_kind_or_format_is_refused() {
        for (text, expected) in [
            ("tiny", "it is not JSON"),
            (r#"{"studies": []}"#, "it is not from the --json of"),
            (r#"{"format_version": 2}"#, "it has format 2, and this program reads 1"),
            (r#"{"format_version": 1}"#, "missing field `conditions`"),
        ] {
            let error = Results::parse(text).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
