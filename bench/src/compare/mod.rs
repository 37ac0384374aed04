//! `corelane-bench compare`: several systems by turns, under the same conditions.

mod budget;
pub mod child;
mod failover;
pub mod given;
pub mod growth;
mod lineup;
mod nodes;
mod program;
pub mod study;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};

use self::budget::Budget;
use self::child::Cpus;
use self::lineup::Lineup;
use self::nodes::Setup;
use self::program::{Kafka, KafkaTuning, Program};
use crate::cli::{Common, Turns};
use crate::contest::WarmUp;
use crate::results::{Conditions, Placement, Results};
use crate::workload::{Workload, key_value};

/// Nothing tells how warm a cluster that was given by address is.
const GIVEN_WARM_UP: WarmUp = WarmUp::UntilFlatFor(3);

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum System {
    Corelane,
    Kafka,
    /// A loop that only receives, checksums, writes and sends back
    Bare,
    /// Corelane with four cores on one CPU, for workloads with a limit on that
    FourCores,
}

#[derive(Args)]
pub struct Options {
    /// Workloads and suites: built-in names (see `list`), YAML files, or folders of them
    #[arg(value_name = "WORKLOAD", value_delimiter = ',', default_value = "one-node")]
    workloads: Vec<String>,
    /// Short for the suite three-nodes
    #[arg(long, conflicts_with = "workloads")]
    three_nodes: bool,
    /// Measure just these systems
    #[arg(long, value_name = "SYSTEM,...", value_delimiter = ',')]
    only: Vec<System>,
    /// A running cluster, in place of those that are started. Give two; the second is the baseline
    #[arg(long, value_name = "LABEL=HOST:PORT,...", value_parser = key_value)]
    #[arg(conflicts_with_all = ["only", "Host", "KafkaTuning"])]
    cluster: Vec<(String, String)>,
    /// Processes of a --cluster on this machine, to report their CPU and memory
    #[arg(long, value_name = "LABEL=PID,...", value_parser = key_value, requires = "cluster")]
    pid: Vec<(String, String)>,
    /// Certificates to trust, for addresses that start with tls://
    #[arg(long, value_name = "PEM_FILE", requires = "cluster")]
    tls_ca: Option<PathBuf>,
    #[command(flatten)]
    host: Host,
    #[command(flatten)]
    kafka: KafkaTuning,
    #[command(flatten)]
    turns: Turns,
}

/// Where and how the brokers run.
#[derive(Args)]
struct Host {
    /// The corelane binary [default: the one beside this program]
    #[arg(long, value_name = "PATH")]
    corelane: Option<PathBuf>,
    /// CPUs for the brokers, like 2-5,8
    #[arg(long, value_name = "LIST", default_value = "0")]
    broker_cpus: Cpus,
    /// CPUs for the load generator
    #[arg(long, value_name = "LIST", default_value = "1")]
    load_cpus: Cpus,
    /// A line for both systems' server.properties; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    broker_setting: Vec<(String, String)>,
    /// Where the brokers' temporary folders go [default: $TMPDIR or /tmp]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

impl Options {
    fn programs(&self) -> Result<Vec<Program>> {
        let Host { broker_cpus, broker_setting, .. } = &self.host;
        let program = |system: &System| match system {
            System::Corelane => self.host.corelane(),
            System::Bare => Ok(Program::BareLoop),
            System::FourCores => self.host.corelane_binary().map(Program::FourCores),
            System::Kafka => {
                Kafka::tuned(broker_cpus.0.len(), broker_setting, &self.kafka).map(Program::Kafka)
            }
        };
        let has_one_core =
            broker_cpus.0.len() == 1 && broker_setting.iter().all(|(key, _)| key != "core.count");
        let is_chosen = |system: &&System| self.only.is_empty() || self.only.contains(system);
        ensure!(
            !self.only.contains(&System::FourCores)
                || (has_one_core && is_chosen(&&System::Corelane)),
            "four-cores is compared with one; add corelane to --only, with one CPU and no core.count"
        );
        let is_chosen =
            |system: &&System| is_chosen(system) && (has_one_core || **system != System::FourCores);
        System::value_variants().iter().filter(is_chosen).map(program).collect()
    }
}

impl Host {
    fn corelane(&self) -> Result<Program> {
        self.corelane_binary().map(Program::Corelane)
    }

    fn corelane_binary(&self) -> Result<PathBuf> {
        let binary = match &self.corelane {
            Some(path) => std::path::absolute(path)?,
            None => std::env::current_exe()?.with_file_name("corelane"),
        };
        ensure!(
            binary.is_file(),
            "{} does not exist; run `cargo build --release`, or pass --corelane PATH",
            binary.display()
        );
        Ok(binary)
    }

    /// Moves this thread to the load's CPUs, and returns where the brokers' folders go.
    fn enter(&self) -> Result<PathBuf> {
        self.broker_cpus.ensure_allowed("--broker-cpus")?;
        self.load_cpus.ensure_allowed("--load-cpus")?;
        self.load_cpus.pin_this_thread()?;
        Ok(self.data_dir.clone().unwrap_or_else(std::env::temp_dir))
    }
}

pub fn run(options: &Options, common: &Common) -> Result<()> {
    let flags = (common, &options.turns);
    let mut workloads = match options.three_nodes {
        true => common.workloads(&["three-nodes"])?,
        false => common.workloads(&options.workloads)?,
    };
    if !options.cluster.is_empty() {
        let subjects = given::pair(&options.cluster, &options.pid)?;
        return given::run(&subjects, workloads, GIVEN_WARM_UP, options.tls_ca.as_deref(), flags);
    }
    let programs = options.programs()?;
    workloads.retain(|workload| programs.iter().any(|program| program.runs(workload)));
    ensure!(!workloads.is_empty(), "the bare loop takes none of these workloads; change --only");
    // TLS makes a JVM compile its network code anew, and a killed node comes back cold.
    workloads.sort_by_key(|it| (it.replicas, it.kind.kills_a_node(), it.tls));

    let Host { broker_cpus: cpus, load_cpus, broker_setting: settings, .. } = &options.host;
    let systems = programs.iter().map(|program| (program.role(), program.describe())).collect();
    let parent_dir = &options.host.enter()?;
    let placement = Placement::new(&cpus.0, &load_cpus.0, parent_dir);
    let conditions = Conditions::here(common.plan(), systems, Some(placement));
    let mut recorder = options.turns.recorder(Results::new(conditions), common)?;
    let mut budget = Budget::new(options.turns.time_limit, &workloads);
    let mut by_size = workloads.chunk_by(|a: &Workload, b| a.replicas == b.replicas);
    let ending = by_size.try_for_each(|workloads| {
        let has_tls = workloads.iter().any(|workload| workload.tls);
        let setup = Setup { parent_dir, cpus, settings, has_tls };
        let mut lineup = Lineup::new(&programs, setup, workloads[0].replicas);
        workloads.iter().try_for_each(|workload| {
            lineup.run(workload, flags, budget.next_allowance(), &mut recorder)
        })
    });
    recorder.finish(ending)
}

/// The processor, memory and kernel, in one line.
fn machine() -> String {
    crate::results::Machine::this().to_string()
}
