//! A node's folders as a whole: what it finds in them, and how it records their failure.

use std::time::Duration;

use super::{
    NodeError,
    data_dir::{DataDirs, PreviousRun, open_data_dirs},
    leftovers::Leftovers,
};
use crate::{
    config::{Config, Role},
    disks::{self, LogDirs},
    platform::{Io, Receiver},
    shard::Cores,
};

/// With more missing replicas than this, a registration disowns all rather than list them.
const MAX_LISTED_MISSING: usize = 1000;
const RETRY_MARKING: Duration = Duration::from_secs(1);

pub(super) struct Disks {
    pub(super) dirs: DataDirs,
    pub(super) log_dirs: LogDirs,
    pub(super) changed: Receiver<()>,
    pub(super) leftovers: Leftovers,
}

impl Disks {
    /// Comes before the broker registers, since it must say then which replicas it has lost.
    pub(super) async fn open(io: &Io, config: &Config) -> Result<Self, NodeError> {
        let mut dirs = open_data_dirs(io, config).await?;
        let (log_dirs, changed) = disks::watch(io, config, &dirs).await;
        let leftovers = match config.process_roles.contains(&Role::Broker) {
            true => Leftovers::find(io, &log_dirs, dirs.previous_run).await?,
            false => Leftovers::default(),
        };
        match leftovers.missing() {
            missing if missing.len() <= MAX_LISTED_MISSING => dirs.missing = missing,
            _ => dirs.previous_run = PreviousRun::Lost,
        }
        Ok(Self { dirs, log_dirs, changed, leftovers })
    }
}

/// Tells the cores of each change of a folder's state, and the next start of a failure.
pub(super) async fn pass_on_changes(
    io: &Io,
    dirs: &DataDirs,
    log_dirs: &LogDirs,
    changed: &mut Receiver<()>,
    cores: &Cores,
) -> ! {
    let mut is_marked = false;
    loop {
        cores.all().for_each(|core| cores.post(core, |shard| shard.log_dirs_changed()));
        if log_dirs.has_failure() && !is_marked {
            is_marked = dirs.mark_disk_failure(io).await.is_ok();
            if !is_marked {
                io.timeout_at(io.now() + RETRY_MARKING, changed.recv()).await;
                continue;
            }
        }
        changed.recv().await;
    }
}
