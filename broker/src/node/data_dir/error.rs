//! Why a node refuses its data folders.

use std::{
    io,
    path::{Path, PathBuf},
};

use corelane_protocol::{BrokerId, Uuid};

#[derive(Debug, thiserror::Error)]
pub(crate) enum DataDirError {
    #[error(
        "{dir} is in use: its .lock is held by another process, or the settings name it twice; \
         stop that process, or give this node a folder of its own in log.dirs"
    )]
    Held { dir: PathBuf },
    #[error(
        "{dir} was written by Apache Kafka (it holds {evidence}), and Corelane cannot take it \
         over; point log.dirs and metadata.log.dir at other folders, and copy topics with a client"
    )]
    WrittenByKafka { dir: PathBuf, evidence: String },
    #[error(
        "{file} has format version {found}, but this Corelane reads only up to {known}; \
         run the newer Corelane that wrote it"
    )]
    NewerFormat { file: PathBuf, found: u32, known: u32 },
    #[error(
        "{dir} holds the data of node {found}, but node.id is {configured}; \
         set node.id={found}, or point log.dirs at this node's own folder"
    )]
    WrongNode { dir: PathBuf, found: BrokerId, configured: BrokerId },
    #[error(
        "{dir} belongs to cluster {found}, but this node's other data belongs to cluster \
         {expected}; list only one cluster's folders in log.dirs and metadata.log.dir"
    )]
    WrongCluster { dir: PathBuf, found: Uuid, expected: Uuid },
    #[error(
        "{first} and {second} are one folder, or one is a copy of the other; \
         list it once, and spell it alike in log.dirs and metadata.log.dir"
    )]
    SameFolder { first: PathBuf, second: PathBuf },
    #[error(
        "the metadata log is in {found}, but the settings put it in {configured}; \
         set metadata.log.dir={found}"
    )]
    MetadataElsewhere { found: PathBuf, configured: PathBuf },
    #[error(
        "{data} holds a cluster's data, but {configured} lacks the metadata log that names its \
         topics; mount that folder, or set metadata.log.dir to the one that has the log"
    )]
    MetadataMissing { data: PathBuf, configured: PathBuf },
    #[error("{file} is damaged: {problem}; repair it, or restore it from a backup")]
    Damaged { file: PathBuf, problem: String },
    #[error(
        "cannot {action} {path}: {source}; \
         log.dirs and metadata.log.dir must name folders that this user can write to"
    )]
    Io { action: &'static str, path: PathBuf, source: io::Error },
}

pub(super) fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> DataDirError {
    move |source| DataDirError::Io { action, path: path.to_owned(), source }
}
