//! Log folders that fail, and partition folders that go missing.

use std::time::Duration;

use corelane_protocol::{ErrorCode, messages::metadata::MetadataRequest};

use super::script::answer_in;
use crate::{
    platform::sim::DiskFault,
    simulation::{
        client::{PartitionKey, Partitions},
        cluster::{SESSION_TIMEOUT, Shape},
        scenario::{Run, Scenario},
        seeds::for_each_seed,
        topics::TopicPlan,
    },
};

const FIRST_SEGMENT: &str = "/data/t-0/00000000000000000000.log";

/// Three nodes, each with half of six partitions in `/data` and half in `/more`.
fn with_two_folders(script: impl AsyncFn(&Run, Partitions, Vec<PartitionKey>)) {
    for_each_seed(0..2, |seed| {
        let topic = TopicPlan { partitions: 6, ..TopicPlan::plain("t", 3, 2) };
        let mut scenario = Scenario::plain(seed, Shape::combined(3), topic.with("flush.ms", 100));
        scenario.settings.push("log.dirs=/data,/more".to_owned());
        scenario.run_with(async |run| {
            let before = run.until_all(1, |_| true).await;
            for (key, info) in &before {
                run.write(info.leader, key).await;
            }
            run.sleep(Duration::from_secs(1)).await;
            let host = run.cluster.host(1);
            let is_in_more =
                |key: &PartitionKey| host.disk().exists(format!("/more/t-{}", key.index));
            let in_more: Vec<_> = before.keys().filter(|key| is_in_more(key)).cloned().collect();
            assert_eq!(in_more.len(), 3);
            assert!(in_more.iter().any(|key| before[key].leader == 1), "node 1 leads none there");
            script(run, before, in_more).await;
        });
    });
}

/// No workloads, so that the script decides what has been written and synced.
fn quietly(shape: Shape, topic: TopicPlan, script: impl AsyncFn(&Run)) {
    for_each_seed(0..3, |seed| {
        let mut scenario = Scenario::plain(seed, shape.clone(), topic.clone());
        scenario.workloads.clear();
        scenario.settings.push("log.flush.offset.checkpoint.interval.ms=3000".to_owned());
        scenario.run_with(&script);
    });
}

impl Run {
    pub(super) async fn until_all(
        &self,
        node: i32,
        wanted: impl Fn(&Partitions) -> bool,
    ) -> Partitions {
        let mut client = self.cluster.client();
        let watch = async {
            loop {
                match client.view_of(node).await.filter(&wanted) {
                    Some(view) => return view,
                    None => client.back_off().await,
                }
            }
        };
        self.in_time("waiting for the partitions' state", watch).await
    }

    /// Waits until node 1 is out of just these partitions, and shows that all take records.
    async fn until_node_1_has_left(&self, keys: &[PartitionKey]) -> Partitions {
        let has_left = |view: &Partitions| {
            view.iter().all(|(key, info)| info.isr.contains(&1) != keys.contains(key))
        };
        let view = self.until_all(2, has_left).await;
        for (key, info) in &view {
            self.write(info.leader, key).await;
        }
        view
    }

    async fn offline_replicas(&self) -> usize {
        let request = MetadataRequest { topics: None, ..Default::default() };
        let topics = self.cluster.client().call(2, request).await.unwrap().topics;
        topics[0].partitions.iter().map(|it| it.offline_replicas.len()).sum()
    }

    /// The next checkpoint's sync fails, and the node is killed before it can record that.
    async fn fail_a_sync_unrecorded(&self, node: i32) {
        let host = self.cluster.host(node);
        host.disk().fail(DiskFault::Sync, "0.log");
        host.disk().fail(DiskFault::Write, "corelane.properties");
        self.sleep(Duration::from_secs(4)).await;
        host.kill();
        host.disk().heal();
    }

    pub(super) async fn stop(&self, node: i32) {
        self.cluster.host(node).terminate();
        while self.cluster.host(node).is_running() {
            self.sleep(Duration::from_millis(50)).await;
        }
    }
}

#[test]
fn a_failed_sync_takes_just_its_folder_offline_until_the_node_restarts() {
    with_two_folders(async |run, before, in_more| {
        run.cluster.host(1).disk().fail(DiskFault::Sync, &format!("/more/t-{}/", in_more[0].index));
        run.write(before[&in_more[0]].leader, &in_more[0]).await;

        let after = run.until_node_1_has_left(&in_more).await;
        let mut others = before.keys().filter(|key| !in_more.contains(key));
        assert!(others.all(|key| before[key] == after[key]), "{before:?} became {after:?}");

        run.cluster.host(1).disk().heal();
        run.sleep(SESSION_TIMEOUT * 3).await;
        assert_eq!(run.offline_replicas().await, 3);
        run.stop(1).await;
        run.recover().await;
        assert_eq!(run.offline_replicas().await, 0);
    });
}

#[test]
fn a_folder_that_hangs_loses_its_leaders_while_the_other_serves_on() {
    with_two_folders(async |run, _, in_more| {
        run.cluster.host(1).disk().fail(DiskFault::Hang, "/more");

        run.until_node_1_has_left(&in_more).await;

        run.cluster.host(1).disk().heal();
        run.until_node_1_has_left(&[]).await;
    });
}

#[test]
fn a_pause_of_the_process_does_not_count_as_silence_of_its_disk() {
    quietly(Shape::combined(1), TopicPlan::plain("t", 1, 1), async |run| {
        let (host, (key, _)) = (run.cluster.host(1), run.settled().await);
        host.disk().fail(DiskFault::Hang, "corelane.properties");
        run.sleep(Duration::from_secs(2)).await;
        host.pause();
        run.sleep(Duration::from_secs(40)).await;
        host.resume();
        run.sleep(Duration::from_secs(2)).await;

        let response = run.offer(1, &key).await.unwrap();
        assert_eq!(answer_in(&response).error_code, ErrorCode::NONE);
        host.disk().heal();
    });
}

#[test]
fn a_folder_that_gives_errors_loses_its_leaders_and_comes_back_by_itself() {
    with_two_folders(async |run, _, in_more| {
        run.cluster.host(1).disk().fail(DiskFault::Read, "/more");

        run.until_node_1_has_left(&in_more).await;
        assert_eq!(run.offline_replicas().await, 3);

        run.cluster.host(1).disk().heal();
        run.until_node_1_has_left(&[]).await;
    });
}

#[test]
fn a_folder_that_vanishes_takes_its_replicas_offline_and_they_are_rebuilt_after_a_restart() {
    with_two_folders(async |run, _, in_more| {
        run.cluster.host(1).disk().remove("/more");

        run.until_node_1_has_left(&in_more).await;

        run.cluster.host(1).kill();
    });
}

#[test]
fn a_node_starts_without_a_folder_that_cannot_be_read_and_serves_the_others() {
    with_two_folders(async |run, _, in_more| {
        run.stop(1).await;
        run.cluster.host(1).disk().fail(DiskFault::Read, "/more");
        run.cluster.start(1);

        run.until_node_1_has_left(&in_more).await;
        let is_rebuilt = |key: &PartitionKey| {
            run.cluster.host(1).disk().exists(format!("/data/t-{}", key.index))
        };
        assert!(!in_more.iter().any(is_rebuilt), "a replica would be in two folders");

        run.stop(1).await;
        run.cluster.host(1).disk().heal();
    });
}

#[test]
fn a_replica_whose_folder_is_missing_does_not_lead_although_it_was_the_last_in_sync() {
    quietly(Shape::separate(2, 1), TopicPlan::plain("t", 2, 1), async |run| {
        let (_, info) = run.settled().await;
        run.stop(info.followers()[0]).await;
        run.until(info.leader, |it| it.isr == [info.leader]).await;
        run.stop(info.leader).await;

        run.cluster.host(info.leader).disk().remove("/data/t-0");
        run.cluster.start(info.leader);

        run.sleep(SESSION_TIMEOUT * 3).await;
        assert_eq!(run.until(info.leader, |_| true).await.1.leader, -1);
    });
}

#[test]
fn a_leader_whose_folder_is_removed_while_it_runs_gives_up_the_lead() {
    quietly(Shape::separate(2, 1), TopicPlan::plain("t", 2, 1), async |run| {
        let (key, info) = run.settled().await;
        run.sleep(Duration::from_secs(2)).await;

        run.cluster.host(info.leader).disk().remove("/data/t-0");

        let (_, new) = run.until(info.leader, |it| it.isr == info.followers()).await;
        run.write(new.leader, &key).await;
        run.cluster.host(info.leader).kill();
    });
}

#[test]
fn what_a_failed_sync_dropped_is_written_again_after_a_kill_that_left_no_word_of_it() {
    quietly(Shape::combined(1), TopicPlan::plain("t", 1, 1), async |run| {
        run.settled().await;
        run.fail_a_sync_unrecorded(1).await;

        run.recover().await;
        run.stop(1).await;
        run.cluster.host(1).power_loss();
    });
}

#[test]
fn a_replica_whose_unsynced_pages_were_dropped_after_a_kill_does_not_lead() {
    quietly(Shape::separate(2, 1), TopicPlan::plain("t", 2, 1), async |run| {
        let (_, info) = run.settled().await;
        run.stop(info.followers()[0]).await;
        run.until(info.leader, |it| it.isr == [info.leader]).await;
        run.cluster.host(3).kill();
        run.fail_a_sync_unrecorded(info.leader).await;

        let host = run.cluster.host(info.leader);
        host.disk().edit(FIRST_SEGMENT, |bytes| bytes.fill(0));
        host.disk().remove("/data/corelane-journal");
        [3, info.leader].into_iter().for_each(|node| run.cluster.start(node));

        run.sleep(SESSION_TIMEOUT * 3).await;
        assert_eq!(run.until(info.leader, |_| true).await.1.leader, -1);
        host.kill();
    });
}
