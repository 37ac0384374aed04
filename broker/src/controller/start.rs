//! From the data folders to a controller that leads and has registered this broker.

use std::{
    fmt::Display,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use corelane_protocol::Uuid;
use corelane_quorum::{
    Endpoint, Member, MemberId, Node, Refusal, Registration, Reply, Request, Stored,
};

use super::{
    Controller, ControllerClient,
    client::{Queue, refusal_in},
    driver::Driver,
    metadata_log::{self, MetadataLog},
};
use crate::{
    config::Config,
    node::data_dir::{DataDirError, DataDirs},
    platform::Io,
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum ControllerError {
    #[error("cannot use {path}: {source}")]
    Io { path: PathBuf, source: io::Error },
    #[error(
        "{path} cannot be replayed: {cause}. It lists the topics, so the node does not start \
         without it and has left it as it is; restore it from a backup"
    )]
    Unreadable { path: PathBuf, cause: String },
    #[error(
        "{path} is missing, although this node has run before. It lists the topics; point \
         metadata.log.dir at the folder that holds it, or restore it from a backup"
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
    #[error("the controller did not register this broker: {0}")]
    Registration(#[from] Refusal),
    #[error(transparent)]
    DataDir(#[from] DataDirError),
}

impl ControllerError {
    pub(super) fn unreadable(path: &Path, cause: impl Display) -> Self {
        Self::Unreadable { path: path.to_owned(), cause: cause.to_string() }
    }
}

/// Replays the metadata log, or founds a cluster if there is none. The election and the
/// registration share one sync.
pub(crate) async fn start(
    io: Io,
    config: Arc<Config>,
    dirs: &mut DataDirs,
    endpoints: Vec<Endpoint>,
) -> Result<Controller, ControllerError> {
    let me = MemberId { node: config.node_id, directory: dirs.metadata_dir.id };
    let (log, stored) = open_or_found(&io, dirs, me).await?;
    let path = log.path();
    let node =
        Node::new(me, stored, io.random()).map_err(|e| ControllerError::unreadable(&path, e))?;
    let cluster_id = node.image().cluster_id();
    if let Some(expected) = dirs.cluster_id.filter(|id| *id != cluster_id) {
        return Err(ControllerError::OtherCluster { path, found: cluster_id, expected });
    }
    if let Some(other) = node.stored().snapshot.members.iter().find(|member| member.id != me) {
        return Err(ControllerError::OtherMember { path, owner: other.id });
    }
    dirs.adopt_cluster(&io, cluster_id).await?;

    let registration = Request::RegisterBroker(Registration {
        cluster_id,
        id: me.node,
        incarnation: io.random_uuid(),
        endpoints,
        rack: config.broker_rack.clone(),
        directories: dirs.log_dirs.iter().map(|dir| dir.id).collect(),
    });
    let mut driver = Driver::new(io.clone(), config, node, log);
    let broker_epoch = match driver.propose(&registration)?.0 {
        Reply::BrokerRegistered { epoch } => epoch,
        other => return Err(refusal_in(other).into()),
    };
    driver.settle().await.map_err(|source| ControllerError::Io { path, source })?;

    let (commands, inbox) = io.mailbox();
    let (queue, published) = (Arc::new(Queue::default()), driver.published());
    io.spawn(driver.run(inbox, queue.clone()));
    let client = ControllerClient { commands, queue, broker: me.node, broker_epoch };
    Ok(Controller { published, client })
}

/// The log is founded before the folders adopt its cluster, so a start may die in between.
async fn open_or_found(
    io: &Io,
    dirs: &DataDirs,
    me: MemberId,
) -> Result<(MetadataLog, Stored), ControllerError> {
    let dir = &dirs.metadata_dir.path;
    let path = metadata_log::path_in(dir);
    match MetadataLog::open(io, dir).await? {
        Some(opened) => return Ok(opened),
        None if dirs.cluster_id.is_some() => return Err(ControllerError::Missing { path }),
        None => {}
    }
    let founder = Member { id: me, votes: true, endpoints: Vec::new() };
    let stored = Stored::founding(io.random_uuid(), vec![founder]);
    let log = MetadataLog::create(io, dir, &stored).await;
    Ok((log.map_err(|source| ControllerError::Io { path, source })?, stored))
}
