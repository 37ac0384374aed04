//! A workload: the shape of a load, and the targets that go with it.

mod catalogue;
mod file;
mod open_messaging;
mod overrides;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub use self::catalogue::{listing, select};
pub use self::overrides::{Overrides, key_value, positive};
use crate::check::Stamp;
use crate::figures::Figures;

/// A broker remembers this many batches of an idempotent producer.
const MAX_IDEMPOTENT_IN_FLIGHT: usize = 5;
const MAX_REQUEST_BYTES: usize = 100 << 20;
const MAX_STREAMS: usize = 4_000_000;
const MAX_GROUPS: usize = 1000;
const MAX_BACKLOG_MIB: u64 = 1 << 30;

/// What a round does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Produce,
    /// Reads a filled topic over and over.
    Fetch,
    Commits,
    Settle,
    Transactions,
    /// Kills a leader that is not the active controller.
    Failover,
    FailoverController,
}

impl Kind {
    pub fn only_reads(self) -> bool {
        self == Self::Fetch
    }

    pub fn kills_a_node(self) -> bool {
        matches!(self, Self::Failover | Self::FailoverController)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Acks {
    #[value(name = "1")]
    #[serde(rename = "1")]
    Leader = 1,
    All = -1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum GroupProtocol {
    Classic,
    /// KIP-848
    Consumer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Compression {
    None,
    Lz4,
    Zstd,
}

/// What makes the load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Driver {
    /// The generator in this program
    Own,
    /// kafka-producer-perf-test and kafka-consumer-perf-test
    PerfTools,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub name: String,
    pub description: String,
    pub kind: Kind,
    pub driver: Driver,
    pub tls: bool,
    pub record_bytes: usize,
    pub records_per_batch: usize,
    pub batches_per_request: usize,
    pub compression: Compression,
    pub connections: usize,
    pub in_flight: usize,
    pub partitions: usize,
    pub replicas: usize,
    pub acks: Acks,
    pub idempotent: bool,
    /// Requests a second over all connections. Without it and `peak_share`, flat out.
    pub rate: Option<u32>,
    /// The rate as a share of what the baseline system reaches flat out.
    pub peak_share: Option<f64>,
    /// Readers that each take every record while it is written.
    pub groups: usize,
    /// The protocol of the group through which records are read, if they are.
    pub group: Option<GroupProtocol>,
    /// What a late reader drains from disk while the producers go on.
    pub backlog_mib: u64,
    pub topic_settings: BTreeMap<String, String>,
    /// How many times better than Kafka's each figure should be, on one CPU.
    pub targets: Figures,
    /// The most that each of Corelane's own figures should be.
    pub limits: Figures,
    /// Where the workload departs from the foreign file that it came from.
    pub notes: Vec<String>,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            name: String::new(),
            description: String::new(),
            kind: Kind::Produce,
            driver: Driver::Own,
            tls: false,
            record_bytes: 1000,
            records_per_batch: 1,
            batches_per_request: 1,
            compression: Compression::None,
            connections: 1,
            in_flight: 1,
            partitions: 1,
            replicas: 1,
            acks: Acks::All,
            idempotent: false,
            rate: None,
            peak_share: None,
            groups: 0,
            group: None,
            backlog_mib: 0,
            topic_settings: BTreeMap::new(),
            targets: Figures::new(),
            limits: Figures::new(),
            notes: Vec::new(),
        }
    }
}

impl Workload {
    /// A built-in workload. Panics on any other name; for a user's choice there is [`select`].
    pub fn named(name: &str) -> Self {
        catalogue::built_in(name).expect("the workload is built in")
    }

    /// Whether records are read while they are written, rather than after each round.
    pub fn has_live_consumer(&self) -> bool {
        self.groups > 0
    }

    pub fn is_paced(&self) -> bool {
        self.rate.is_some() || self.peak_share.is_some()
    }

    /// The workloads of the coordinators have only some of the dimensions.
    fn refuse_idle_dimensions(&self) -> Result<()> {
        let idle = Self::default();
        let common = Self {
            driver: idle.driver,
            records_per_batch: idle.records_per_batch,
            batches_per_request: idle.batches_per_request,
            compression: idle.compression,
            in_flight: idle.in_flight,
            acks: idle.acks,
            idempotent: idle.idempotent,
            groups: idle.groups,
            backlog_mib: idle.backlog_mib,
            ..self.clone()
        };
        let (honoured, flags) = match self.kind {
            Kind::Commits | Kind::Settle => (
                Self { rate: None, peak_share: None, record_bytes: idle.record_bytes, ..common },
                "--group",
            ),
            Kind::Transactions => (Self { group: None, ..common }, "--rate, --record-bytes"),
            _ => return Ok(()),
        };
        ensure!(
            *self == honoured,
            "{} takes only {flags}, --connections, --partitions, --replicas and --topic-setting",
            self.name
        );
        Ok(())
    }

    /// Kafka's tools run with their defaults.
    fn refuse_dimensions_that_the_tools_lack(&self) -> Result<()> {
        let idle = Self::default();
        // The consumer's topic is filled by the generator, whose batches can be shaped.
        let fill = if self.kind.only_reads() { self } else { &idle };
        let batches = |it: &Self| {
            (it.records_per_batch, it.batches_per_request, it.connections, it.in_flight)
        };
        let clients = |it: &Self| {
            (it.compression, it.acks, it.idempotent, it.tls, it.groups, it.group, it.backlog_mib)
        };
        ensure!(
            self.driver == Driver::Own
                || (batches(self), clients(self), self.is_paced())
                    == (batches(fill), clients(&idle), false),
            "Kafka's tools take only --record-bytes, --partitions, --replicas and --topic-setting"
        );
        Ok(())
    }

    /// Complaints name each dimension by its flag; those about a file are reworded to its fields.
    fn validate(&self) -> Result<()> {
        for (flag, count) in [
            ("--records-per-batch", self.records_per_batch),
            ("--batches-per-request", self.batches_per_request),
            ("--connections", self.connections),
            ("--in-flight", self.in_flight),
            ("--partitions", self.partitions),
            ("--replicas", self.replicas),
        ] {
            ensure!(count > 0, "{flag} must be at least 1");
        }
        self.refuse_idle_dimensions()?;
        self.refuse_dimensions_that_the_tools_lack()?;
        ensure!(
            self.kind != Kind::Settle || self.connections <= self.partitions,
            "each member needs a partition; lower --connections or raise --partitions"
        );
        if self.kind.kills_a_node() {
            ensure!(
                self.group.is_none(),
                "{} may kill the group's coordinator, so --group does not apply",
                self.name
            );
            ensure!(
                self.replicas >= 3 && self.idempotent,
                "{} needs --idempotent true and at least 3 --replicas",
                self.name
            );
            ensure!(
                self.peak_share.is_none()
                    && self.backlog_mib == 0
                    && self.driver == Driver::Own
                    && !self.tls,
                "{} takes neither a --rate in percent, nor --backlog-mib, --driver or TLS",
                self.name
            );
        }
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
            !self.kind.only_reads()
                || !(self.is_paced() || self.has_live_consumer() || self.backlog_mib > 0),
            "fetch reads a filled topic flat out, so --rate, --groups and --backlog-mib do not apply"
        );
        ensure!(self.groups <= MAX_GROUPS, "--groups must not exceed {MAX_GROUPS}");
        ensure!(
            self.backlog_mib <= MAX_BACKLOG_MIB,
            "--backlog-mib must not exceed {MAX_BACKLOG_MIB}"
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
