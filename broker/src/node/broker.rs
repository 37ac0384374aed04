//! The life of a node with the broker role: recovery, serving, following the metadata, stopping.

use std::{cell::RefCell, sync::Arc, time::Duration};

use corelane_storage::journal;
use futures_lite::future;

use super::{
    NodeError,
    accept::Listeners,
    balance::Balancer,
    cores::RunningCores,
    data_dir::{DataDirs, PreviousRun},
    disks::{Disks, pass_on_changes},
    layout::Layout,
    leftovers::Leftovers,
    placement::{Placement, Plan},
    signalled,
    undecided::Undecided,
};
use crate::{
    admin::{Admin, Stage},
    config::Config,
    controller::Controller,
    disks::LogDirs,
    platform::Io,
    shard::View,
};

/// Rings, listeners, locks, journals, the metadata log and short-lived opens.
const OTHER_FILES_PER_CORE: usize = 32;

pub(super) async fn run_broker(
    io: Io,
    config: Arc<Config>,
    layout: Layout,
    listeners: Listeners,
    Disks { dirs, log_dirs, mut changed, mut leftovers }: Disks,
    controller: Controller,
    admin: &Admin,
) -> Result<(), NodeError> {
    let image = controller.next_image().await;

    let files = FileShares::of(io.open_file_limit(), layout.cores.len());
    let mut placement = Placement::new(config.clone(), layout.cores.len(), &image);
    let cores = RunningCores::start(
        &io,
        &config,
        &layout,
        &controller,
        placement.view(),
        files.storage_per_core,
        log_dirs.clone(),
    )
    .await?;
    admin.watch_cores(cores.mailboxes());

    let plan = placement.advance(&image, &mut leftovers);
    leftovers.keep_strangers(&io, controller.take_log_at_start(), config.node_id).await;
    leftovers.clear_away(&io).await;
    let all_recovered = recover(&io, &dirs, &log_dirs, &cores, plan).await?;

    let leave = async {
        signalled::<()>(&io).await;
        admin.enter(Stage::Stopping);
        if config.controlled_shutdown_enable {
            controller.leave().await;
        }
    };
    let latest_view = RefCell::new(placement.view());
    let serve = async {
        // Until then Metadata would leave this broker out. Connections wait in the backlog.
        controller.unfenced().await;
        admin.enter(Stage::Serving);
        announce(&io, &config, &layout, &listeners);
        io.tell_service_manager("READY=1");
        listeners.accept(&io, &latest_view, cores.mailboxes(), files.connections).await
    };
    let follow_metadata =
        async { follow_metadata(&io, &controller, &cores, placement, &latest_view).await };
    let follow_disks =
        async { pass_on_changes(&io, &dirs, &log_dirs, &mut changed, cores.mailboxes()).await };
    let stop = async {
        let left = async {
            future::or(leave, serve).await;
            None
        };
        let failure = future::or(left, async { Some(controller.failure().await) }).await;
        controller.stop().await;
        failure
    };
    let failure = future::or(future::or(follow_metadata, follow_disks), stop).await;

    let is_clean = cores.stop().await && all_recovered;
    record_stop(&io, &config, &dirs, &log_dirs, is_clean).await?;
    failure.map_or(Ok(()), |failure| Err(failure.into()))
}

/// Opens the partitions of the first plan. Returns whether all of them have been recovered.
async fn recover(
    io: &Io,
    dirs: &DataDirs,
    log_dirs: &LogDirs,
    cores: &RunningCores,
    plan: Plan,
) -> Result<bool, NodeError> {
    // Listed first, since a coordinator starts new journals as soon as its partition is open.
    let mut old_journals = Vec::new();
    for log_dir in &dirs.log_dirs {
        old_journals.push(journal::list(io, &log_dir.path).await?);
    }
    let all_recovered = cores.publish(plan).await;
    // A journal may hold records of a partition whose folder cannot be read.
    let all_recovered = all_recovered && !log_dirs.has_failure();
    if all_recovered {
        for paths in &old_journals {
            journal::remove(io, paths).await?;
        }
    }
    match !all_recovered && dirs.previous_run == PreviousRun::Lost {
        // A log that is still offline needs the same distrust at the next start.
        true => dirs.mark_disk_failure(io).await?,
        false => dirs.mark_running(io).await?,
    }
    Ok(all_recovered)
}

/// Hands each new image to the cores, and moves partitions between them while there is none.
async fn follow_metadata(
    io: &Io,
    controller: &Controller,
    cores: &RunningCores,
    mut placement: Placement,
    latest_view: &RefCell<Arc<View>>,
) -> ! {
    let mut image = placement.view().image.clone();
    let mut undecided = Undecided::new(placement.view().config.node_id, &image);
    let mut balancer = Balancer::new(io);
    loop {
        controller.image_applied(&image);
        let report = async {
            // A log that was offline may open at any time.
            loop {
                let logs = undecided.logs(io, cores.mailboxes(), &placement.view()).await;
                let is_complete = logs.len() == undecided.count();
                controller.report_logs(logs);
                match is_complete {
                    true => return future::pending().await,
                    false => io.sleep(Duration::from_secs(1)).await,
                }
            }
        };
        let next_image = future::or(controller.next_image(), report);
        let Some(next_image) = balancer.during(next_image, cores, &placement).await else {
            balancer.make_moves(cores, &mut placement).await;
            continue;
        };
        image = next_image;
        cores.publish(placement.advance(&image, &mut Leftovers::default())).await;
        latest_view.replace(placement.view());
    }
}

/// Tells the next start how far it can trust the folders.
async fn record_stop(
    io: &Io,
    config: &Config,
    dirs: &DataDirs,
    log_dirs: &LogDirs,
    is_clean: bool,
) -> Result<(), NodeError> {
    if is_clean && log_dirs.are_all_usable() {
        for log_dir in &config.log_dirs {
            journal::remove_all(io, log_dir).await?;
        }
        dirs.mark_clean_shutdown(io).await?;
    } else if log_dirs.has_failure()
        && let Err(error) = dirs.mark_disk_failure(io).await
    {
        tracing::error!(
            "a failed sync may go unrecorded, so reboot before the next start: {error}"
        );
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
