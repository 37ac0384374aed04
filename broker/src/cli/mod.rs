//! The `corelane` command line.

mod check;
mod environment;
mod format;
mod local_cluster;
mod log_options;
mod start;
mod top;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::log_options::LogOptions;
use crate::logging;

/// A thread-per-core message broker that speaks the Apache Kafka protocol.
#[derive(Debug, Parser)]
#[command(name = "corelane", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    log: LogOptions,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run a node until SIGTERM or Ctrl-C
    Start(start::Arguments),
    /// Check a settings file and this host, and show where the cores would run
    Check(check::Arguments),
    /// Give a node's folders their cluster id ahead of its first start, which is optional
    Format(format::Arguments),
    /// Watch a node's cores, hottest partitions, latency and lag
    Top(top::Arguments),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Arguments { command, log } = Arguments::parse();
    let outcome = match command {
        Command::Start(arguments) => {
            log.start(arguments.launched_as);
            start::run(&arguments, log)
        }
        Command::Check(arguments) => return check::run(&arguments),
        Command::Format(arguments) => {
            log.start(None);
            format::run(arguments)
        }
        Command::Top(arguments) => return top::main(arguments),
    };
    let code = match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    };
    logging::flush();
    code
}
