//! The `corelane` command line.

mod start;

use std::{
    env,
    io::{self, IsTerminal},
    process::ExitCode,
};

use clap::{Parser, Subcommand};
use tracing::Level;

/// A thread-per-core message broker that speaks the Apache Kafka protocol.
#[derive(Debug, Parser)]
#[command(name = "corelane", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The least severe messages to log: error, warn, info, debug or trace
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run a node until SIGTERM or Ctrl-C
    Start(start::Arguments),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    log_to_stderr(arguments.log_level);
    let outcome = match arguments.command {
        Command::Start(arguments) => start::run(&arguments),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn log_to_stderr(level: Level) {
    let colour_is_welcome = env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_ansi(colour_is_welcome && io::stderr().is_terminal())
        .with_target(false)
        .with_max_level(level)
        // Reporting a closed stderr on stderr would panic.
        .log_internal_errors(false)
        .init();
}
