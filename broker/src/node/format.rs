//! Gives fresh data folders their cluster ahead of the first start.

use std::path::PathBuf;

use corelane_protocol::{BrokerId, Uuid};
use corelane_quorum::{
    Endpoint, Member, MemberId, Stored,
    scram::{DecoyKey, ScramReset, ScramUsers},
};

use super::data_dir::{DataDirError, open_data_dirs_with_id};
use crate::{
    config::{Address, Config, Secret},
    controller::{self, ControllerError},
    platform::Io,
    security::sasl::parse_first_user,
};

#[derive(Debug)]
pub(crate) enum FirstVoters {
    /// The node founds or joins its cluster when it starts.
    NotYetKnown,
    ThisNode,
    Listed(Vec<(MemberId, Address)>),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum FormatError {
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    #[error(transparent)]
    Controller(#[from] ControllerError),
    #[error("{dir} is already formatted; add --ignore-formatted to leave it as it is")]
    AlreadyFormatted { dir: PathBuf },
    #[error(
        "--standalone and --initial-controllers are for a controller with a listener of its own; \
         set process.roles and controller.listener.names, or leave the option out"
    )]
    NoController,
    #[error("--initial-controllers must name each node once, and node {0} among them")]
    NotListed(BrokerId),
    #[error(
        "{dir} already has the directory id {found}; put that in --initial-controllers, or empty \
         the folder"
    )]
    OtherDirectory { dir: PathBuf, found: Uuid },
    #[error("--add-scram: {0}")]
    User(&'static str),
}

pub(crate) async fn format(
    io: &Io,
    config: &Config,
    cluster_id: Uuid,
    voters: FirstVoters,
    users: &[Secret],
) -> Result<(), FormatError> {
    let users = first_users(io, users, matches!(voters, FirstVoters::Listed(_)))?;
    let own_endpoint = || {
        let listener = config.controller_listener();
        let endpoint = listener.and_then(|it| config.controller_endpoint(it.port, &io.host_name()));
        endpoint.ok_or(FormatError::NoController)
    };
    let mut me = MemberId { node: config.node_id, directory: io.random_uuid() };
    let mut members = Vec::new();
    match &voters {
        FirstVoters::NotYetKnown => {}
        FirstVoters::ThisNode => members.push(voter(me, own_endpoint()?)),
        FirstVoters::Listed(listed) => {
            let name = own_endpoint()?.name;
            for (id, Address { host, port }) in listed.iter().cloned() {
                members.push(voter(id, Endpoint { name: name.clone(), host, port }));
            }
            let count_of = |node| members.iter().filter(|member| member.id.node == node).count();
            let own = members.iter().find(|member| member.id.node == me.node);
            let own = own.filter(|_| members.iter().all(|member| count_of(member.id.node) == 1));
            me = own.ok_or(FormatError::NotListed(me.node))?.id;
        }
    }

    let mut dirs = open_data_dirs_with_id(io, config, Some(me.directory)).await?;
    let (dir, found) = (dirs.metadata_dir.path.clone(), dirs.metadata_dir.id);
    if dirs.cluster_id.is_some() {
        dirs.adopt_cluster(io, cluster_id).await?;
        return Err(FormatError::AlreadyFormatted { dir });
    }
    let stored = match voters {
        FirstVoters::NotYetKnown => Stored::unjoined(cluster_id),
        FirstVoters::Listed(_) if found != me.directory => {
            return Err(FormatError::OtherDirectory { dir, found });
        }
        FirstVoters::Listed(_) => Stored::founding(cluster_id, members),
        FirstVoters::ThisNode => {
            members[0].id.directory = found;
            Stored::founding(cluster_id, members)
        }
    };
    Ok(controller::format(io, &mut dirs, cluster_id, &stored.with_users(&users)).await?)
}

fn first_users(io: &Io, given: &[Secret], is_provisional: bool) -> Result<ScramUsers, FormatError> {
    let users = given.iter().map(|text| parse_first_user(text.expose(), io.random_uuid()));
    let credentials: Vec<_> = users.collect::<Result<_, _>>().map_err(FormatError::User)?;
    let decoy_key = DecoyKey(if credentials.is_empty() { Uuid::ZERO } else { io.random_uuid() });
    Ok(ScramReset { credentials, decoy_key, is_provisional }.into())
}

fn voter(id: MemberId, endpoint: Endpoint) -> Member {
    Member { id, votes: true, endpoints: vec![endpoint] }
}
