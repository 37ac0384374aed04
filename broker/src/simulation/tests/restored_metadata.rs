//! Nodes that start with an older copy of their metadata log, or of all their data.

use std::path::PathBuf;

use corelane_protocol::messages::delete_topics::{DeleteTopicState, DeleteTopicsRequest};

use super::script::direct;
use crate::{
    platform::sim::DiskFault,
    simulation::{
        admin::create_topic,
        client::PartitionKey,
        cluster::{SESSION_TIMEOUT, Shape},
        scenario::{Run, Scenario},
        topics::TopicPlan,
    },
};

const METADATA_LOG: &str = "/data/corelane-metadata/raft.log";
const SEGMENT: &str = "00000000000000000000.log";

fn on_one_node(script: impl AsyncFnOnce(&Run)) {
    let mut scenario = Scenario::plain(0, Shape::combined(1), TopicPlan::plain("first", 1, 1));
    scenario.workloads.clear();
    scenario.run_with(script);
}

impl Run {
    /// A topic with one record, which the history does not cover.
    async fn add_topic(&self) -> PartitionKey {
        let mut client = self.cluster.client();
        create_topic(&mut client, &TopicPlan::plain("later", 1, 1)).await;
        let (key, _) = client.view_of(1).await.unwrap().pop_last().unwrap();
        self.write(1, &key).await;
        self.stage.history.borrow_mut().events.remove(&key);
        key
    }

    fn stray_segments(&self) -> Vec<PathBuf> {
        let mut files = self.cluster.host(1).disk().files("/data");
        files.retain(|path| path.to_string_lossy().ends_with(&format!("-stray/{SEGMENT}")));
        files
    }
}

#[test]
fn a_topic_that_is_newer_than_a_restored_metadata_log_is_set_aside() {
    on_one_node(async |run| {
        let host = run.cluster.host(1);
        let (disk, backup) = (host.disk(), host.disk().read(METADATA_LOG));
        run.add_topic().await;
        run.stop(1).await;
        let records = disk.read(format!("/data/later-0/{SEGMENT}"));

        disk.write(METADATA_LOG, backup);
        run.settled().await;

        let kept: Vec<_> = run.stray_segments().iter().map(|path| disk.read(path)).collect();
        assert!(!records.is_empty() && !disk.exists("/data/later-0"));
        assert_eq!(kept, [records]);
    });
}

#[test]
fn a_deletion_that_a_crash_interrupted_is_finished() {
    on_one_node(async |run| {
        let (host, topic_id) = (run.cluster.host(1), run.add_topic().await.topic_id);
        run.stop(1).await;
        run.settled().await;
        host.disk().fail(DiskFault::Write, "deleted");
        let topics = vec![DeleteTopicState { name: None, topic_id }];
        let request = DeleteTopicsRequest { topics, topic_names: Vec::new(), timeout_ms: 1000 };
        run.cluster.client().call(1, request).await.unwrap();
        host.kill();
        assert!(host.disk().exists("/data/later-0"));

        host.disk().heal();
        run.settled().await;

        assert!(!host.disk().exists("/data/later-0") && run.stray_segments().is_empty());
    });
}

#[test]
fn each_node_of_a_cluster_catches_up_from_an_older_metadata_log() {
    for shape in [Shape::combined(3), Shape::separate(3, 3)] {
        direct(shape, TopicPlan::plain("first", 3, 2), async |run| {
            let mut client = run.cluster.client();
            for node in run.cluster.shape.nodes() {
                let host = run.cluster.host(node);
                let backup = host.disk().read(METADATA_LOG);
                create_topic(&mut client, &TopicPlan::plain(&format!("later-{node}"), 3, 2)).await;
                run.settled().await;
                run.stop(node).await;
                host.disk().write(METADATA_LOG, backup);
                run.cluster.start(node);

                let name = format!("newest-{node}");
                create_topic(&mut client, &TopicPlan::plain(&name, 1, 1)).await;
                run.settled().await;
                let log = host.disk().read(METADATA_LOG);
                assert!(log.windows(name.len()).any(|part| part == name.as_bytes()));
            }
        });
    }
}

#[test]
fn the_last_replica_in_sync_does_not_lead_with_a_backup_from_before_its_last_run() {
    direct(Shape::separate(3, 1), TopicPlan::plain("t", 3, 2), async |run| {
        let (host, (key, _)) = (run.cluster.host(1), run.settled().await);
        run.stop(1).await;
        let (disk, files) = (host.disk(), host.disk().files("/data"));
        let backup: Vec<_> = files.into_iter().map(|path| (disk.read(&path), path)).collect();
        run.settled().await;
        for node in [3, 2] {
            run.stop(node).await;
        }
        run.until(1, |it| it.isr == [1]).await;
        run.stop(1).await;

        disk.remove("/data");
        backup.into_iter().for_each(|(content, path)| disk.write(path, content));
        run.cluster.start(1);
        run.sleep(SESSION_TIMEOUT * 2).await;

        let (found, state) = run.until(1, |_| true).await;
        assert_eq!((found, state.leader), (key, -1));
    });
}
