//! What moves and crashes leave in one log folder must never pass for the replica in another.

use std::{ops::Range, time::Duration};

use crate::{
    platform::sim::DiskFault,
    simulation::{
        client::PartitionKey,
        cluster::{SESSION_TIMEOUT, Shape},
        scenario::{Run, Scenario},
        seeds::for_each_seed,
        topics::TopicPlan,
    },
};

const FIRST_SEGMENT: &str = "00000000000000000000.log";

/// One node, whose only replica is in `/data` and has a record. Only the script writes.
fn on_two_disks(seeds: Range<u64>, script: impl AsyncFn(&Run, PartitionKey)) {
    for_each_seed(seeds, |seed| {
        let topic = TopicPlan { syncs_every_batch: true, ..TopicPlan::plain("t", 1, 1) };
        let mut scenario = Scenario::plain(seed, Shape::combined(1), topic);
        scenario.workloads.clear();
        scenario.settings.push("log.dirs=/data,/more".to_owned());
        scenario.run_with(async |run| {
            let (key, _) = run.settled().await;
            run.sleep(Duration::from_secs(2)).await;
            assert_eq!(run.folder_at_rest(1).await, "/data");
            script(run, key).await;
        });
    });
}

impl Run {
    async fn until_exists(&self, path: &str) {
        while !self.cluster.host(1).disk().exists(path) {
            self.sleep(Duration::from_micros(20)).await;
        }
    }

    async fn stays_offline_without_its_new_folder(&self, key: &PartitionKey) {
        let host = self.cluster.host(1);
        self.write(1, key).await;
        host.kill();
        host.disk().heal();
        host.disk().fail(DiskFault::Read, "/more");
        self.cluster.start(1);

        self.sleep(SESSION_TIMEOUT * 3).await;
        assert_eq!(self.until(1, |_| true).await.1.leader, -1);

        self.stop(1).await;
        host.disk().heal();
    }
}

#[test]
fn the_old_journal_does_not_stand_in_for_a_replica_whose_new_folder_cannot_be_read() {
    on_two_disks(0..1, async |run, key| {
        run.start_move(1, &key, "/more").await;
        assert_eq!(run.folder_at_rest(1).await, "/more");

        run.stays_offline_without_its_new_folder(&key).await;
    });
}

#[test]
fn the_original_does_not_stand_in_for_a_replica_whose_new_folder_cannot_be_read() {
    on_two_disks(0..1, async |run, key| {
        run.cluster.host(1).disk().fail(DiskFault::Write, "/data/corelane-replicas");
        run.start_move(1, &key, "/more").await;
        run.until_exists("/more/t-0").await;

        run.stays_offline_without_its_new_folder(&key).await;
    });
}

#[test]
fn an_original_is_removed_only_once_the_name_of_its_copy_survives_power_loss() {
    on_two_disks(0..6, async |run, key| {
        let host = run.cluster.host(1);
        run.start_move(1, &key, "/more").await;
        run.until_exists("/more/t-0").await;
        host.kill();

        // This ends the start just before it would sync each log folder anyway.
        host.disk().fail(DiskFault::Write, "corelane.properties");
        run.cluster.start(1);
        run.sleep(SESSION_TIMEOUT * 3).await;
        assert!(run.cluster.take_errors().len() == 1 && !host.disk().exists("/data/t-0"));
        host.power_loss();
        host.disk().heal();
    });
}

#[test]
fn a_move_whose_last_step_fails_leaves_the_original_in_charge() {
    on_two_disks(0..2, async |run, key| {
        let host = run.cluster.host(1);
        host.disk().fail(DiskFault::Write, "/more/t-0");
        run.start_move(1, &key, "/more").await;
        run.sleep(Duration::from_millis(500)).await;
        run.write(1, &key).await;
        host.kill();

        host.disk().fail(DiskFault::Read, "/more");
        run.settled().await;

        run.stop(1).await;
        host.disk().heal();
    });
}

#[test]
fn a_move_whose_last_step_reports_a_false_failure_leaves_one_replica_in_charge() {
    on_two_disks(0..1, async |run, key| {
        let host = run.cluster.host(1);
        host.disk().fail(DiskFault::RenameReply, "/more/t-0");
        run.start_move(1, &key, "/more").await;
        run.sleep(Duration::from_secs(3)).await;
        run.write(1, &key).await;
        host.kill();
        host.disk().heal();
        run.settled().await;

        assert!(host.disk().exists("/more/t-0") && !host.disk().exists("/data/t-0"));
    });
}

#[test]
fn a_finished_copy_that_was_away_does_not_replace_an_original_that_has_grown_since() {
    on_two_disks(0..1, async |run, key| {
        let host = run.cluster.host(1);
        let disk = host.disk();
        run.start_move(1, &key, "/more").await;
        run.until_exists("/more/t-0").await;
        host.kill();
        let copy = disk.files("/more/t-0").into_iter().map(|path| (disk.read(&path), path));
        let copy: Vec<_> = copy.collect();
        disk.remove("/more/t-0");
        run.settled().await;
        run.stop(1).await;

        copy.iter().for_each(|(content, path)| disk.write(path, content));
        run.settled().await;

        assert!(disk.exists("/data/t-0") && !disk.exists("/more/t-0"));
    });
}

#[test]
fn an_older_folder_that_no_move_has_left_is_kept_for_the_operator() {
    on_two_disks(0..1, async |run, key| {
        let host = run.cluster.host(1);
        let disk = host.disk();
        let old = disk.files("/data/t-0").into_iter().map(|path| (disk.read(&path), path));
        let (old, records) =
            (old.collect::<Vec<_>>(), disk.read(format!("/data/t-0/{FIRST_SEGMENT}")));
        run.start_move(1, &key, "/more").await;
        assert_eq!(run.folder_at_rest(1).await, "/more");
        run.write(1, &key).await;
        run.stop(1).await;

        old.iter().for_each(|(content, path)| disk.write(path, content));
        run.settled().await;

        let mut kept = disk.files("/data");
        kept.retain(|path| path.to_string_lossy().ends_with(&format!("-stray/{FIRST_SEGMENT}")));
        assert_eq!(kept.iter().map(|path| disk.read(path)).collect::<Vec<_>>(), [records]);
    });
}

#[test]
fn a_move_clears_away_an_unfinished_folder_and_gives_up_at_anything_else() {
    on_two_disks(0..1, async |run, key| {
        let host = run.cluster.host(1);
        host.disk().write(format!("/more/t-0/{FIRST_SEGMENT}"), "");
        host.disk().write("/more/t-0/notes", "mine");
        run.start_move(1, &key, "/more").await;
        assert_eq!(run.folder_at_rest(1).await, "/data");

        host.disk().remove("/more/t-0/notes");
        run.start_move(1, &key, "/more").await;
        assert_eq!(run.folder_at_rest(1).await, "/more");
    });
}
