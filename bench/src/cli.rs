//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::compare::{self, child, growth, study};
use crate::measure::{Plan, Subject};
use crate::rounds::measure;
use crate::usage::Processes;
use crate::warm_up::WarmUp;
use crate::workload::{Overrides, positive, select};
use crate::{bare, interrupt, report, tls};

/// A load generator for Kafka-protocol clusters that checks every record.
#[derive(Parser)]
#[command(name = "corelane-bench", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measure a running cluster, on topics that are created and deleted for the purpose
    Run {
        #[command(flatten)]
        options: RunOptions,
        #[command(flatten)]
        common: Common,
    },
    /// Start Corelane and Apache Kafka in turn, and measure both
    Compare {
        #[command(flatten)]
        options: compare::Options,
        #[command(flatten)]
        common: Common,
    },
    /// Start Corelane under different conditions, and measure what each costs
    Study {
        #[command(flatten)]
        options: study::Options,
        #[command(flatten)]
        common: Common,
    },
    /// Start Corelane with ever more partitions, clients, data and cores, and check its limits
    Growth(growth::Options),
    #[command(name = bare::SUBCOMMAND, hide = true)]
    BareLoop { properties: PathBuf },
    #[command(name = child::SUBCOMMAND, hide = true)]
    Child(child::Options),
}

#[derive(Args)]
struct RunOptions {
    /// Workloads to run
    #[arg(value_name = "WORKLOAD", value_delimiter = ',', default_value = "16k")]
    workloads: Vec<String>,
    /// Brokers to ask for the rest of the cluster
    #[arg(
        long,
        value_name = "HOST:PORT,...",
        value_delimiter = ',',
        default_value = "localhost:9092"
    )]
    bootstrap_server: Vec<String>,
    /// Certificates to trust, for addresses that start with tls://
    #[arg(long, value_name = "PEM_FILE")]
    tls_ca: Option<PathBuf>,
    /// Processes of brokers on this machine, to report their CPU and memory
    #[arg(long, value_name = "PID,...", value_delimiter = ',')]
    broker_pid: Vec<u32>,
}

#[derive(Args)]
pub(crate) struct Common {
    /// Measured rounds of each workload; their median is reported
    #[arg(long, value_name = "N", default_value = "5", value_parser = positive)]
    rounds: usize,
    /// Length of a round
    #[arg(long, value_name = "SECONDS", default_value = "2", value_parser = seconds)]
    round_seconds: Duration,
    /// End a round early once it has stored this much
    #[arg(long, value_name = "MIB", default_value = "1024", value_parser = clap::value_parser!(u32).range(1..))]
    round_mib: u32,
    /// Unmeasured rounds [default: 1; for Kafka in `compare`, until its cost stops falling]
    #[arg(long, value_name = "N")]
    warm_up_rounds: Option<usize>,
    /// Also write the results, with every round, to this file
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    #[command(flatten)]
    pub overrides: Overrides,
}

impl Common {
    pub fn plan(&self) -> Plan {
        let round_bytes = u64::from(self.round_mib) << 20;
        Plan { rounds: self.rounds, round_time: self.round_seconds, round_bytes }
    }

    pub fn warm_up_or(&self, default: WarmUp) -> WarmUp {
        self.warm_up_rounds.map_or(default, WarmUp::Rounds)
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("expected a number of seconds above 0")
}

/// Runs the command that the process was started with.
pub fn main() -> Result<()> {
    match Cli::parse().command {
        Command::Run { options, common } => prepare().and_then(|()| run(options, &common)),
        Command::Compare { options, common } => {
            prepare().and_then(|()| compare::run(&options, &common))
        }
        Command::Study { options, common } => {
            prepare().and_then(|()| study::run(&options, &common))
        }
        Command::Growth(options) => prepare().and_then(|()| growth::run(&options)),
        Command::BareLoop { properties } => bare::run(&properties),
        Command::Child(options) => child::become_broker(&options),
    }
}

fn prepare() -> Result<()> {
    if cfg!(debug_assertions) {
        eprintln!("warning: this is a debug build; for true figures, build with --release");
    }
    let open_files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files })?;
    interrupt::install()
}

fn run(options: RunOptions, common: &Common) -> Result<()> {
    if let Some(path) = &options.tls_ca {
        let trusted = std::fs::read(path).map_err(Into::into).and_then(|pem| tls::trust(&pem));
        trusted.with_context(|| format!("cannot use {}", path.display()))?;
    }
    let is_encrypted = options.bootstrap_server.iter().all(|it| it.starts_with(tls::SCHEME));
    let workloads = select(&options.workloads)?.into_iter().map(|workload| {
        let name = &workload.name;
        ensure!(is_encrypted || !workload.tls, "{name} needs addresses that start with tls://");
        ensure!(
            !workload.kind.kills_a_node(),
            "{name} kills a broker, so only `compare` can run it"
        );
        common.overrides.apply(workload)
    });
    let workloads: Vec<_> = workloads.collect::<Result<_>>()?;
    let subject = Subject {
        label: options.bootstrap_server.join(","),
        bootstrap: options.bootstrap_server,
        processes: Processes(options.broker_pid),
        data_dirs: Vec::new(),
    };
    let mut outcomes = Vec::new();
    for workload in &workloads {
        let outcome =
            measure(&subject, workload, common.plan(), common.warm_up_or(WarmUp::Rounds(1)));
        outcomes.push(outcome.with_context(|| format!("{} failed", workload.name))?);
    }
    println!("{}\n{}", report::table(&outcomes), report::checked_line(&outcomes));
    let results = serde_json::json!({ "plan": common.plan(), "workloads": outcomes });
    common.json.as_ref().map_or(Ok(()), |path| report::write_json(path, &results))
}
