//! The quantities that are measured.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::workload::Workload;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    MibPerS,
    RecordsPerS,
    RequestsPerS,
    CommitsPerS,
    BrokerCpuSPerGib,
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
    ResumeMs,
    StartUpMs,
    IdleMib,
    LoadedMib,
    CleanedMib,
    FirstCoreBusyPercent,
    SecondCoreBusyPercent,
}

impl Metric {
    pub fn label(self) -> &'static str {
        match self {
            Self::MibPerS => "MiB/s",
            Self::RecordsPerS => "records/s",
            Self::RequestsPerS => "requests/s",
            Self::CommitsPerS => "commits/s",
            Self::BrokerCpuSPerGib => "broker CPU, s/GiB",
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
            Self::ResumeMs => "writes resume after, ms",
            Self::StartUpMs => "start-up, ms",
            Self::IdleMib => "resident when idle, MiB",
            Self::LoadedMib => "resident under load, MiB",
            Self::CleanedMib => "cleaned away, MiB",
            Self::FirstCoreBusyPercent => "core 0 busy, %",
            Self::SecondCoreBusyPercent => "core 1 busy, %",
        }
    }

    /// How many times better `ours` is than `theirs`; `None` if it describes the generator.
    pub fn advantage(self, ours: f64, theirs: f64) -> Option<f64> {
        match self {
            Self::LoadCpuUsPerRequest | Self::LoadCpuUsPerCommit | Self::SendDelayP99Ms => None,
            Self::SendDelayP999Ms | Self::CompressionRatio | Self::DiskReadMib => None,
            Self::DrainMibPerS => Some(ours / theirs),
            Self::MibPerS | Self::RecordsPerS | Self::RequestsPerS | Self::CommitsPerS => {
                Some(ours / theirs)
            }
            _ => Some(theirs / ours),
        }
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

pub type Figures = BTreeMap<Metric, f64>;

/// What one system did under one workload.
#[derive(Debug, Serialize)]
pub struct Outcome {
    pub workload: Workload,
    pub median: Figures,
    pub rounds: Vec<Figures>,
    pub warm_up_rounds: Vec<Figures>,
    /// Read back and found to be there once and in order, warm-up included.
    pub records_checked: u64,
}

pub fn median(rounds: &[Figures]) -> Figures {
    let metrics: BTreeSet<Metric> = rounds.iter().flat_map(Figures::keys).copied().collect();
    let median_of = |metric| {
        let mut values: Vec<f64> = rounds.iter().filter_map(|r| r.get(&metric)).copied().collect();
        values.sort_by(f64::total_cmp);
        (metric, values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]))
    };
    metrics.into_iter().map(median_of).collect()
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
