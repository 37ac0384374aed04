//! `corelane-bench compare`: Corelane and Apache Kafka in turn, under the same conditions.

pub mod child;
mod failover;
pub mod growth;
mod nodes;
mod results;
pub mod study;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};

use self::child::Cpus;
use self::nodes::{Nodes, Program, Setup};
use self::results::{Comparison, SystemRun};
use crate::cli::Common;
use crate::figures::{Figures, Metric};
use crate::kafka::{self, KafkaJars};
use crate::rounds::measure;
use crate::warm_up::WarmUp;
use crate::workload::{Workload, key_value, select};
use crate::{interrupt, progress, report};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum System {
    Corelane,
    Kafka,
}

#[derive(Args)]
pub struct Options {
    /// Workloads to run [default: all that need one node]
    #[arg(value_name = "WORKLOAD", value_delimiter = ',')]
    workloads: Vec<String>,
    /// Run all the workloads that need three nodes instead
    #[arg(long, conflicts_with = "workloads")]
    three_nodes: bool,
    /// Measure just one system
    #[arg(long, value_name = "SYSTEM")]
    only: Option<System>,
    #[command(flatten)]
    host: Host,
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
    fn select(&self) -> Result<Vec<Workload>> {
        match (self.workloads.is_empty(), self.three_nodes) {
            (false, _) => select(&self.workloads),
            (true, true) => select(&["three-nodes"]),
            (true, false) => select(&["one-node"]),
        }
    }

    fn program(&self, system: System) -> Result<Option<Program>> {
        if self.only.is_some_and(|only| only != system) {
            return Ok(None);
        }
        if system == System::Kafka {
            return Ok(Some(Program::Kafka(KafkaJars::fetch()?)));
        }
        self.host.corelane().map(Some)
    }
}

impl Host {
    fn corelane(&self) -> Result<Program> {
        let binary = match &self.corelane {
            Some(path) => std::path::absolute(path)?,
            None => std::env::current_exe()?.with_file_name("corelane"),
        };
        ensure!(
            binary.is_file(),
            "{} does not exist; run `cargo build --release`, or pass --corelane PATH",
            binary.display()
        );
        Ok(Program::Corelane(binary))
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
    let mut by_cluster = BTreeMap::<(bool, usize), Vec<Workload>>::new();
    for workload in options.select()? {
        let workload = common.overrides.apply(workload)?;
        by_cluster.entry((workload.tls, workload.replicas)).or_default().push(workload);
    }
    let (corelane, kafka) = (options.program(System::Corelane)?, options.program(System::Kafka)?);
    let (host, parent_dir) = (&options.host, &options.host.enter()?);
    let mut comparisons = Vec::new();
    for (&(has_tls, nodes), workloads) in &by_cluster {
        let setup =
            Setup { parent_dir, cpus: &host.broker_cpus, settings: &host.broker_setting, has_tls };
        let run = |program: &Option<Program>| {
            program.as_ref().map(|p| run_system(p, &setup, nodes, workloads, common)).transpose()
        };
        comparisons.push(Comparison {
            nodes,
            has_tls,
            corelane: run(&corelane)?,
            kafka: run(&kafka)?,
        });
    }
    publish(&comparisons, options, common)
}

fn run_system(
    program: &Program,
    setup: &Setup,
    count: usize,
    workloads: &[Workload],
    common: &Common,
) -> Result<SystemRun> {
    progress::status(format_args!("{}: starting", program.label()));
    let mut nodes = Nodes::prepare(program, setup, count)?;
    let warm_up = common.warm_up_or(match program {
        Program::Corelane(_) => WarmUp::Rounds(1),
        Program::Kafka(_) => WarmUp::UntilCostStopsFalling { nodes: count },
    });
    let run = start_at_rest(&mut nodes).and_then(|at_rest| {
        let outcome = |workload: &Workload| {
            let outcome = match workload.kind.kills_a_node() {
                true => failover::measure(&mut nodes, workload, common.plan()),
                false => measure(&nodes.subject(), workload, common.plan(), warm_up),
            };
            outcome.with_context(|| format!("workload {}", workload.name))
        };
        Ok(SystemRun { at_rest, workloads: workloads.iter().map(outcome).collect::<Result<_>>()? })
    });
    if run.is_err() {
        interrupt::check()?;
        progress::note(nodes.last_words());
    }
    run.context(program.label())
}

fn start_at_rest(nodes: &mut Nodes) -> Result<Figures> {
    let start_up = nodes.start()?;
    let processes = nodes.subject().processes;
    processes.wait_until_quiet(Duration::from_secs(5))?;
    let mut figures = Figures::from([(Metric::StartUpMs, start_up.as_secs_f64() * 1e3)]);
    figures.extend(processes.resident_mib()?.map(|mib| (Metric::IdleMib, mib)));
    Ok(figures)
}

fn publish(comparisons: &[Comparison], options: &Options, common: &Common) -> Result<()> {
    let Host { broker_cpus, load_cpus, broker_setting, .. } = &options.host;
    let with_targets = broker_cpus.0.len() == 1;
    let rows: Vec<_> = comparisons.iter().flat_map(|c| c.rows(with_targets)).collect();
    let outcomes = comparisons.iter().flat_map(Comparison::runs).flat_map(|run| &run.workloads);
    let machine = machine();
    println!("{machine}; Apache Kafka {}", kafka::VERSION);
    println!("Brokers on CPUs {broker_cpus}, load on CPUs {load_cpus}");
    broker_setting.iter().for_each(|(key, value)| println!("With {key}={value}"));
    println!("\n{}\n{}", results::table(&rows), report::checked_line(outcomes));
    if let Some(line) = results::targets_line(&rows) {
        println!("{line}");
    }
    let results = serde_json::json!({
        "machine": machine,
        "kafka_version": kafka::VERSION,
        "broker_cpus": broker_cpus,
        "load_cpus": load_cpus,
        "broker_settings": broker_setting,
        "plan": common.plan(),
        "table": rows,
        "clusters": comparisons,
    });
    common.json.as_ref().map_or(Ok(()), |path| report::write_json(path, &results))
}

fn machine() -> String {
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let kernel = rustix::system::uname();
    let model = model.map_or("unknown CPU", |(_, model)| model);
    format!("{model}, Linux {}", kernel.release().to_string_lossy())
}
