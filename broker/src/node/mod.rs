//! Start-up, core placement and shutdown.

mod accept;
mod cores;
pub(crate) mod data_dir;
pub(crate) mod layout;
mod leftovers;
mod placement;

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use corelane_storage::{StorageError, journal};
use futures_lite::future;

use self::{
    accept::Listeners, cores::RunningCores, data_dir::DataDirError, layout::Layout,
    leftovers::Leftovers, placement::Placement,
};
use crate::{
    config::Config,
    controller::{self, ControllerError},
    platform::Io,
};

/// Rings, listeners, locks, journals, the metadata log and short-lived opens.
const OTHER_FILES_PER_CORE: usize = 32;

#[derive(Debug, thiserror::Error)]
pub(crate) enum NodeError {
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    #[error(transparent)]
    Controller(#[from] ControllerError),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(
        "cannot listen on {address}: {source}; stop whatever uses that port, or change listeners"
    )]
    Listen { address: String, source: io::Error },
    #[error("cannot start {name}: {source}")]
    Core { name: String, source: io::Error },
    #[error(
        "{first} and {second} hold the same partition; move the outdated one out of the log folders"
    )]
    TwoFolders { first: PathBuf, second: PathBuf },
}

/// Runs a node on the controller core until a signal stops it.
pub(crate) async fn run(io: Io, config: Arc<Config>, layout: Layout) -> Result<(), NodeError> {
    // First, so that a port in use leaves the folders untouched.
    let listeners = Listeners::bind(&io, &config).await?;
    let mut dirs = data_dir::open_data_dirs(&io, &config).await?;
    let controller = controller::start(
        io.clone(),
        config.clone(),
        &mut dirs,
        listeners.advertised(&io, &config),
    )
    .await?;
    let image = controller.next_image().await;

    let files = FileShares::of(io.open_file_limit(), layout.cores.len());
    let mut placement = Placement::new(config.clone(), layout.cores.len(), &image);
    let (report_disk_failure, mut disk_failures) = io.mailbox();
    let cores = RunningCores::start(
        &io,
        &config,
        &layout,
        controller.client(),
        placement.view(),
        files.storage_per_core,
        report_disk_failure,
    )
    .await?;

    let mut leftovers = Leftovers::find(&io, &config).await?;
    let plan = placement.advance(&image, &mut leftovers);
    leftovers.clear_away(&io).await;
    let all_recovered = cores.publish(plan).await;
    if all_recovered {
        remove_journals(&io, &config).await?;
    }
    dirs.mark_running(&io).await?;
    controller.image_applied(&image);
    announce(&io, &config, &layout, &listeners);

    let stop = async {
        listeners
            .accept_during(&io, &config, cores.mailboxes(), files.connections, io.shutdown_signal())
            .await;
        tracing::info!("shutting down");
        controller.stop().await;
    };
    let follow_metadata = async {
        loop {
            let image = controller.next_image().await;
            cores.publish(placement.advance(&image, &mut Leftovers::default())).await;
            controller.image_applied(&image);
        }
    };
    let record_disk_failure = async {
        disk_failures.recv().await;
        while dirs.mark_disk_failure(&io).await.is_err() {
            io.sleep(Duration::from_secs(1)).await;
        }
        future::pending().await
    };
    future::or(stop, future::or(follow_metadata, record_disk_failure)).await;

    if cores.stop().await && all_recovered {
        remove_journals(&io, &config).await?;
        dirs.mark_clean_shutdown(&io).await?;
    }
    tracing::info!("stopped");
    Ok(())
}

async fn remove_journals(io: &Io, config: &Config) -> Result<(), StorageError> {
    for log_dir in &config.log_dirs {
        journal::remove_all(io, log_dir).await?;
    }
    Ok(())
}

fn announce(io: &Io, config: &Config, layout: &Layout, listeners: &Listeners) {
    for core in layout.cores.iter().chain([&layout.controller]) {
        match core.cpu {
            Some(cpu) => tracing::info!("{} runs on CPU {cpu}", core.name),
            None => tracing::info!("{} runs on any CPU", core.name),
        }
    }
    let (node, cores, engine) = (config.node_id, layout.cores.len(), io.engine_name());
    tracing::info!(%node, cores, engine, "listening on {listeners}");
}

/// Splits the process's file limit, so that no crowd of clients can keep storage from its files.
struct FileShares {
    storage_per_core: usize,
    connections: usize,
}

impl FileShares {
    fn of(limit: usize, cores: usize) -> Self {
        let usable = limit.saturating_sub(OTHER_FILES_PER_CORE * (cores + 1)).max(limit / 2);
        Self { storage_per_core: usable / 2 / cores, connections: usable / 2 }
    }
}
