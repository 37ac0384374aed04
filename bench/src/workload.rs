//! The named workloads, and the flags that change them.

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use serde::Serialize;

use crate::check::Stamp;

/// A broker remembers this many batches of an idempotent producer.
const MAX_IDEMPOTENT_IN_FLIGHT: usize = 5;
const MAX_REQUEST_BYTES: usize = 100 << 20;
const MAX_STREAMS: usize = 4_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Name {
    /// One 100 B record a request, on 50 connections
    Tiny,
    /// One batch of 16 x 1000 B a request
    #[value(name = "16k")]
    #[serde(rename = "16k")]
    Batch16k,
    /// 100 batches of 4 x 100 B a request, over 400 partitions
    Keyed,
    /// One batch of 1000 x 1000 B a request
    #[value(name = "1m")]
    #[serde(rename = "1m")]
    Batch1m,
    /// As 16k, with flush.messages=1
    Synced,
    /// Reads 8 partitions x 1 MiB a request
    Fetch,
    /// 1 KB at 2,000 requests a second, with a live consumer
    Latency,
    /// 50 members of groups commit offsets of 8 partitions
    Commits,
    /// 200 members join a group, in the classic protocol and in KIP-848
    Settle,
    /// 200 transactions of one record a second
    Transactions,
    /// As 16k, over TLS
    TlsIngest,
    /// As fetch, over TLS
    TlsFetch,
    /// Three replicas; 4 batches of 16 KB a request
    Replicated,
    /// Three replicas; 1 KB at 500 requests a second, with a live consumer
    ReplicatedLatency,
    /// Three replicas; kill -9 of a leader that is not the active controller
    Failover,
    /// Three replicas; kill -9 of a leader that is the active controller
    FailoverController,
}

impl Name {
    pub const SINGLE_NODE: [Self; 12] = [
        Self::Tiny,
        Self::Batch16k,
        Self::Keyed,
        Self::Batch1m,
        Self::Synced,
        Self::Fetch,
        Self::Latency,
        Self::Commits,
        Self::Settle,
        Self::Transactions,
        Self::TlsIngest,
        Self::TlsFetch,
    ];
    pub const THREE_NODES: [Self; 4] =
        [Self::Replicated, Self::ReplicatedLatency, Self::Failover, Self::FailoverController];

    pub fn only_reads(self) -> bool {
        matches!(self, Self::Fetch | Self::TlsFetch)
    }

    pub fn needs_tls(self) -> bool {
        matches!(self, Self::TlsIngest | Self::TlsFetch)
    }

    pub fn kills_a_node(self) -> bool {
        matches!(self, Self::Failover | Self::FailoverController)
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.to_possible_value().expect("no name is hidden").get_name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Acks {
    #[value(name = "1")]
    #[serde(rename = "1")]
    Leader = 1,
    All = -1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum GroupProtocol {
    Classic,
    /// KIP-848
    Consumer,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Workload {
    pub name: Name,
    pub record_bytes: usize,
    pub records_per_batch: usize,
    pub batches_per_request: usize,
    pub connections: usize,
    pub in_flight: usize,
    pub partitions: usize,
    pub replicas: usize,
    pub acks: Acks,
    pub idempotent: bool,
    /// Requests a second over all connections; flat out if `None`.
    pub rate: Option<u32>,
    /// Whether records are read while they are written, rather than after each round.
    pub live_consumer: bool,
    /// The protocol of the group through which records are read, if they are.
    pub group: Option<GroupProtocol>,
    pub topic_settings: Vec<(String, String)>,
}

impl Workload {
    pub fn named(name: Name) -> Self {
        let base = Self {
            name,
            record_bytes: 1000,
            records_per_batch: 16,
            batches_per_request: 1,
            connections: 4,
            in_flight: 5,
            partitions: 16,
            replicas: 1,
            acks: Acks::All,
            idempotent: false,
            rate: None,
            live_consumer: false,
            group: None,
            topic_settings: Vec::new(),
        };
        let coordinated = Self { records_per_batch: 1, in_flight: 1, ..base.clone() };
        let setting = |key: &str, value: &str| vec![(key.to_owned(), value.to_owned())];
        let replicated = Self {
            replicas: 3,
            topic_settings: setting("min.insync.replicas", "2"),
            ..base.clone()
        };
        match name {
            Name::Tiny => Self {
                record_bytes: 100,
                records_per_batch: 1,
                connections: 50,
                in_flight: 1,
                partitions: 50,
                ..base
            },
            Name::Batch16k | Name::TlsIngest => base,
            Name::Keyed => Self {
                record_bytes: 100,
                records_per_batch: 4,
                batches_per_request: 100,
                connections: 8,
                partitions: 400,
                ..base
            },
            Name::Batch1m => Self { records_per_batch: 1000, ..base },
            Name::Synced => Self {
                connections: 16,
                partitions: 64,
                topic_settings: setting("flush.messages", "1"),
                ..base
            },
            Name::Fetch | Name::TlsFetch => Self { partitions: 8, ..base },
            Name::Latency => Self {
                records_per_batch: 1,
                connections: 1,
                partitions: 1,
                rate: Some(2000),
                live_consumer: true,
                ..base
            },
            Name::Commits => Self {
                connections: 50,
                partitions: 8,
                group: Some(GroupProtocol::Consumer),
                ..coordinated
            },
            Name::Settle => Self { connections: 200, partitions: 400, ..coordinated },
            Name::Transactions => {
                Self { connections: 20, partitions: 4, rate: Some(200), ..coordinated }
            }
            Name::Replicated => {
                Self { batches_per_request: 4, connections: 16, partitions: 64, ..replicated }
            }
            Name::ReplicatedLatency => Self {
                records_per_batch: 1,
                connections: 6,
                partitions: 3,
                rate: Some(500),
                live_consumer: true,
                ..replicated
            },
            Name::Failover | Name::FailoverController => Self {
                records_per_batch: 1,
                connections: 3,
                partitions: 3,
                rate: Some(60),
                idempotent: true,
                ..replicated
            },
        }
    }

    /// Targets are set for the workloads as named, so a changed one has none.
    pub fn is_as_named(&self) -> bool {
        *self == Self::named(self.name)
    }

    /// The workloads of the coordinators have only some of the dimensions.
    fn refuse_idle_flags(&self) -> Result<()> {
        let Self { name, connections, partitions, replicas, group, rate, record_bytes, .. } = *self;
        let topic_settings = self.topic_settings.clone();
        let common =
            Self { connections, partitions, replicas, topic_settings, ..Self::named(name) };
        let (honoured, flags) = match name {
            Name::Commits | Name::Settle => (Self { group, ..common }, "--group"),
            Name::Transactions => (Self { rate, record_bytes, ..common }, "--rate, --record-bytes"),
            _ => return Ok(()),
        };
        ensure!(
            *self == honoured,
            "{name} takes only {flags}, --connections, --partitions, --replicas and --topic-setting"
        );
        Ok(())
    }

    fn validate(&self) -> Result<()> {
        self.refuse_idle_flags()?;
        ensure!(
            self.name != Name::Settle || self.connections <= self.partitions,
            "each member needs a partition; lower --connections or raise --partitions"
        );
        ensure!(
            !self.name.kills_a_node() || self.group.is_none(),
            "{} may kill the group's coordinator, so --group does not apply",
            self.name
        );
        ensure!(
            self.record_bytes >= Stamp::LEN,
            "--record-bytes must be at least {}, to hold the producer and sequence",
            Stamp::LEN
        );
        ensure!(
            !self.idempotent || self.in_flight <= MAX_IDEMPOTENT_IN_FLIGHT,
            "an idempotent producer allows --in-flight {MAX_IDEMPOTENT_IN_FLIGHT} at most"
        );
        ensure!(
            self.batches_per_request <= self.partitions,
            "a request holds one batch for each partition at most; \
             lower --batches-per-request to {} or raise --partitions",
            self.partitions
        );
        ensure!(
            !self.name.only_reads() || (self.rate.is_none() && !self.live_consumer),
            "fetch reads a filled topic flat out, so --rate and --live-consumer do not apply"
        );
        let batch_bytes = self.record_bytes.saturating_mul(self.records_per_batch);
        ensure!(
            batch_bytes.saturating_mul(self.batches_per_request) <= MAX_REQUEST_BYTES,
            "a request would exceed 100 MiB; lower --record-bytes or --records-per-batch"
        );
        ensure!(
            self.connections.saturating_mul(self.partitions) <= MAX_STREAMS,
            "--connections times --partitions must not exceed {MAX_STREAMS}"
        );
        Ok(())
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
    /// Requests a second over all connections; 0 is flat out
    #[arg(long, value_name = "N")]
    rate: Option<u32>,
    /// Read records while they are written, and report end-to-end latency
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    live_consumer: Option<bool>,
    /// Read as the member of a group, and commit what was read
    #[arg(long, value_name = "PROTOCOL")]
    group: Option<GroupProtocol>,
    /// A topic setting; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    topic_setting: Vec<(String, String)>,
}

impl Overrides {
    pub fn apply(&self, name: Name) -> Result<Workload> {
        let named = Workload::named(name);
        let workload = Workload {
            name,
            record_bytes: self.record_bytes.unwrap_or(named.record_bytes),
            records_per_batch: self.records_per_batch.unwrap_or(named.records_per_batch),
            batches_per_request: self.batches_per_request.unwrap_or(named.batches_per_request),
            connections: self.connections.unwrap_or(named.connections),
            in_flight: self.in_flight.unwrap_or(named.in_flight),
            partitions: self.partitions.unwrap_or(named.partitions),
            replicas: self.replicas.unwrap_or(named.replicas),
            acks: self.acks.unwrap_or(named.acks),
            idempotent: self.idempotent.unwrap_or(named.idempotent),
            rate: self.rate.or(named.rate).filter(|&rate| rate > 0),
            live_consumer: self.live_consumer.unwrap_or(named.live_consumer),
            group: self.group.or(named.group),
            topic_settings: [named.topic_settings, self.topic_setting.clone()].concat(),
        };
        workload.validate()?;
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

    #[test]
    fn every_named_workload_is_valid_and_unchanged_without_flags() {
        for &name in Name::value_variants() {
            assert!(Overrides::default().apply(name).unwrap().is_as_named());
        }
    }

    #[test]
    fn a_rate_of_zero_turns_a_paced_workload_into_a_flat_out_one() {
        let flags = Overrides { rate: Some(0), ..Overrides::default() };
        let workload = flags.apply(Name::Latency).unwrap();
        assert_eq!(workload.rate, None);
        assert!(!workload.is_as_named());
    }

    #[test]
    fn a_flag_that_would_change_nothing_is_refused() {
        let flags = Overrides { rate: Some(10), ..Overrides::default() };
        assert!(flags.apply(Name::Transactions).is_ok());
        let error = flags.apply(Name::Commits).unwrap_err().to_string();
        assert!(error.contains("commits takes only --group"), "{error}");
    }

    #[test]
    fn a_record_too_small_for_its_stamp_is_refused_by_flag_name() {
        let flags = Overrides { record_bytes: Some(8), ..Overrides::default() };
        let error = flags.apply(Name::Tiny).unwrap_err().to_string();
        assert!(error.contains("--record-bytes must be at least 24"), "{error}");
    }
}
