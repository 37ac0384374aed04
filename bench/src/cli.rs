//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::compare::{self, child, given, growth, study};
use crate::contest::{Rules, WarmUp};
use crate::measure::Plan;
use crate::report::{self, Recorder};
use crate::results::Results;
use crate::workload::{Overrides, Workload, listing, positive, select};
use crate::{bare, interrupt};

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
    /// Measure Corelane, Apache Kafka and a bare loop by turns, or else two running clusters
    Compare {
        #[command(flatten)]
        options: Box<compare::Options>,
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
    /// Turn saved results into Markdown tables, a page with plots, and a headline plot
    Report(report::command::Options),
    /// Name the built-in suites and workloads, or print the file of one
    List { name: Option<String> },
    #[command(name = bare::SUBCOMMAND, hide = true)]
    BareLoop { properties: PathBuf },
    #[command(name = child::SUBCOMMAND, hide = true)]
    Child(child::Options),
}

#[derive(Args)]
struct RunOptions {
    /// Workloads and suites: built-in names (see `list`), YAML files, or folders of them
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
    #[command(flatten)]
    turns: Turns,
}

/// What `run` and `compare` have beyond [`Common`].
#[derive(Args)]
pub(crate) struct Turns {
    /// Cut a stage of a warm-up short after this long, and say so in the results
    #[arg(long, value_name = "SECONDS", default_value = "150", value_parser = seconds)]
    warm_up_limit: Duration,
    /// Aim to end within this long, by taking fewer rounds and then by cutting warm-ups short
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub time_limit: Option<Duration>,
    /// Length of a round at a fixed rate, whose tail needs many samples [default: --round-seconds]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    paced_round_seconds: Option<Duration>,
    /// Also write a page with plots to this file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Turns {
    pub fn rules(&self, common: &Common, allowance: Duration) -> Rules {
        Rules { rounds: common.rounds, warm_up_limit: self.warm_up_limit, allowance }
    }

    pub fn plan(&self, common: &Common, workload: &Workload) -> Plan {
        let (plan, paced) = (common.plan(), self.paced_round_seconds);
        Plan {
            round_time: paced.filter(|_| workload.is_paced()).unwrap_or(plan.round_time),
            ..plan
        }
    }

    pub fn recorder(&self, mut results: Results, common: &Common) -> Result<Recorder> {
        results.conditions.paced_round_seconds =
            self.paced_round_seconds.map(|it| it.as_secs_f64());
        Recorder::start(results, common.json.clone(), self.html.clone())
    }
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
    /// Unmeasured rounds [default: 1; for Kafka or a --cluster, until its cost stops falling]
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

    pub fn workloads(&self, entries: &[impl AsRef<str>]) -> Result<Vec<Workload>> {
        select(entries)?.into_iter().map(|workload| self.overrides.apply(workload)).collect()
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
        Command::Report(options) => report::command::run(&options),
        Command::List { name } => listing(name.as_deref()).map(|text| print!("{text}")),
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
    let RunOptions { workloads, bootstrap_server, tls_ca, broker_pid, turns } = options;
    let subjects = [given::subject(bootstrap_server.join(","), bootstrap_server, broker_pid)];
    let workloads = common.workloads(&workloads)?;
    given::run(&subjects, workloads, WarmUp::Rounds(1), tls_ca.as_deref(), (common, &turns))
}
