//! The commands that talk to a running cluster.

#![expect(
    clippy::disallowed_methods,
    reason = "a command runs on no core, and outside the simulator"
)]

mod cluster;
mod consume;
mod group;
mod membership;
mod output;
mod produce;
mod records;
mod topic;

use super::client::{ClientOptions, Failure};

#[derive(Debug, clap::Subcommand)]
pub(super) enum Command {
    /// Create, list, describe and delete topics
    Topic(WithAction<topic::Action>),
    /// Send each line of the standard input as a record
    Produce(WithArguments<produce::Arguments>),
    /// Print a topic's records, one a line
    Consume(WithArguments<consume::Arguments>),
    /// List consumer groups, and show their lag
    Group(WithAction<group::Action>),
    /// Show the state of the cluster
    Cluster(WithAction<cluster::Action>),
}

#[derive(Debug, clap::Args)]
pub(super) struct WithAction<A: clap::Subcommand> {
    #[command(subcommand)]
    action: A,
    #[command(flatten)]
    options: ClientOptions,
}

#[derive(Debug, clap::Args)]
pub(super) struct WithArguments<A: clap::Args> {
    #[command(flatten)]
    arguments: A,
    #[command(flatten)]
    options: ClientOptions,
}

pub(super) fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Topic(it) => topic::run(it.action, &it.options),
        Command::Produce(it) => produce::run(&it.arguments, &it.options),
        Command::Consume(it) => consume::run(&it.arguments, &it.options),
        Command::Group(it) => group::run(it.action, &it.options),
        Command::Cluster(it) => cluster::run(&it.action, &it.options),
    }
}
