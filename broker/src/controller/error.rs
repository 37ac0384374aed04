//! Why a controller cannot start, or cannot go on.

use std::{
    io,
    path::{Path, PathBuf},
};

use corelane_protocol::{BrokerId, Uuid};
use corelane_quorum::{FormatError, MemberId, Refusal, log_file::Damage};

use crate::{config::Address, node::data_dir::DataDirError};

#[derive(Debug, thiserror::Error)]
pub(crate) enum ControllerError {
    #[error("cannot use {path}: {source}")]
    Io { path: PathBuf, source: io::Error },
    #[error(
        "{path} cannot be replayed: {cause}. It lists the topics, so the node does not start \
         without it and has left it as it is; restore it from a backup. The folders of topics \
         that are newer than the backup are then set aside"
    )]
    Unreadable { path: PathBuf, cause: String },
    #[error(
        "{what} was written by another release: {cause}; run the release of Corelane that the \
         cluster has been upgraded to"
    )]
    OtherRelease { what: String, cause: FormatError },
    #[error(
        "{path} is missing, although this node has run before. It lists the topics; point \
         metadata.log.dir at the folder that holds it, or restore it from a backup. The folders \
         of topics that are newer than the backup are then set aside"
    )]
    Missing { path: PathBuf },
    #[error(
        "{path} belongs to cluster {found}, but meta.properties names cluster {expected}; point \
         metadata.log.dir and log.dirs at the folders of one node"
    )]
    OtherCluster { path: PathBuf, found: Uuid, expected: Uuid },
    #[error(
        "{path} was written by node {} with directory.id={}, which is not what meta.properties \
         in its data folder says; put back the meta.properties that belongs to it",
        owner.node,
        owner.directory
    )]
    OtherMember { path: PathBuf, owner: MemberId },
    #[error(
        "this node's data belongs to cluster {own}, but the controllers, such as the one at {at}, \
         form cluster {theirs}; name this node's own cluster in controller.quorum.voters or \
         controller.quorum.bootstrap.servers, or give it empty log.dirs to join theirs"
    )]
    Stranger { own: Uuid, theirs: Uuid, at: Address },
    #[error(
        "another node with node.id={id} is running in this cluster; give this one an id of its \
         own and empty log.dirs, or stop the other"
    )]
    IdInUse { id: BrokerId },
    #[error("the controller did not register this broker: {0}")]
    Registration(#[from] Refusal),
    #[error(transparent)]
    DataDir(#[from] DataDirError),
}

impl ControllerError {
    pub(super) fn unreadable(path: &Path, cause: FormatError) -> Self {
        match cause.needs_other_release() {
            true => Self::OtherRelease { what: path.display().to_string(), cause },
            false => Self::Unreadable { path: path.to_owned(), cause: cause.to_string() },
        }
    }

    pub(super) fn damaged(path: &Path, damage: Damage) -> Self {
        match damage.cause.needs_other_release() {
            true => Self::unreadable(path, damage.cause),
            false => Self::Unreadable { path: path.to_owned(), cause: damage.to_string() },
        }
    }
}
