//! The `corelane` command line.

mod format;
mod local_cluster;
mod start;

use std::{
    env, fmt,
    io::{self, IsTerminal},
    process::ExitCode,
};

use clap::{Parser, Subcommand};
use tracing::Level;
use tracing_subscriber::fmt::{
    format::Writer,
    time::{FormatTime, SystemTime},
};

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
    /// Give a node's folders their cluster id ahead of its first start, which is optional
    Format(format::Arguments),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Arguments { command, log_level } = Arguments::parse();
    let outcome = match command {
        Command::Start(arguments) => {
            log_to_stderr(log_level, LineStart(arguments.launched_as));
            start::run(&arguments, log_level)
        }
        Command::Format(arguments) => {
            log_to_stderr(log_level, LineStart(None));
            format::run(arguments)
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}

/// The time, and the node if several share the terminal.
struct LineStart(Option<u16>);

impl FormatTime for LineStart {
    fn format_time(&self, line: &mut Writer<'_>) -> fmt::Result {
        SystemTime.format_time(line)?;
        self.0.map_or(Ok(()), |node| write!(line, " node-{node}"))
    }
}

fn log_to_stderr(level: Level, line_start: LineStart) {
    let colour_is_welcome = env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_ansi(colour_is_welcome && io::stderr().is_terminal())
        .with_timer(line_start)
        .with_target(false)
        .with_max_level(level)
        // Reporting a closed stderr on stderr would panic.
        .log_internal_errors(false)
        .init();
}
