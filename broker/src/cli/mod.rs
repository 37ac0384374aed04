//! The `corelane` command line.

mod check;
mod client;
mod environment;
mod everyday;
mod format;
mod local_cluster;
mod log_options;
mod start;
mod top;
mod verify;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{CommandFactory, Parser, Subcommand};

use self::{client::Failure, log_options::LogOptions};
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
    #[command(flatten)]
    Everyday(everyday::Command),
    /// Check stored data
    #[command(subcommand)]
    Log(verify::Action),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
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
        Command::Everyday(command) => return conclude(everyday::run(command)),
        Command::Log(action) => return conclude(verify::run(&action)),
        Command::Completions { shell } => return conclude(print_completions(shell)),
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

fn print_completions(shell: clap_complete::Shell) -> Result<(), Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "corelane", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// For the commands that keep no log.
fn conclude(outcome: Result<(), Failure>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // As after `| head`.
        Err(Failure::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
            ExitCode::SUCCESS
        }
        Err(failure) => {
            // A broker wrote part of it.
            eprintln!("error: {}", failure.to_string().replace(char::is_control, " "));
            ExitCode::FAILURE
        }
    }
}
