//! Start-up, core placement and shutdown.

mod accept;
pub(crate) mod balance;
mod broker;
mod cores;
pub(crate) mod data_dir;
mod disks;
pub(crate) mod format;
pub(crate) mod layout;
mod leftovers;
mod placement;
mod undecided;

use std::{io, path::PathBuf, sync::Arc};

use corelane_storage::StorageError;
use futures_lite::future;

pub(crate) use self::accept::listen_once_free;
use self::{
    accept::Listeners, broker::run_broker, data_dir::DataDirError, disks::Disks, layout::Layout,
};
use crate::{
    admin::{Admin, AdminError, Stage},
    config::{Config, Role},
    controller::{self, Controller, ControllerError, Listening},
    platform::Io,
    transport::{CertificateError, Transport},
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum NodeError {
    #[error(transparent)]
    Admin(#[from] AdminError),
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    #[error(transparent)]
    Controller(#[from] ControllerError),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Certificates(#[from] CertificateError),
    #[error(
        "cannot listen on {address}: {source}; stop whatever uses that port, or change listeners"
    )]
    Listen { address: String, source: io::Error },
    #[error("OAUTHBEARER has no keys: {0}; check sasl.oauthbearer.jwks.endpoint.url")]
    TokenKeys(io::Error),
    #[error("cannot start {name}: {source}")]
    Core { name: String, source: io::Error },
    #[error(
        "{first} and {second} hold the same partition; move the outdated one out of the log folders"
    )]
    TwoFolders { first: PathBuf, second: PathBuf },
}

/// Runs a node on the controller core until a signal stops it.
pub(crate) async fn run(io: Io, config: Arc<Config>, layout: Layout) -> Result<(), NodeError> {
    let transport = Transport::start(&io, &config).await?;
    transport.logins.start(&io).await.map_err(NodeError::TokenKeys)?;
    // Early, so that a port in use leaves the folders untouched.
    let listeners = Listeners::bind(&io, &config).await?;
    let mut listening = Listening { broker: listeners.advertised(&io, &config), controller: None };
    if let Some(wanted) = config.controller_listener() {
        let listener = accept::bind(&io, wanted).await?;
        let endpoint = config.controller_endpoint(listener.local_addr().port(), &io.host_name());
        listening.controller = endpoint.map(|endpoint| (listener, endpoint));
    }
    let told = listening
        .controller
        .as_ref()
        .map(|(bound, at)| format!("{}://{}", at.name, bound.local_addr()));
    let admin = Admin::start(&io, &config).await?;
    let mut disks = Disks::open(&io, &config).await?;
    admin.watch_disks(&disks.log_dirs);

    let started = async {
        Some(
            controller::start(io.clone(), config.clone(), transport, &mut disks.dirs, listening)
                .await,
        )
    };
    if let Some(controller) = future::or(started, signalled(&io)).await.transpose()? {
        admin.watch_controller(controller.onlooker());
        if config.process_roles.contains(&Role::Broker) {
            run_broker(io, config, layout, listeners, disks, controller, &admin).await?;
        } else {
            tracing::info!(node = %config.node_id, "listening on {}", told.unwrap_or_default());
            io.tell_service_manager("READY=1");
            admin.enter(Stage::Serving);
            run_controller(&io, controller).await?;
        }
    }
    tracing::info!("stopped");
    Ok(())
}

async fn signalled<T>(io: &Io) -> Option<T> {
    io.shutdown_signal().await;
    tracing::info!("shutting down");
    io.tell_service_manager("STOPPING=1");
    None
}

async fn run_controller(io: &Io, controller: Controller) -> Result<(), ControllerError> {
    let follow_metadata = async {
        loop {
            controller.image_applied(&controller.next_image().await);
        }
    };
    let failed = async { Some(controller.failure().await) };
    let failure = future::or(signalled(io), future::or(failed, follow_metadata)).await;
    controller.stop().await;
    failure.map_or(Ok(()), Err)
}
