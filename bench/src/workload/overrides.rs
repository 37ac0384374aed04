//! The flags that change a workload.

use std::str::FromStr;

use anyhow::{Context, Result};
use clap::Args;

use super::{Acks, Compression, Driver, GroupProtocol, Workload};

/// A workload's pace, as a flag or a file gives it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    FlatOut,
    PerSecond(u32),
    ShareOfPeak(f64),
}

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let rate = match text.strip_suffix('%') {
            Some(percent) => {
                let share = percent.trim().parse().ok().map(|percent: f64| percent / 100.0);
                share.filter(|&share| share > 0.0 && share <= 1.0).map(Self::ShareOfPeak)
            }
            None => {
                text.parse().ok().map(|n| if n == 0 { Self::FlatOut } else { Self::PerSecond(n) })
            }
        };
        rate.ok_or("expected requests a second, 0 for flat out, or a share of the peak such as 50%")
    }
}

impl Rate {
    pub fn apply_to(self, workload: &mut Workload) {
        (workload.rate, workload.peak_share) = match self {
            Self::FlatOut => (None, None),
            Self::PerSecond(rate) => (Some(rate), None),
            Self::ShareOfPeak(share) => (None, Some(share)),
        };
    }
}

/// Each flag replaces one dimension of every chosen workload.
#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Changes to the workloads")]
pub struct Overrides {
    /// Size of a record's value
    #[arg(long, value_name = "N", value_parser = positive)]
    record_bytes: Option<usize>,
    /// Records in one batch
    #[arg(long, value_name = "N", value_parser = positive)]
    records_per_batch: Option<usize>,
    /// Batches in one request, each for another partition
    #[arg(long, value_name = "N", value_parser = positive)]
    batches_per_request: Option<usize>,
    /// The codec of each batch
    #[arg(long, value_name = "CODEC")]
    compression: Option<Compression>,
    /// Producer connections (every leader gets at least one), or members of groups
    #[arg(long, value_name = "N", value_parser = positive)]
    connections: Option<usize>,
    /// Unanswered requests allowed on one connection
    #[arg(long, value_name = "N", value_parser = positive)]
    in_flight: Option<usize>,
    /// Partitions of the topic
    #[arg(long, value_name = "N", value_parser = positive)]
    partitions: Option<usize>,
    /// Replication factor; `compare` starts this many nodes
    #[arg(long, value_name = "N", value_parser = positive)]
    replicas: Option<usize>,
    /// Who must have a batch before it is acknowledged
    #[arg(long)]
    acks: Option<Acks>,
    /// Use idempotent producers, which also retry when a leader fails
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    idempotent: Option<bool>,
    /// Requests a second over all connections; 0 is flat out, and 50% half of the baseline's peak
    #[arg(long, value_name = "N")]
    rate: Option<Rate>,
    /// Readers that each take every record while it is written, and report end-to-end latency
    #[arg(long, value_name = "N")]
    groups: Option<usize>,
    /// Short for --groups 1, or with false for --groups 0
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    #[arg(conflicts_with = "groups")]
    live_consumer: Option<bool>,
    /// Read as the member of a group, and commit what was read
    #[arg(long, value_name = "PROTOCOL")]
    group: Option<GroupProtocol>,
    /// What a late reader drains from disk while the producers go on
    #[arg(long, value_name = "MIB")]
    backlog_mib: Option<u64>,
    /// What makes the load
    #[arg(long)]
    driver: Option<Driver>,
    /// A topic setting; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    topic_setting: Vec<(String, String)>,
}

impl Overrides {
    /// Targets are set for a workload as its file has it, so a changed one loses them.
    pub fn apply(&self, original: Workload) -> Result<Workload> {
        let mut workload = Workload {
            record_bytes: self.record_bytes.unwrap_or(original.record_bytes),
            records_per_batch: self.records_per_batch.unwrap_or(original.records_per_batch),
            batches_per_request: self.batches_per_request.unwrap_or(original.batches_per_request),
            compression: self.compression.unwrap_or(original.compression),
            connections: self.connections.unwrap_or(original.connections),
            in_flight: self.in_flight.unwrap_or(original.in_flight),
            partitions: self.partitions.unwrap_or(original.partitions),
            replicas: self.replicas.unwrap_or(original.replicas),
            acks: self.acks.unwrap_or(original.acks),
            idempotent: self.idempotent.unwrap_or(original.idempotent),
            groups: self.groups.or(self.live_consumer.map(usize::from)).unwrap_or(original.groups),
            group: self.group.or(original.group),
            backlog_mib: self.backlog_mib.unwrap_or(original.backlog_mib),
            driver: self.driver.unwrap_or(original.driver),
            ..original.clone()
        };
        if let Some(rate) = self.rate {
            rate.apply_to(&mut workload);
        }
        workload.topic_settings.extend(self.topic_setting.iter().cloned());
        if workload != original {
            workload.targets.clear();
            workload.limits.clear();
            workload.description = format!("Changed by flags from: {}", original.description);
        }
        workload.validate().with_context(|| format!("workload {}", workload.name))?;
        Ok(workload)
    }
}

pub fn positive(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&n| n > 0).ok_or("expected a whole number above 0")
}

pub fn key_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(flags: &Overrides, name: &str) -> String {
        format!("{:#}", flags.apply(Workload::named(name)).unwrap_err())
    }

    #[test]
    fn a_flag_that_repeats_the_file_keeps_the_targets() {
        let flags = Overrides { connections: Some(50), ..Overrides::default() };
        assert_eq!(flags.apply(Workload::named("tiny")).unwrap(), Workload::named("tiny"));
    }

    #[test]
    fn a_rate_of_zero_turns_a_paced_workload_into_a_flat_out_one_without_targets() {
        let flags = Overrides { rate: "0".parse().ok(), ..Overrides::default() };
        for name in ["latency", "half-peak"] {
            let workload = flags.apply(Workload::named(name)).unwrap();
            assert!(!workload.is_paced());
            assert!(workload.targets.is_empty());
        }
    }

    #[test]
    fn a_share_of_the_peak_lies_above_nothing_and_up_to_all() {
        assert_eq!("50%".parse(), Ok(Rate::ShareOfPeak(0.5)));
        for bad in ["0%", "101%", "NaN%", "%", "-1", "0.5", "fast"] {
            assert!(bad.parse::<Rate>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_flag_that_would_change_nothing_is_refused() {
        let flags = Overrides { rate: Some(Rate::PerSecond(10)), ..Overrides::default() };
        assert!(flags.apply(Workload::named("transactions")).is_ok());
        let error = complaint(&flags, "commits");
        assert!(error.contains("commits takes only --group"), "{error}");
    }

    #[test]
    fn a_record_too_small_for_its_stamp_is_refused_by_flag_name() {
        let error = complaint(&Overrides { record_bytes: Some(8), ..Overrides::default() }, "tiny");
        assert!(error.contains("--record-bytes must be at least 24"), "{error}");
    }
}
