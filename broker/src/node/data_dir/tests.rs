use std::collections::BTreeMap;

use corelane_storage::read_whole;

use super::*;
use crate::platform::{CoreSpec, EngineChoice, run_main_core};

const CLUSTER: Uuid = Uuid([7; 16]);

/// A scratch folder, in which tests name data folders by relative paths.
struct Scratch {
    io: Io,
    root: PathBuf,
}

fn in_scratch(test: impl AsyncFnOnce(&Scratch)) {
    let root = tempfile::tempdir().unwrap();
    let spec = CoreSpec { name: "test".to_owned(), cpu: None };
    let main = async |io| test(&Scratch { io, root: root.path().to_owned() }).await;
    run_main_core(EngineChoice::Epoll, spec, main).unwrap();
}

impl Scratch {
    /// In `settings`, `@` stands for the scratch folder.
    async fn open(&self, settings: &str) -> Result<DataDirs, DataDirError> {
        let settings = settings.replace('@', &format!("{}/", self.root.display()));
        open_data_dirs(&self.io, &Config::from_text(&settings).unwrap()).await
    }

    /// Does what a node does when it starts.
    async fn start(&self, settings: &str, cluster_id: Uuid) -> DataDirs {
        let mut dirs = self.open(settings).await.unwrap();
        self.io.create_dir(&dirs.metadata_dir.path.join(METADATA_LOG_FOLDER)).await.unwrap();
        dirs.adopt_cluster(&self.io, cluster_id).await.unwrap();
        dirs.mark_running(&self.io).await.unwrap();
        dirs
    }

    async fn put(&self, dir: &str, name: &str, content: &str) {
        let dir = self.root.join(dir);
        self.io.create_dir(&dir).await.unwrap();
        replace_whole(&self.io, &dir, name, content.to_owned().into()).await.unwrap();
    }

    async fn text(&self, path: &str) -> String {
        let content = read_whole(&self.io, &self.root.join(path)).await.unwrap().unwrap();
        String::from_utf8(content.to_vec()).unwrap()
    }

    async fn contents(&self) -> BTreeMap<PathBuf, Option<Bytes>> {
        let mut contents = BTreeMap::new();
        let mut unvisited = vec![self.root.clone()];
        while let Some(dir) = unvisited.pop() {
            for entry in self.io.list_dir(&dir).await.unwrap() {
                let path = dir.join(entry.name);
                match entry.is_dir {
                    true => unvisited.push(path),
                    false => {
                        _ = contents
                            .insert(path.clone(), read_whole(&self.io, &path).await.unwrap())
                    }
                }
            }
            contents.insert(dir, None);
        }
        contents
    }

    async fn assert_refused_untouched(&self, settings: &str, expected: &str) {
        let before = self.contents().await;
        let error = self.open(settings).await.err().expect(expected).to_string();
        assert!(error.contains(expected), "{error}");
        assert_eq!(self.contents().await, before);
    }
}

#[test]
fn new_folders_get_kafkas_meta_properties_and_keep_their_ids() {
    in_scratch(async |scratch| {
        let settings = "node.id=3\nlog.dirs=@deep/a,@b\nmetadata.log.dir=@m";
        let fresh = scratch.open(settings).await.unwrap();
        assert_eq!((fresh.cluster_id, fresh.previous_run), (None, PreviousRun::Fresh));
        let folders = fresh.all.clone();
        drop(fresh);

        assert_eq!(scratch.start(settings, CLUSTER).await.previous_run, PreviousRun::Fresh);

        let again = scratch.open(settings).await.unwrap();
        assert_eq!(again.cluster_id, Some(CLUSTER));
        assert_eq!((&again.log_dirs[..], &again.metadata_dir), (&folders[..2], &folders[2]));
        assert_eq!(
            scratch.text("b/meta.properties").await,
            format!("version=1\ncluster.id={CLUSTER}\nnode.id=3\ndirectory.id={}\n", folders[1].id)
        );
    });
}

#[test]
fn a_clean_stop_and_a_crash_are_told_apart() {
    in_scratch(async |scratch| {
        let settings = "log.dirs=@a,@b";
        scratch.start(settings, CLUSTER).await.mark_clean_shutdown(&scratch.io).await.unwrap();
        assert_eq!(scratch.start(settings, CLUSTER).await.previous_run, PreviousRun::Clean);
        let after_crash = scratch.open(settings).await.unwrap();
        assert_eq!(after_crash.previous_run, PreviousRun::CrashedThisBoot);
    });
}

#[test]
fn an_added_folder_counts_as_lost_until_a_recovery_has_ended() {
    in_scratch(async |scratch| {
        scratch.start("log.dirs=@a", CLUSTER).await.mark_clean_shutdown(&scratch.io).await.unwrap();
        let settings = "log.dirs=@a,@b";

        assert_eq!(scratch.open(settings).await.unwrap().previous_run, PreviousRun::Lost);
        assert_eq!(scratch.start(settings, CLUSTER).await.previous_run, PreviousRun::Lost);

        assert!(scratch.text("b/meta.properties").await.contains(&CLUSTER.to_string()));
        let recovered = scratch.open(settings).await.unwrap();
        assert_eq!(recovered.previous_run, PreviousRun::CrashedThisBoot);
    });
}

#[test]
fn other_files_in_a_folder_are_left_alone() {
    in_scratch(async |scratch| {
        scratch.put("a/backup-2", "notes.log", "mine").await;
        assert_eq!(scratch.start("log.dirs=@a", CLUSTER).await.previous_run, PreviousRun::Fresh);
        assert_eq!(scratch.text("a/backup-2/notes.log").await, "mine");
    });
}

#[test]
fn a_folder_written_by_kafka_is_refused_before_anything_is_created() {
    in_scratch(async |scratch| {
        scratch.put("formatted", Meta::FILE, "version=0\nbroker.id=1").await;
        scratch.put("partitions/orders-0", "00000000000000000000.log", "").await;
        scratch.start("log.dirs=@reused", CLUSTER).await;
        scratch.put("reused", ".kafka_cleanshutdown", "").await;
        for dir in ["formatted", "partitions", "reused"] {
            let expected = format!("{dir} was written by Apache Kafka");
            scratch.assert_refused_untouched(&format!("log.dirs=@new,@{dir}"), &expected).await;
        }
    });
}

#[test]
fn a_held_folder_is_refused_before_anything_is_created() {
    in_scratch(async |scratch| {
        let _running = scratch.start("log.dirs=@a", CLUSTER).await;
        scratch.assert_refused_untouched("log.dirs=@new,@a\nmetadata.log.dir=@a", "in use").await;
    });
}

#[test]
fn another_nodes_folder_is_refused_even_before_it_has_a_cluster() {
    in_scratch(async |scratch| {
        scratch.open("node.id=2\nlog.dirs=@a").await.unwrap();
        scratch.assert_refused_untouched("node.id=3\nlog.dirs=@new,@a", "set node.id=2").await;
    });
}

#[test]
fn a_folder_of_another_cluster_is_refused() {
    in_scratch(async |scratch| {
        let other = Uuid([8; 16]);
        scratch.start("log.dirs=@b", other).await;
        let mut dirs = scratch.start("log.dirs=@a", CLUSTER).await;

        let adopted = dirs.adopt_cluster(&scratch.io, other).await;

        assert!(matches!(adopted, Err(DataDirError::WrongCluster { .. })));
        drop(dirs);
        let expected = format!("b belongs to cluster {other}");
        scratch.assert_refused_untouched("log.dirs=@a,@b", &expected).await;
    });
}

#[test]
fn a_copy_of_a_folder_is_refused() {
    in_scratch(async |scratch| {
        scratch.start("log.dirs=@a", CLUSTER).await;
        scratch.put("b", Marker::FILE, &scratch.text("a/corelane.properties").await).await;
        scratch.assert_refused_untouched("log.dirs=@a,@b", "a copy of the other").await;
    });
}

#[test]
fn a_newer_or_damaged_marker_is_refused_by_name() {
    in_scratch(async |scratch| {
        scratch.put("a", Marker::FILE, "format.version=2").await;
        scratch.assert_refused_untouched("log.dirs=@a", "has format version 2").await;
        scratch.put("a", Marker::FILE, "format.version=1\nnode.id=").await;
        scratch.assert_refused_untouched("log.dirs=@a", "damaged: it has no valid node.id").await;
    });
}

#[test]
fn data_without_its_metadata_log_is_refused() {
    in_scratch(async |scratch| {
        scratch.start("log.dirs=@a,@b", CLUSTER).await;
        scratch.assert_refused_untouched("log.dirs=@b,@a", "the metadata log is in").await;
        scratch.assert_refused_untouched("log.dirs=@unmounted,@b", "lacks the metadata log").await;
    });
}

#[test]
fn a_file_in_place_of_a_folder_is_refused_by_name() {
    in_scratch(async |scratch| {
        scratch.put("", "file", "").await;
        scratch.assert_refused_untouched("log.dirs=@new,@file", "file: Not a directory").await;
    });
}
