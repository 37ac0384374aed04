//! The `corelane-campaign` command: long runs of real broker processes.

mod clock;
mod faults;
mod history;
mod nodes;
mod run;
mod sandbox;
mod soak;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Long runs of real broker processes: under faults, and under churn
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run three nodes under load and seeded faults, and check what the clients saw
    Faults(faults::Options),
    /// Run three nodes under churn, and check that their use of resources levels off
    Soak(soak::Options),
    /// Check the histories that `faults` has left
    Check {
        /// The folder `histories` of a run
        dir: PathBuf,
        /// How many acknowledged records, commits, aborts and live reads there must be, of each
        #[arg(long, value_name = "COUNT", default_value_t = 10)]
        at_least: usize,
    },
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Faults(options) => faults::run(&options),
        Command::Soak(options) => soak::run(&options),
        Command::Check { dir, at_least } => history::judge(&dir, at_least),
    }
}

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
