//! From the data folders to a controller that is part of its cluster and has registered this broker.

use std::{path::PathBuf, rc::Rc, sync::Arc, time::Duration};

use corelane_protocol::Uuid;
use corelane_quorum::{
    Endpoint, Image, Levels, MemberId, Node, Registration, Request, Stored, peer::Hello,
};

use super::{
    Controller, ControllerClient, ControllerError,
    driver::{Driver, Parts},
    join,
    metadata_log::{self, MetadataLog},
    network::Network,
    peers::Peers,
    published::Published,
};
use crate::{
    config::{Config, Role},
    node::data_dir::{DataDirs, PreviousRun},
    platform::{Io, Listener},
    security::Authorizer,
    transport::Transport,
};

/// Where this node is reached.
#[derive(Default)]
pub(crate) struct Listening {
    pub broker: Vec<Endpoint>,
    pub controller: Option<(Listener, Endpoint)>,
}

/// Replays the metadata log, or founds or joins a cluster if there is none. Returns once there is
/// an image, which for a broker takes a working quorum. Safe to cancel.
pub(crate) async fn start(
    io: Io,
    config: Arc<Config>,
    transport: Arc<Transport>,
    dirs: &mut DataDirs,
    listening: Listening,
) -> Result<Controller, ControllerError> {
    let (listener, endpoint) = listening.controller.unzip();
    let levels = Levels::KNOWN;
    #[cfg(test)]
    let levels = super::cluster_tests::pretended_levels(config.node_id).unwrap_or(levels);
    let me = Hello {
        levels,
        id: MemberId { node: config.node_id, directory: dirs.metadata_dir.id },
        incarnation: io.random_uuid(),
        endpoint,
        heartbeat_ms: config.heartbeat_interval().as_millis() as u32,
    };
    let opened = open_log(&io, dirs, levels).await?;

    let ((commands, command_inbox), (events, mut event_inbox)) = (io.mailbox(), io.mailbox());
    let client = ControllerClient { commands, shared: Arc::default(), broker: me.id.node };
    let authorizer = Rc::new(Authorizer::new(&io, &config));
    let network = Network::new(
        io.clone(),
        transport.clone(),
        me.clone(),
        config.session_timeout(),
        events.clone(),
        authorizer.clone(),
    );
    let accepting = listener.map(|listener| network.accept(listener, &config, client.clone()));
    let mut peers = Peers::new(network, &config, accepting);
    let (log, stored) = match opened {
        Some(opened) if opened.1.has_joined() => opened,
        formatted => {
            let image = formatted.and_then(|(_, stored)| stored.snapshot.image().ok());
            let users = image.map(|image| image.scram().clone()).unwrap_or_default();
            peers.admit_users(&users);
            let joining = join::found_or_join(
                &io,
                &config,
                dirs.cluster_id,
                &users,
                &mut peers,
                &mut event_inbox,
            );
            let stored = joining.await?;
            (create_log(&io, dirs, &stored).await?, stored)
        }
    };
    let path = log.path();
    let node =
        Node::new(me.id, stored, io.random()).map_err(|e| ControllerError::unreadable(&path, e))?;
    peers.admit_users(node.image().scram());
    check_owner(node.image(), &config, dirs, me.id, path)?;
    dirs.adopt_cluster(&io, node.image().cluster_id()).await?;

    let is_whole_cluster =
        !node.needs_ticks() && node.image().brokers().all(|it| it.id == me.id.node);
    let registration = config.process_roles.contains(&Role::Broker).then(|| Registration {
        cluster_id: node.image().cluster_id(),
        id: me.id.node,
        incarnation: me.incarnation,
        endpoints: listening.broker,
        rack: config.broker_rack.clone(),
        directories: dirs.log_dirs.iter().map(|dir| dir.id).collect(),
        may_have_lost_data: matches!(dirs.previous_run, PreviousRun::Fresh | PreviousRun::Lost),
        stopped_at: (dirs.previous_run == PreviousRun::Clean).then(|| node.stored().last_index()),
        missing: dirs.missing.clone(),
        skips_fence: is_whole_cluster,
    });
    let has_logins = transport.logins.gate(config.controller_listener_name()).is_some();
    if registration.is_none() && (authorizer.is_on() || has_logins) {
        io.spawn(catch_up(io.clone(), client.clone(), authorizer.clone()));
    }
    let (published, shared) = (Rc::<Published>::default(), client.shared.clone());
    let controller = Controller {
        io: io.clone(),
        published: published.clone(),
        events: events.clone(),
        client,
        transport,
        log_at_start: registration.is_some().then(|| node.stored().clone()).into(),
    };
    let parts = Parts { node, log, peers, registration, published, shared, events, authorizer };
    io.spawn(Driver::new(io.clone(), config, parts).run(command_inbox, event_inbox));
    let started = controller.published.until(|published| {
        published.take_failure().map(Err).or(published.has_published().then_some(Ok(())))
    });
    started.await.map(|()| controller)
}

/// The ACLs and users on this node's disk may have been revoked since. A broker's registration
/// shows when they are current; a node that is only a controller has to ask.
async fn catch_up(io: Io, client: ControllerClient, authorizer: Rc<Authorizer>) {
    while !client.shared.is_closed() {
        if client.change(&io, Request::Sync, 0).await.is_ok() {
            return authorizer.mark_loaded();
        }
        io.sleep(Duration::from_millis(100)).await;
    }
}

/// Gives fresh folders their cluster, and `stored` as their metadata log.
pub(crate) async fn format(
    io: &Io,
    dirs: &mut DataDirs,
    cluster_id: Uuid,
    stored: &Stored,
) -> Result<(), ControllerError> {
    create_log(io, dirs, stored).await?;
    Ok(dirs.adopt_cluster(io, cluster_id).await?)
}

/// The log is made before the folders adopt its cluster, so a start may die in between.
async fn open_log(
    io: &Io,
    dirs: &DataDirs,
    levels: Levels,
) -> Result<Option<(MetadataLog, Stored)>, ControllerError> {
    let dir = &dirs.metadata_dir.path;
    match MetadataLog::open(io, dir, levels).await? {
        None if dirs.cluster_id.is_some() => {
            Err(ControllerError::Missing { path: metadata_log::path_in(dir) })
        }
        opened => Ok(opened),
    }
}

async fn create_log(
    io: &Io,
    dirs: &DataDirs,
    stored: &Stored,
) -> Result<MetadataLog, ControllerError> {
    let dir = &dirs.metadata_dir.path;
    let created = MetadataLog::create(io, dir, stored).await;
    created.map_err(|source| ControllerError::Io { path: metadata_log::path_in(dir), source })
}

fn check_owner(
    image: &Image,
    config: &Config,
    dirs: &DataDirs,
    me: MemberId,
    path: PathBuf,
) -> Result<(), ControllerError> {
    let found = image.cluster_id();
    if let Some(expected) = dirs.cluster_id.filter(|id| *id != found) {
        return Err(ControllerError::OtherCluster { path, found, expected });
    }
    match image.members() {
        [only] if config.runs_alone() && only.id.node == me.node && only.id != me => {
            Err(ControllerError::OtherMember { path, owner: only.id })
        }
        _ => Ok(()),
    }
}
