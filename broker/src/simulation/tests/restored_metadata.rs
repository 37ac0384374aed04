//! Which folders a start removes, when the metadata has no partition for them.

use std::path::PathBuf;

use corelane_protocol::messages::delete_topics::{DeleteTopicState, DeleteTopicsRequest};

use crate::{
    platform::sim::DiskFault,
    simulation::{
        admin::create_topic,
        client::PartitionKey,
        cluster::Shape,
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
