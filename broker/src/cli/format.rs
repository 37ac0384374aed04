//! `corelane format`, for scripts that run `kafka-storage format`.

use std::{convert::Infallible, path::PathBuf};

use corelane_protocol::{BrokerId, Uuid};
use corelane_quorum::MemberId;

use super::start::{StartError, load_config};
use crate::{
    config::{Address, Secret},
    node::format::{FirstVoters, FormatError, format},
    platform::{self, CoreSpec},
};

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// The node's server.properties
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,
    /// The cluster's id, as `kafka-storage random-uuid` prints one
    #[arg(short = 't', long, value_name = "ID", value_parser = parse_uuid)]
    cluster_id: Uuid,
    /// Make this controller the only voter
    #[arg(short, long, group = "voters")]
    standalone: bool,
    /// The first voters, this controller among them
    #[arg(short = 'I', long, group = "voters", value_name = "ID@HOST:PORT:DIRECTORY_ID,...")]
    #[arg(value_delimiter = ',', value_parser = parse_controller)]
    initial_controllers: Vec<(MemberId, Address)>,
    /// Found or join the cluster at the first start, which is the default
    #[arg(short = 'N', long, group = "voters")]
    no_initial_controllers: bool,
    /// A first user, like 'SCRAM-SHA-256=[name=admin,password=...]'; may be repeated. Give every
    /// controller the same ones
    #[arg(short = 'S', long, value_name = "MECHANISM=[FIELDS]", value_parser = hide)]
    add_scram: Vec<Secret>,
    /// Succeed if the folders already belong to this cluster
    #[arg(short = 'g', long)]
    ignore_formatted: bool,
}

pub(super) fn run(arguments: Arguments) -> Result<(), StartError> {
    let config = load_config(Some(&arguments.config), &[])?;
    let voters = match arguments.initial_controllers {
        _ if arguments.standalone => FirstVoters::ThisNode,
        listed if listed.is_empty() => FirstVoters::NotYetKnown,
        listed => FirstVoters::Listed(listed),
    };
    let (core, id) = (CoreSpec { name: "format".to_owned(), cpu: None }, arguments.cluster_id);
    let formatted = async |io| format(&io, &config, id, voters, &arguments.add_scram).await;
    match platform::run_main_core(config.io_engine, core, formatted)
        .map_err(StartError::Platform)?
    {
        Ok(()) => tracing::info!("formatted node {} for cluster {id}", config.node_id),
        Err(FormatError::AlreadyFormatted { dir }) if arguments.ignore_formatted => {
            tracing::info!("{} is already formatted", dir.display());
        }
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

/// clap would quote a value that is refused here.
fn hide(text: &str) -> Result<Secret, Infallible> {
    Ok(Secret::new(text))
}

pub(super) fn parse_uuid(text: &str) -> Result<Uuid, &'static str> {
    let id = text.parse().ok().filter(|id| *id != Uuid::ZERO);
    id.ok_or("an id is 22 characters of URL-safe base64, like MkU3OEVBNTcwNTJENDM2Qg")
}

fn parse_controller(text: &str) -> Result<(MemberId, Address), &'static str> {
    const FORM: &str = "write each as id@host:port:directory-id";
    let (node, rest) = text.trim().split_once('@').ok_or(FORM)?;
    let (address, directory) = rest.rsplit_once(':').ok_or(FORM)?;
    let node = BrokerId(node.parse().ok().filter(|id| *id >= 0).ok_or(FORM)?);
    let address = Address::parse(address).filter(|it| !it.host.is_empty()).ok_or(FORM)?;
    Ok((MemberId { node, directory: parse_uuid(directory)? }, address))
}
