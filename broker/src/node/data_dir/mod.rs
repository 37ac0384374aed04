//! The node's data folders: whose they are, who holds them, and how the last run ended.

#[cfg(test)]
mod crash_tests;
mod error;
mod files;
mod survey;
#[cfg(test)]
mod tests;

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use bytes::Bytes;
use corelane_protocol::{BrokerId, Uuid};
use corelane_quorum::PartitionName;
use corelane_storage::{Disk, read_whole, replace_whole};
use futures_util::future::join_all;

pub(crate) use self::error::DataDirError;
use self::{
    error::cannot,
    files::{Marker, Meta, RunState},
    survey::Found,
};
use crate::{
    config::{Config, without_leading_dot},
    platform::{FileLock, Io},
};

pub(crate) const LOCK_FILE: &str = ".lock";
/// Within the metadata folder. It must be on disk before a cluster is adopted.
pub(crate) const METADATA_LOG_FOLDER: &str = "corelane-metadata";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DataDir {
    pub path: PathBuf,
    pub id: Uuid,
}

/// Ordered by how much recovery has to distrust.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PreviousRun {
    /// No earlier start got as far as adopting a cluster.
    Fresh,
    Clean,
    /// The process died but the kernel did not, so every finished write is still there.
    CrashedThisBoot,
    /// The machine went down under the node, or a folder is new: unsynced writes may be gone.
    Lost,
}

/// The folders stay locked until this is dropped.
pub(crate) struct DataDirs {
    /// `None` until a cluster has been adopted.
    pub cluster_id: Option<Uuid>,
    /// Leaves out the `unusable` ones.
    pub log_dirs: Vec<DataDir>,
    pub unusable: Vec<(PathBuf, io::Error)>,
    /// The replicas whose folders have gone. Whoever looks for those fills it in.
    pub missing: Vec<PartitionName>,
    pub metadata_dir: DataDir,
    pub previous_run: PreviousRun,
    node_id: BrokerId,
    /// Each folder once.
    all: Vec<DataDir>,
    without_meta: Vec<DataDir>,
    _locks: Vec<FileLock>,
}

/// Checks and locks the folders, and marks the new ones as this node's.
pub(crate) async fn open_data_dirs(io: &Io, config: &Config) -> Result<DataDirs, DataDirError> {
    open_data_dirs_with_id(io, config, None).await
}

/// The same, with the id that the metadata folder gets if it is new.
pub(crate) async fn open_data_dirs_with_id(
    io: &Io,
    config: &Config,
    metadata_id: Option<Uuid>,
) -> Result<DataDirs, DataDirError> {
    let (mut paths, unusable) = (config.log_dirs.clone(), find_unusable(io, config).await);
    paths.retain(|path| unusable.iter().all(|(other, _)| other != path));
    let log_dir_count = paths.len();
    let metadata_path = without_leading_dot(&config.metadata_log_dir);
    let shared = paths.iter().position(|path| without_leading_dot(path) == metadata_path);
    let metadata_index = shared.unwrap_or(paths.len());
    paths.extend(shared.is_none().then(|| config.metadata_log_dir.clone()));
    let survey = async || {
        let folders = for_all(paths.iter().map(|path| survey::inspect(io, path))).await?;
        let cluster_id = survey::judge(&folders, &folders[metadata_index], config.node_id)?;
        Ok((folders, cluster_id))
    };

    // Locking creates a file, so a first look comes before it. Only a look under the locks counts.
    let locks = lock_all(io, &survey().await?.0).await?;
    let (folders, cluster_id) = survey().await?;

    let mut all = Vec::new();
    for (index, folder) in folders.iter().enumerate() {
        let wanted = metadata_id.filter(|_| index == metadata_index);
        let id = claim(io, folder, config.node_id, wanted).await?;
        all.push(DataDir { path: folder.path.clone(), id });
    }
    let without_meta = all.iter().zip(&folders).filter(|(_, folder)| folder.meta.is_none());
    Ok(DataDirs {
        cluster_id,
        log_dirs: all[..log_dir_count].to_vec(),
        unusable,
        missing: Vec::new(),
        metadata_dir: all[metadata_index].clone(),
        previous_run: survey::previous_run(&folders, io.boot_id()),
        node_id: config.node_id,
        without_meta: without_meta.map(|(dir, _)| dir.clone()).collect(),
        all,
        _locks: locks,
    })
}

/// Fails with `NotFound` if the folder has no marker, and otherwise as its disk does.
pub(crate) async fn probe(io: &Io, dir: &Path) -> io::Result<()> {
    let marker = read_whole(io, &dir.join(Marker::FILE)).await?;
    marker.map(drop).ok_or_else(|| ErrorKind::NotFound.into())
}

/// The log folders that the node can start without. It must have run before, and needs its
/// metadata folder and one log folder.
async fn find_unusable(io: &Io, config: &Config) -> Vec<(PathBuf, io::Error)> {
    let error_in =
        async |dir| probe(io, dir).await.err().filter(|e| e.kind() != ErrorKind::NotFound);
    let mut unusable = Vec::new();
    for dir in config.log_dirs.iter().filter(|_| config.log_dirs.len() > 1) {
        if error_in(dir).await.is_some() && probe(io, &config.metadata_log_dir).await.is_ok() {
            // A second look, since the first error may have been one of the whole machine.
            unusable.extend(error_in(dir).await.map(|error| (dir.clone(), error)));
        }
    }
    if unusable.len() == config.log_dirs.len() { Vec::new() } else { unusable }
}

impl DataDirs {
    /// Writes `meta.properties` where it is missing.
    pub(crate) async fn adopt_cluster(&mut self, io: &Io, id: Uuid) -> Result<(), DataDirError> {
        if let Some(found) = self.cluster_id.filter(|found| *found != id) {
            let adopted = self.all.iter().find(|dir| !self.without_meta.contains(dir));
            let dir = adopted.unwrap_or(&self.metadata_dir).path.clone();
            return Err(DataDirError::WrongCluster { dir, found, expected: id });
        }
        let writes = self.without_meta.iter().map(|dir| {
            let meta = Meta { cluster_id: id, node_id: self.node_id, directory_id: dir.id };
            write(io, &dir.path, Meta::FILE, meta.encode())
        });
        for_all(writes).await?;
        self.without_meta.clear();
        self.cluster_id = Some(id);
        Ok(())
    }

    /// Call before the first append, and only after recovery: this forgets `previous_run`, which
    /// a crash during recovery must find again.
    pub(crate) async fn mark_running(&self, io: &Io) -> Result<(), DataDirError> {
        self.mark(io, RunState::Running { boot_id: io.boot_id() }).await
    }

    /// After a failed sync the page cache is no witness, so the next start must count as a reboot.
    /// Any one folder that says so is enough.
    pub(crate) async fn mark_disk_failure(&self, io: &Io) -> Result<(), DataDirError> {
        let outcomes = self.mark_each(io, RunState::Running { boot_id: Uuid::ZERO }).await;
        outcomes.into_iter().reduce(Result::or).unwrap_or(Ok(()))
    }

    /// Call once every log is synced.
    pub(crate) async fn mark_clean_shutdown(&self, io: &Io) -> Result<(), DataDirError> {
        self.mark(io, RunState::Clean).await
    }

    async fn mark(&self, io: &Io, state: RunState) -> Result<(), DataDirError> {
        self.mark_each(io, state).await.into_iter().collect()
    }

    async fn mark_each(&self, io: &Io, state: RunState) -> Vec<Result<(), DataDirError>> {
        let writes = self.all.iter().map(|dir| {
            let marker = Marker { node_id: self.node_id, directory_id: dir.id, state };
            write(io, &dir.path, Marker::FILE, marker.encode())
        });
        join_all(writes).await
    }
}

/// Takes the lock files that exist first, so that nothing is created if one of them is held.
async fn lock_all(io: &Io, folders: &[Found]) -> Result<Vec<FileLock>, DataDirError> {
    let (used, unused): (Vec<_>, Vec<_>) = folders.iter().partition(|folder| folder.has_lock_file);
    let mut locks = Vec::new();
    for Found { path, has_lock_file, .. } in used.into_iter().chain(unused) {
        if !has_lock_file {
            io.create_dir(path).await.map_err(cannot("create", path))?;
        }
        locks.push(io.lock_file(&path.join(LOCK_FILE)).await.map_err(
            |error| match error.kind() {
                ErrorKind::WouldBlock => DataDirError::Held { dir: path.clone() },
                _ => cannot("lock", path)(error),
            },
        )?);
    }
    Ok(locks)
}

/// Makes sure that the folder durably has a marker, and returns its id.
async fn claim(
    io: &Io,
    folder: &Found,
    node_id: BrokerId,
    wanted: Option<Uuid>,
) -> Result<Uuid, DataDirError> {
    let path = &folder.path;
    if let Some(marker) = folder.marker {
        if folder.meta.is_none() {
            // The run that wrote the marker may have died before syncing its name.
            io.sync_dir(path).await.map_err(cannot("sync", path))?;
        }
        return Ok(marker.directory_id);
    }
    for_all(path.ancestors().skip(1).map(|parent| sync_parent(io, parent))).await?;
    let directory_id = wanted.unwrap_or_else(|| io.random_uuid());
    let marker = Marker { node_id, directory_id, state: RunState::New };
    write(io, path, Marker::FILE, marker.encode()).await?;
    Ok(marker.directory_id)
}

/// This run, or one that died, may have created any parent, except those closed to us.
async fn sync_parent(io: &Io, parent: &Path) -> Result<(), DataDirError> {
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
    let parent = if parent.as_os_str().is_empty() { Path::new(".") } else { parent };
    match io.sync_dir(parent).await {
        Err(e) if matches!(e.kind(), InvalidInput | PermissionDenied | ReadOnlyFilesystem) => {
            Ok(())
        }
        synced => synced.map_err(cannot("sync", parent)),
    }
}

async fn write(io: &Io, dir: &Path, name: &str, content: Bytes) -> Result<(), DataDirError> {
    replace_whole(io, dir, name, content).await.map_err(cannot("write", &dir.join(name)))
}

/// Runs all steps at once and to their end, and reports the first that failed.
async fn for_all<T>(
    steps: impl Iterator<Item = impl Future<Output = Result<T, DataDirError>>>,
) -> Result<Vec<T>, DataDirError> {
    join_all(steps).await.into_iter().collect()
}
