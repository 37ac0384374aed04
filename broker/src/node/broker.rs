//! The life of a node with the broker role: recovery, serving, following the metadata, stopping.

use std::{cell::Cell, sync::Arc, time::Duration};

use corelane_storage::{StorageError, journal};
use futures_lite::future;

use super::{
    NodeError, accept::Listeners, balance::Balancer, cores::RunningCores, data_dir::DataDirs,
    layout::Layout, leftovers::Leftovers, placement::Placement, signalled, undecided::Undecided,
};
use crate::{
    admin::{Admin, Stage},
    config::Config,
    controller::Controller,
    platform::Io,
};

/// Rings, listeners, locks, journals, the metadata log and short-lived opens.
const OTHER_FILES_PER_CORE: usize = 32;

pub(super) async fn run_broker(
    io: Io,
    config: Arc<Config>,
    layout: Layout,
    listeners: Listeners,
    dirs: DataDirs,
    controller: Controller,
    admin: &Admin,
) -> Result<(), NodeError> {
    let image = controller.next_image().await;

    let files = FileShares::of(io.open_file_limit(), layout.cores.len());
    let mut placement = Placement::new(config.clone(), layout.cores.len(), &image);
    let (report_disk_failure, mut disk_failures) = io.mailbox();
    let cores = RunningCores::start(
        &io,
        &config,
        &layout,
        &controller,
        placement.view(),
        files.storage_per_core,
        report_disk_failure,
    )
    .await?;
    admin.watch_cores(cores.mailboxes());

    let mut leftovers = Leftovers::find(&io, &config, dirs.previous_run).await?;
    let plan = placement.advance(&image, &mut leftovers);
    leftovers.clear_away(&io).await;
    // Listed first, since a coordinator starts new journals as soon as its partition is open.
    let mut old_journals = Vec::new();
    for log_dir in &config.log_dirs {
        old_journals.push(journal::list(&io, log_dir).await?);
    }
    let all_recovered = cores.publish(plan).await;
    if all_recovered {
        for paths in &old_journals {
            journal::remove(&io, paths).await?;
        }
    }
    dirs.mark_running(&io).await?;

    let leave = async {
        signalled::<()>(&io).await;
        admin.enter(Stage::Stopping);
        if config.controlled_shutdown_enable {
            controller.leave().await;
        }
    };
    let latest_view = std::cell::RefCell::new(placement.view());
    let serve = async {
        // Until then Metadata would leave this broker out. Connections wait in the backlog.
        controller.unfenced().await;
        admin.enter(Stage::Serving);
        announce(&io, &config, &layout, &listeners);
        io.tell_service_manager("READY=1");
        listeners.accept(&io, &latest_view, cores.mailboxes(), files.connections).await
    };
    let follow_metadata = async {
        let (mut undecided, mut image) = (Undecided::new(config.node_id, &image), image);
        let mut balancer = Balancer::new(&io);
        loop {
            controller.image_applied(&image);
            let report = async {
                // A log that was offline may open at any time.
                loop {
                    let logs = undecided.logs(&io, cores.mailboxes(), &placement.view()).await;
                    let is_complete = logs.len() == undecided.count();
                    controller.report_logs(logs);
                    match is_complete {
                        true => return future::pending().await,
                        false => io.sleep(Duration::from_secs(1)).await,
                    }
                }
            };
            let next_image = future::or(controller.next_image(), report);
            let Some(next_image) = balancer.during(next_image, &cores, &placement).await else {
                balancer.make_moves(&cores, &mut placement).await;
                continue;
            };
            image = next_image;
            cores.publish(placement.advance(&image, &mut Leftovers::default())).await;
            latest_view.replace(placement.view());
        }
    };
    let has_disk_failed = Cell::new(false);
    let record_disk_failure = async {
        disk_failures.recv().await;
        has_disk_failed.set(true);
        while dirs.mark_disk_failure(&io).await.is_err() {
            io.sleep(Duration::from_secs(1)).await;
        }
        future::pending().await
    };
    let stop = async {
        let left = async {
            future::or(leave, serve).await;
            None
        };
        let failure = future::or(left, async { Some(controller.failure().await) }).await;
        controller.stop().await;
        failure
    };
    let failure = future::or(future::or(follow_metadata, record_disk_failure), stop).await;

    if cores.stop().await && all_recovered {
        remove_journals(&io, &config).await?;
        dirs.mark_clean_shutdown(&io).await?;
    } else if (has_disk_failed.get() || disk_failures.try_recv().is_some())
        && let Err(error) = dirs.mark_disk_failure(&io).await
    {
        tracing::error!(
            "a failed sync may go unrecorded, so reboot before the next start: {error}"
        );
    }
    failure.map_or(Ok(()), |failure| Err(failure.into()))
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
