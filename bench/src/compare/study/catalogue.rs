//! What each study compares.

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;

use super::acls::AUTHORIZER;
use crate::figures::Metric::{self, *};
use crate::workload::{Overrides, Workload};

#[derive(Clone, Copy, ValueEnum)]
pub enum Theme {
    /// Produce latency while compaction and retention are at work
    Cleaning,
    /// The same, by core.background.share
    BackgroundShare,
    /// The CPU that 10,000 ACLs cost
    Acls,
    /// Latency and CPU by core.spin.us
    Spin,
    /// CPU by core.ring.entries
    RingEntries,
    /// Throughput and memory by core.memory.bytes
    Memory,
    /// CPU by core.count, on the same CPUs
    Cores,
    /// The busy time of two cores when all partitions start on one, by core.balance.enable
    Skewed,
}

impl fmt::Display for Theme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no theme is hidden").get_name())
    }
}

/// What a cluster has to cope with besides the workload.
#[derive(Clone, Copy)]
pub enum Beside {
    Nothing,
    Acls(usize),
    /// Each round begins with all partitions on the first core.
    Skew,
    /// Topics are filled before each round, whether or not they are then cleaned.
    Chores {
        are_done: bool,
    },
}

pub struct Arm {
    pub label: String,
    pub settings: Vec<(String, String)>,
    pub workload: Workload,
    pub beside: Beside,
    /// Whether the study's limit holds for it.
    pub is_judged: bool,
}

pub struct Study {
    pub metrics: &'static [Metric],
    /// How many times the first arm's figure the others may have, in the first of `metrics`.
    pub limit: Option<f64>,
    pub arms: Vec<Arm>,
}

const PROMPT_CHORES: [(&str, &str); 2] =
    [("log.retention.check.interval.ms", "100"), ("log.cleaner.backoff.ms", "100")];

const QUICK_BALANCER: [(&str, &str); 2] =
    [("core.count", "2"), ("core.balance.interval.ms", "100")];

impl Study {
    pub fn of(theme: Theme, overrides: &Overrides) -> Result<Self> {
        let workload = overrides.apply(Workload::named(match theme {
            Theme::Cleaning | Theme::BackgroundShare | Theme::Spin => "latency",
            Theme::Acls | Theme::RingEntries | Theme::Skewed => "tiny",
            Theme::Memory => "1m",
            Theme::Cores => "16k",
        }))?;
        let arm = |label: &str, settings: &[(&str, &str)], beside| Arm {
            label: label.to_owned(),
            settings: settings.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
            workload: workload.clone(),
            beside,
            is_judged: true,
        };
        let sweep = |key: &str, values: &[&str], common: &[(&str, &str)], beside| {
            let each = values.iter().map(|&value| {
                arm(&format!("{key}={value}"), &[common, &[(key, value)]].concat(), beside)
            });
            each.collect::<Vec<_>>()
        };
        let plain_sweep = |key, values| sweep(key, values, &[], Beside::Nothing);
        let [undone, done] = [false, true].map(|are_done| Beside::Chores { are_done });
        let (metrics, limit, arms): (&[Metric], _, _) = match theme {
            Theme::Cleaning => (
                &[ReplyP99Ms, ReplyP50Ms, CleanedMib],
                Some(2.0),
                vec![arm("quiet", &PROMPT_CHORES, undone), arm("cleaning", &PROMPT_CHORES, done)],
            ),
            Theme::BackgroundShare => (
                &[ReplyP99Ms, CleanedMib],
                None,
                sweep("core.background.share", &["0.25", "0.05", "1"], &PROMPT_CHORES, done),
            ),
            Theme::Acls => (
                &[BrokerCpuUsPerRequest],
                Some(1.05),
                vec![
                    arm("no authorizer", &[], Beside::Nothing),
                    arm("10,000 ACLs", &AUTHORIZER, Beside::Acls(10_000)),
                ],
            ),
            Theme::Spin => (
                &[ReplyP50Ms, ReplyP99Ms, BrokerCpuUsPerRequest],
                None,
                plain_sweep("core.spin.us", &["0", "100", "1000"]),
            ),
            Theme::RingEntries => (
                &[BrokerCpuUsPerRequest],
                None,
                plain_sweep("core.ring.entries", &["256", "16", "4096"]),
            ),
            Theme::Memory => (
                &[MibPerS, BrokerCpuSPerGib, LoadedMib],
                None,
                plain_sweep("core.memory.bytes", &["67108864", "4194304", "268435456"]),
            ),
            Theme::Skewed => (
                &[FirstCoreBusyPercent, SecondCoreBusyPercent, RequestsPerS, ReplyP99Ms],
                None,
                sweep("core.balance.enable", &["false", "true"], &QUICK_BALANCER, Beside::Skew),
            ),
            Theme::Cores => {
                let mut arms = plain_sweep("core.count", &["1", "2", "4", "8"]);
                arms[3].is_judged = false;
                (&[BrokerCpuSPerGib, MibPerS], Some(1.3), arms)
            }
        };
        Ok(Self { metrics, limit, arms })
    }
}
