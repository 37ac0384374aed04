//! What earlier runs left in the log folders, until each piece is handed to its partition.

use std::{collections::BTreeMap, path::PathBuf};

use corelane_storage::{LastStop, PartitionId, folder, journal};

use super::{NodeError, data_dir::PreviousRun};
use crate::{
    config::Config,
    platform::Io,
    shard::{Recovery, discard_folder, remove_in_background},
};

#[derive(Default)]
pub(super) struct Leftovers {
    /// Each with its place in `log.dirs`.
    partitions: BTreeMap<PartitionId, (usize, Recovery)>,
    /// By folder name. One may belong to a partition, which must then not start empty.
    unidentified: BTreeMap<String, (usize, PathBuf)>,
    set_aside: Vec<PathBuf>,
}

impl Leftovers {
    pub(super) async fn find(
        io: &Io,
        config: &Config,
        previous_run: PreviousRun,
    ) -> Result<Self, NodeError> {
        let last_stop = match previous_run {
            PreviousRun::Clean => LastStop::Clean,
            PreviousRun::CrashedThisBoot => LastStop::Killed,
            PreviousRun::Fresh | PreviousRun::Lost => LastStop::Unknown,
        };
        let mut leftovers = Self::default();
        for (place, log_dir) in config.log_dirs.iter().enumerate() {
            let found = folder::discover(io, log_dir).await?;
            for (id, path) in found.partitions {
                let (known_place, recovery) = leftovers.partitions.entry(id).or_default();
                if let Some(first) = recovery.folder.replace(path.clone()) {
                    return Err(NodeError::TwoFolders { first, second: path });
                }
                *known_place = place;
                recovery.last_stop = last_stop;
            }
            for (id, mut entries) in journal::read_all(io, log_dir).await? {
                leftovers
                    .partitions
                    .entry(id)
                    .or_insert((place, Recovery::default()))
                    .1
                    .journalled
                    .append(&mut entries);
            }
            for path in found.unidentified {
                let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                leftovers.unidentified.insert(name, (place, path));
            }
            leftovers.set_aside.extend(found.set_aside);
        }
        Ok(leftovers)
    }

    /// What there is of a partition, and in which log folder.
    pub(super) fn take(&mut self, id: PartitionId, name: &str) -> Option<(usize, Recovery)> {
        let found = self.partitions.remove(&id);
        if found.as_ref().is_none_or(|(_, recovery)| recovery.folder.is_none())
            && let Some((place, path)) = self.unidentified.remove(name)
        {
            let journalled = found.map(|(_, recovery)| recovery.journalled).unwrap_or_default();
            return Some((
                place,
                Recovery { folder: Some(path), journalled, ..Recovery::default() },
            ));
        }
        found
    }

    /// Finishes the deletions that an earlier run did not get to. Call it once every partition has
    /// taken its own, and before any opens: a namesake may need the folder's name.
    pub(super) async fn clear_away(self, io: &Io) {
        for dir in self.partitions.into_values().filter_map(|(_, recovery)| recovery.folder) {
            tracing::info!("removing {}, whose topic was deleted", dir.display());
            discard_folder(io, &dir).await;
        }
        for (_, dir) in self.unidentified.values() {
            tracing::warn!("ignoring {}: it is not a partition of this node", dir.display());
        }
        self.set_aside.into_iter().for_each(|dir| remove_in_background(io, dir));
    }
}
