//! Sends the same requests to Corelane and to Apache Kafka, and compares the replies.

mod cluster;
mod compare;
mod connection;
mod coverage;
mod known;
mod mask;
mod node;
mod random;
mod reference;
mod run;
mod runner;
mod script;
mod side;
mod suite;
mod wire;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};
use corelane_bench::kafka::KafkaJars;

use crate::cluster::Cluster;
use crate::coverage::Coverage;
use crate::known::Known;
use crate::node::Program;
use crate::reference::Reference;
use crate::runner::{Runner, Tally};
use crate::suite::Suite;
use crate::wire::Schemas;

const MAX_LINE_CHARS: usize = 400;

/// Sends the same requests to Corelane and to Apache Kafka, and compares the replies
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    task: Task,
    /// The broker's binary [default: `corelane`, beside this one]
    #[arg(long, global = true, value_name = "FILE")]
    corelane: Option<PathBuf>,
    /// The folder that holds `cases` and `differences.yaml`
    #[arg(long, global = true, value_name = "DIR", default_value = env!("CARGO_MANIFEST_DIR"))]
    suite: PathBuf,
    /// Where the brokers keep their data; a folder in memory is quickest
    #[arg(long, global = true, value_name = "DIR", default_value_os_t = std::env::temp_dir())]
    data: PathBuf,
    /// Keep Kafka's replies in this folder, and ask Kafka only for those that it lacks
    #[arg(long, global = true, value_name = "DIR")]
    kafka_replies: Option<PathBuf>,
    /// Print every request with both replies
    #[arg(short, long, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Task {
    /// Run the written cases, in every version that Corelane serves
    Cases {
        /// Run only the cases with such names; `*` stands for any text
        only: Vec<String>,
    },
    /// Run random sequences of requests
    Random {
        #[arg(long, default_value_t = 1)]
        first_seed: u64,
        /// How many sequences to run
        #[arg(long, default_value_t = 100)]
        seeds: u64,
        /// How many operations each has; one operation may take several requests
        #[arg(long, default_value_t = 80)]
        length: usize,
    },
}

fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    let beside = std::env::current_exe()?.with_file_name("corelane");
    let binary = arguments.corelane.unwrap_or(beside);
    ensure!(binary.is_file(), "{} is missing; build it, or pass --corelane", binary.display());
    let known = Known::load(&arguments.suite.join("differences.yaml"))?;
    let jars = KafkaJars::fetch()?;
    let schemas = Schemas::load(&jars)?;
    let suite = Suite::load(&arguments.suite.join("cases"), &schemas)?;

    let mut corelane = Cluster::start(&schemas, Program::Corelane(binary), &arguments.data)?;
    let apis = corelane.connect("main")?.call("ApiVersions", 0, &serde_json::json!({}))?;
    let coverage = Coverage::from_api_versions(&schemas, &apis)?;
    let served = coverage.served.clone();
    let start_kafka = || {
        let kafka = Cluster::start(&schemas, Program::Kafka(jars.clone()), &arguments.data)?;
        suite.set_up(kafka, &served)
    };
    let mut runner = Runner {
        kafka: Reference::new(start_kafka, arguments.kafka_replies),
        corelane: suite.set_up(corelane, &served)?,
        coverage,
        known,
        tally: Tally::default(),
        is_verbose: arguments.verbose,
    };

    let mut complaints = Vec::new();
    match arguments.task {
        Task::Cases { only } => {
            let count = suite.run_cases(&mut runner, &only)?;
            let (apis, versions) = (runner.coverage.served.len(), runner.coverage.versions().len());
            println!("{count} cases; Corelane serves {apis} APIs in {versions} versions");
            if only.is_empty() {
                complaints = runner.coverage.gaps();
                let gone = runner.known.never_seen().into_iter();
                complaints.extend(gone.map(|it| format!("listed, but did not occur: {it}")));
            }
        }
        Task::Random { first_seed, seeds, length } => {
            for seed in (first_seed..=u64::MAX).take(seeds as usize) {
                suite.run_random(&mut runner, seed, length)?;
            }
            println!("{seeds} seeds from {first_seed}, of {length} operations each");
        }
    }
    Ok(report(&runner, &complaints))
}

fn report(runner: &Runner, complaints: &[String]) -> ExitCode {
    let Tally { runs, runs_cut_short, requests, findings } = &runner.tally;
    let short = |line: &str| line.chars().take(MAX_LINE_CHARS).collect::<String>();
    for ((case, step), lines) in findings {
        println!("\n{case}: {}", short(step));
        lines.iter().for_each(|(line, versions)| println!("    {versions:?} {}", short(line)));
    }
    complaints.iter().for_each(|complaint| println!("{complaint}"));
    println!(
        "{runs} runs ({runs_cut_short} cut short), {requests} requests to each system: {} steps \
         with unlisted differences (Kafka / Corelane); {} differences are listed",
        findings.len(),
        runner.known.count(),
    );
    if findings.is_empty() && complaints.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
