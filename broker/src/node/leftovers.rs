//! What earlier runs left in the log folders, until each piece is handed to its partition.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use corelane_protocol::BrokerId;
use corelane_quorum::{PartitionName, Stored};
use corelane_storage::{LastStop, PartitionId, folder, journal, roster};

use super::{NodeError, data_dir::PreviousRun};
use crate::{
    disks::{DirState, LogDirs},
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
    /// Folders of partitions that have a newer one in another log folder.
    outdated: Vec<PathBuf>,
    /// The originals of moves that had come to their last steps.
    leaving: BTreeSet<PathBuf>,
    /// The moves that were under way, each with its destination.
    arriving: BTreeMap<PartitionId, usize>,
    /// The partition folders that the rosters list, and those that there are.
    listed: BTreeSet<PathBuf>,
    present: BTreeSet<PathBuf>,
    /// A log folder that cannot be read. Any partition that is not found elsewhere may be in it.
    unreadable: Option<usize>,
}

impl Leftovers {
    pub(super) async fn find(
        io: &Io,
        log_dirs: &LogDirs,
        previous_run: PreviousRun,
    ) -> Result<Self, NodeError> {
        let last_stop = match previous_run {
            PreviousRun::Clean => LastStop::Clean,
            PreviousRun::CrashedThisBoot => LastStop::Killed,
            PreviousRun::Fresh | PreviousRun::Lost => LastStop::Unknown,
        };
        let mut leftovers = Self::default();
        for (place, dir) in log_dirs.all().iter().enumerate() {
            if dir.state() == DirState::Failed {
                leftovers.unreadable = Some(place);
                continue;
            }
            let (log_dir, found) = (&dir.path, folder::discover(io, &dir.path).await?);
            leftovers.listed.extend(roster::list(io, log_dir).await?);
            let paths = found.partitions.iter().map(|(_, path)| path).chain(&found.unidentified);
            leftovers.present.extend(paths.cloned());
            for (id, path) in found.partitions {
                let (known_place, recovery) = leftovers.partitions.entry(id).or_default();
                if let Some(first) = recovery.folder.clone() {
                    let (newer, older) = match folder::compare(io, &first, &path).await? {
                        Ordering::Equal => {
                            return Err(NodeError::TwoFolders { first, second: path });
                        }
                        Ordering::Less => (&path, &first),
                        Ordering::Greater => (&first, &path),
                    };
                    // The process may have died between giving a copy its name and syncing that.
                    folder::sync_parent(io, newer).await?;
                    leftovers.outdated.push(older.clone());
                    if *older == path {
                        continue;
                    }
                }
                recovery.folder = Some(path);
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
                leftovers.unidentified.insert(name_of(&path).to_owned(), (place, path));
            }
            leftovers.leaving.extend(found.leaving);
            leftovers.set_aside.extend(found.set_aside);
            leftovers.arriving.extend(found.arriving.into_iter().map(|id| (id, place)));
        }
        Ok(leftovers)
    }

    /// The replicas that had a folder, and have none now.
    pub(super) fn missing(&self) -> Vec<PartitionName> {
        // Someone may have moved a folder to another log folder while the node was down.
        let moved: BTreeSet<_> =
            self.present.difference(&self.listed).map(|dir| name_of(dir)).collect();
        let gone =
            self.listed.difference(&self.present).filter(|dir| !moved.contains(name_of(dir)));
        let names = gone.filter_map(|dir| {
            let (topic, index) = folder::parse_name(name_of(dir))?;
            tracing::error!(
                "{} is missing, so that replica leads only if no other has more records",
                dir.display()
            );
            Some(PartitionName { topic: topic.to_owned(), index })
        });
        names.collect()
    }

    /// What there is of a partition, and in which log folder.
    pub(super) fn take(&mut self, id: PartitionId, name: &str) -> Option<(usize, Recovery)> {
        let mut found = self.partitions.remove(&id);
        if let Some((_, recovery)) = &mut found {
            recovery.moving_to = self.arriving.get(&id).copied();
        }
        if found.as_ref().is_none_or(|(_, recovery)| recovery.folder.is_none())
            && let Some((place, path)) = self.unidentified.remove(name)
        {
            let journalled = found.map(|(_, recovery)| recovery.journalled).unwrap_or_default();
            return Some((
                place,
                Recovery { folder: Some(path), journalled, ..Recovery::default() },
            ));
        }
        // A journal or an original may be only what a move has left behind.
        let is_surely_here = (found.as_ref().and_then(|(_, recovery)| recovery.folder.as_ref()))
            .is_some_and(|dir| !self.leaving.contains(dir));
        match self.unreadable.filter(|_| !is_surely_here) {
            Some(place) => Some((place, found.unwrap_or_default().1)),
            None => found,
        }
    }

    /// Sets aside the folders that no partition has taken, unless `log` shows that they were once
    /// this broker's. The others were never deleted: the log may be from an older backup.
    pub(super) async fn keep_strangers(&mut self, io: &Io, log: Option<Stored>, me: BrokerId) {
        if self.partitions.is_empty() {
            return;
        }
        let known = log.map(|log| log.replicas_ever_on(me)).unwrap_or_default();
        let strangers =
            self.partitions.extract_if(.., |id, _| !known.contains(&(id.topic, id.index)));
        for dir in strangers.filter_map(|(_, (_, it))| it.folder).collect::<Vec<_>>() {
            keep_as_stray(io, &dir, "this node's metadata log has no trace of").await;
            self.present.remove(&dir);
        }
    }

    /// Finishes the deletions that an earlier run did not get to. Call it once every partition has
    /// taken its own, and before any opens: a namesake may need the folder's name.
    /// The controller must have heard of the missing ones by then.
    pub(super) async fn clear_away(self, io: &Io) {
        let mut corrections = Vec::new();
        for dir in self.listed.difference(&self.present) {
            corrections.push(roster::remove(io, dir).await);
        }
        let is_foreign = |dir: &&PathBuf| self.unidentified.contains_key(name_of(dir));
        for dir in self.present.difference(&self.listed).filter(|dir| !is_foreign(dir)) {
            corrections.push(roster::add(io, dir).await);
        }
        if let Some(error) = corrections.into_iter().find_map(Result::err) {
            tracing::warn!("the list of replicas stays out of date until the next start: {error}");
        }
        for dir in self.partitions.into_values().filter_map(|(_, recovery)| recovery.folder) {
            tracing::info!("removing {}, whose topic was deleted", dir.display());
            discard_folder(io, &dir).await;
        }
        for dir in self.outdated {
            if self.leaving.contains(&dir) {
                tracing::info!("removing {}, which has moved to another log folder", dir.display());
                discard_folder(io, &dir).await;
            } else {
                // Its log folder was away while the replica started afresh.
                keep_as_stray(io, &dir, "another log folder has a newer replica than").await;
            }
        }
        for (_, dir) in self.unidentified.values() {
            tracing::warn!("ignoring {}: it is not a partition of this node", dir.display());
        }
        self.set_aside.into_iter().for_each(|dir| remove_in_background(io, dir));
    }
}

/// For a folder that may have the only copy of some records.
async fn keep_as_stray(io: &Io, dir: &Path, why: &str) {
    match folder::keep_as_stray(io, dir, io.random()).await {
        Ok(stray) => tracing::error!(
            "{why} {}, which is now {}; delete that unless its records are needed",
            dir.display(),
            stray.display()
        ),
        Err(error) => tracing::error!("{why} {}, which stays where it is: {error}", dir.display()),
    }
}

fn name_of(dir: &Path) -> &str {
    dir.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
