//! Looks at data folders without changing them, and judges what it finds.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use corelane_protocol::{BrokerId, Uuid};
use corelane_storage::{DirEntry, Disk, read_whole};

use super::{
    DataDirError, LOCK_FILE, METADATA_LOG_FOLDER, PreviousRun,
    error::cannot,
    files::{Marker, Meta, RunState, Unreadable},
};

/// Corelane never writes these, so they betray Kafka even beside our marker.
const KAFKA_ONLY_FILES: [&str; 2] = ["bootstrap.checkpoint", ".kafka_cleanshutdown"];
/// These betray Kafka where our marker, which is always written first, is absent.
const KAFKA_FILES: [&str; 3] =
    [Meta::FILE, "replication-offset-checkpoint", "__cluster_metadata-0"];

#[derive(Debug)]
pub(super) struct Found {
    pub path: PathBuf,
    pub marker: Option<Marker>,
    pub meta: Option<Meta>,
    pub has_lock_file: bool,
    has_metadata_log: bool,
}

pub(super) async fn inspect(disk: &impl Disk, dir: &Path) -> Result<Found, DataDirError> {
    let entries = match disk.list_dir(dir).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        listed => listed.map_err(cannot("list", dir))?,
    };
    let has = |name: &str| entries.iter().any(|entry| entry.name == name);
    let marker = read(disk, dir, Marker::FILE, Marker::decode).await?;
    let evidence = match KAFKA_ONLY_FILES.into_iter().find(|name| has(name)) {
        None if marker.is_none() => kafka_data_among(disk, dir, &entries).await,
        file => file.map(String::from),
    };
    if let Some(evidence) = evidence {
        return Err(DataDirError::WrittenByKafka { dir: dir.to_owned(), evidence });
    }
    Ok(Found {
        path: dir.to_owned(),
        marker,
        meta: read(disk, dir, Meta::FILE, Meta::decode).await?,
        has_lock_file: has(LOCK_FILE),
        has_metadata_log: marker.is_some() && has(METADATA_LOG_FOLDER),
    })
}

async fn kafka_data_among(disk: &impl Disk, dir: &Path, entries: &[DirEntry]) -> Option<String> {
    for DirEntry { name, is_dir, .. } in entries {
        let is_partition = *is_dir && holds_partition(disk, &dir.join(name)).await;
        if is_partition || KAFKA_FILES.contains(&name.as_str()) {
            return Some(format!("{name} and no {}", Marker::FILE));
        }
    }
    None
}

async fn holds_partition(disk: &impl Disk, dir: &Path) -> bool {
    let is_segment = |entry: &DirEntry| {
        let base_offset = entry.name.strip_suffix(".log");
        base_offset.is_some_and(|digits| digits.len() == 20 && digits.parse::<u64>().is_ok())
    };
    // A folder that we may not list, such as lost+found, is someone else's.
    disk.list_dir(dir).await.is_ok_and(|entries| entries.iter().any(is_segment))
}

async fn read<T>(
    disk: &impl Disk,
    dir: &Path,
    name: &str,
    decode: fn(&[u8]) -> Result<T, Unreadable>,
) -> Result<Option<T>, DataDirError> {
    let file = dir.join(name);
    let content = read_whole(disk, &file).await.map_err(cannot("open", &file))?;
    content.map(|content| decode(&content)).transpose().map_err(|unreadable| match unreadable {
        Unreadable::NewerFormat { found, known } => {
            DataDirError::NewerFormat { file, found, known }
        }
        Unreadable::Damaged(problem) => DataDirError::Damaged { file, problem },
    })
}

/// Checks that the folders belong to this node and to one another, and returns their cluster.
pub(super) fn judge(
    folders: &[Found],
    metadata_folder: &Found,
    node_id: BrokerId,
) -> Result<Option<Uuid>, DataDirError> {
    let mut cluster_id = None;
    for (index, folder) in folders.iter().enumerate() {
        let Some(marker) = folder.marker else { continue };
        let dir = folder.path.clone();
        let mut owners = folder.meta.iter().map(|meta| meta.node_id).chain([marker.node_id]);
        if let Some(found) = owners.find(|owner| *owner != node_id) {
            return Err(DataDirError::WrongNode { dir, found, configured: node_id });
        }
        let is_twin = |other: &&Found| other.directory_id() == Some(marker.directory_id);
        if let Some(twin) = folders[..index].iter().find(is_twin) {
            return Err(DataDirError::SameFolder { first: twin.path.clone(), second: dir });
        }
        let Some(meta) = folder.meta else { continue };
        if meta.directory_id != marker.directory_id {
            let problem = format!("its directory.id is not the one in {}", Marker::FILE);
            return Err(DataDirError::Damaged { file: dir.join(Meta::FILE), problem });
        }
        let expected = *cluster_id.get_or_insert(meta.cluster_id);
        if meta.cluster_id != expected {
            return Err(DataDirError::WrongCluster { dir, found: meta.cluster_id, expected });
        }
    }
    check_metadata_log(folders, metadata_folder)?;
    Ok(cluster_id)
}

/// Starting with an empty metadata log would disown every partition in the other folders.
fn check_metadata_log(folders: &[Found], metadata_folder: &Found) -> Result<(), DataDirError> {
    if metadata_folder.has_metadata_log {
        return Ok(());
    }
    let configured = metadata_folder.path.clone();
    if let Some(other) = folders.iter().find(|folder| folder.has_metadata_log) {
        return Err(DataDirError::MetadataElsewhere { found: other.path.clone(), configured });
    }
    match folders.iter().find(|folder| folder.meta.is_some()) {
        Some(used) => Err(DataDirError::MetadataMissing { data: used.path.clone(), configured }),
        None => Ok(()),
    }
}

impl Found {
    fn directory_id(&self) -> Option<Uuid> {
        self.marker.map(|marker| marker.directory_id)
    }
}

/// The worst that happened to any folder.
pub(super) fn previous_run(folders: &[Found], this_boot: Uuid) -> PreviousRun {
    let is_unused = |folder: &Found| {
        folder.meta.is_none() && folder.marker.is_none_or(|marker| marker.state == RunState::New)
    };
    if folders.iter().all(is_unused) {
        return PreviousRun::Fresh;
    }
    let runs = folders.iter().map(|folder| match folder.marker.map(|marker| marker.state) {
        Some(RunState::Clean) => PreviousRun::Clean,
        Some(RunState::Running { boot_id }) if boot_id == this_boot && boot_id != Uuid::ZERO => {
            PreviousRun::CrashedThisBoot
        }
        _ => PreviousRun::Lost,
    });
    runs.fold(PreviousRun::Clean, Ord::max)
}
