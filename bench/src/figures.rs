//! The quantities that are measured.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    MibPerS,
    RecordsPerS,
    RequestsPerS,
    CommitsPerS,
    BrokerCpuSPerGib,
    CpuOverBareLoop,
    FourCoresOverOne,
    BrokerCpuUsPerRequest,
    BrokerCpuUsPerCommit,
    BrokerCpuMsPerSettling,
    LoadCpuUsPerRequest,
    LoadCpuUsPerCommit,
    CommitP50Ms,
    CommitP99Ms,
    ClassicSettlingMs,
    ConsumerSettlingMs,
    ReplyP50Ms,
    ReplyP99Ms,
    ReplyP999Ms,
    EndToEndP50Ms,
    EndToEndP99Ms,
    EndToEndP999Ms,
    UndisturbedReplyP99Ms,
    BacklogP99Factor,
    DrainMibPerS,
    DiskReadMib,
    CompressionRatio,
    SendDelayP99Ms,
    SendDelayP999Ms,
    CompilerPercent,
    IdleSystemsPercent,
    ResumeMs,
    StartUpMs,
    IdleMib,
    LoadedMib,
    CleanedMib,
    FirstCoreBusyPercent,
    SecondCoreBusyPercent,
}

impl Metric {
    /// The brokers' CPU for each unit of work. A workload has one of these.
    pub const COSTS: [Self; 3] =
        [Self::BrokerCpuSPerGib, Self::BrokerCpuUsPerCommit, Self::BrokerCpuMsPerSettling];

    /// Whether it is among the few figures that sum up a workload without targets.
    pub fn is_headline(self) -> bool {
        use Metric::*;
        Self::COSTS.contains(&self)
            || matches!(self, MibPerS | CommitsPerS | ReplyP99Ms | EndToEndP99Ms | CommitP99Ms)
            || matches!(self, ClassicSettlingMs | ConsumerSettlingMs | BacklogP99Factor | ResumeMs)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::MibPerS => "MiB/s",
            Self::RecordsPerS => "records/s",
            Self::RequestsPerS => "requests/s",
            Self::CommitsPerS => "commits/s",
            Self::BrokerCpuSPerGib => "broker CPU, s/GiB",
            Self::CpuOverBareLoop => "CPU over the bare loop's",
            Self::FourCoresOverOne => "CPU, four cores over one",
            Self::BrokerCpuUsPerRequest => "broker CPU, µs/request",
            Self::BrokerCpuUsPerCommit => "broker CPU, µs/commit",
            Self::BrokerCpuMsPerSettling => "broker CPU, ms/group",
            Self::LoadCpuUsPerRequest => "generator CPU, µs/request",
            Self::LoadCpuUsPerCommit => "generator CPU, µs/commit",
            Self::CommitP50Ms => "commit p50, ms",
            Self::CommitP99Ms => "commit p99, ms",
            Self::ClassicSettlingMs => "classic group settles, ms",
            Self::ConsumerSettlingMs => "KIP-848 group settles, ms",
            Self::ReplyP50Ms => "reply p50, ms",
            Self::ReplyP99Ms => "reply p99, ms",
            Self::ReplyP999Ms => "reply p99.9, ms",
            Self::EndToEndP50Ms => "end to end p50, ms",
            Self::EndToEndP99Ms => "end to end p99, ms",
            Self::EndToEndP999Ms => "end to end p99.9, ms",
            Self::BacklogP99Factor => "reply p99, with drain over without",
            Self::UndisturbedReplyP99Ms => "reply p99 without drain, ms",
            Self::DrainMibPerS => "drain, MiB/s",
            Self::DiskReadMib => "read from disk, MiB",
            Self::CompressionRatio => "compression ratio",
            Self::SendDelayP99Ms => "send delay p99, ms",
            Self::SendDelayP999Ms => "send delay p99.9, ms",
            Self::CompilerPercent => "JIT compiler, % of broker CPU",
            Self::IdleSystemsPercent => "waiting systems, % of a CPU",
            Self::ResumeMs => "writes resume after, ms",
            Self::StartUpMs => "start-up, ms",
            Self::IdleMib => "resident when idle, MiB",
            Self::LoadedMib => "resident under load, MiB",
            Self::CleanedMib => "cleaned away, MiB",
            Self::FirstCoreBusyPercent => "core 0 busy, %",
            Self::SecondCoreBusyPercent => "core 1 busy, %",
        }
    }

    /// How many times better `ours` is than `theirs`; `None` if it describes the measurement
    /// rather than a system, or if either is zero.
    pub fn advantage(self, ours: f64, theirs: f64) -> Option<f64> {
        use Metric::*;
        let ratio = match self {
            LoadCpuUsPerRequest | LoadCpuUsPerCommit | SendDelayP99Ms => return None,
            SendDelayP999Ms | CompressionRatio | DiskReadMib => return None,
            CompilerPercent | IdleSystemsPercent => return None,
            MibPerS | RecordsPerS | RequestsPerS | CommitsPerS | DrainMibPerS => ours / theirs,
            _ => theirs / ours,
        };
        ratio.is_normal().then_some(ratio)
    }
}

/// A time whose whole distribution is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Latency {
    Reply,
    EndToEnd,
    Commit,
}

impl Latency {
    pub fn label(self) -> &'static str {
        match self {
            Self::Reply => "Reply",
            Self::EndToEnd => "End to end",
            Self::Commit => "Commit",
        }
    }
}

pub type Figures = BTreeMap<Metric, f64>;

/// One figure over several rounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub median: f64,
    pub lowest: f64,
    pub highest: f64,
}

impl Spread {
    pub fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<f64> = values.collect();
        values.sort_by(f64::total_cmp);
        let (lowest, highest) = (*values.first()?, *values.last()?);
        let median = values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]);
        Some(Self { median, lowest, highest })
    }
}

pub fn median(rounds: &[Figures]) -> Figures {
    let metrics: BTreeSet<Metric> = rounds.iter().flat_map(Figures::keys).copied().collect();
    let median_of = |metric| {
        let values = rounds.iter().filter_map(|round| round.get(&metric)).copied();
        Some((metric, Spread::of(values)?.median))
    };
    metrics.into_iter().filter_map(median_of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_ignores_an_outlier_and_splits_an_even_count() {
        let rounds = [2.0, 900.0, 1.0, 4.0].map(|value| Figures::from([(Metric::MibPerS, value)]));
        assert_eq!(median(&rounds[..3])[&Metric::MibPerS], 2.0);
        assert_eq!(median(&rounds)[&Metric::MibPerS], 3.0);
    }
}
