//! Replicas that move between the log folders of their broker.

use std::time::Duration;

use corelane_protocol::ErrorCode;

use crate::{
    platform::sim::DiskFault,
    simulation::{
        client::PartitionKey,
        cluster::Shape,
        log_dirs::{move_replica, replicas_on},
        scenario::{Run, Scenario},
        seeds::for_each_seed,
        topics::TopicPlan,
    },
};

const RATE: u64 = 5000;

fn scenario(seed: u64, shape: Shape, topic: TopicPlan) -> Scenario {
    let mut scenario = Scenario::plain(seed, shape, topic.with("segment.ms", 1000));
    scenario.settings.push("log.dirs=/data,/more".to_owned());
    scenario
}

/// One node whose moves take seconds, with a partition that no longer grows.
fn throttled(script: impl AsyncFn(&Run, PartitionKey)) {
    for_each_seed(0..2, |seed| {
        let mut scenario = scenario(seed, Shape::combined(1), TopicPlan::plain("t", 1, 1));
        scenario.workloads.clear();
        scenario.settings.push(format!("replica.alter.log.dirs.io.max.bytes.per.second={RATE}"));
        scenario.run_with(async |run| {
            let (key, _) = run.settled().await;
            for _ in 0..200 {
                run.write(1, &key).await;
            }
            run.sleep(Duration::from_secs(2)).await;
            script(run, key).await;
        });
    });
}

impl Run {
    pub(super) async fn start_move(&self, node: i32, key: &PartitionKey, path: &str) {
        let code = move_replica(&mut self.cluster.client(), node, key, path).await;
        assert_eq!(code, Some(ErrorCode::NONE));
    }

    /// Waits until no move is under way, and returns the one folder that has the replica.
    pub(super) async fn folder_at_rest(&self, node: i32) -> String {
        let (mut client, host) = (self.cluster.client(), self.cluster.host(node));
        let watch = async {
            loop {
                let described = replicas_on(&mut client, node).await.unwrap_or_default();
                let files = host.disk().files("/");
                let identities = files.iter().filter(|file| file.ends_with("corelane.partition"));
                match (&described[..], &identities.collect::<Vec<_>>()[..]) {
                    ([(dir, _)], [file]) if file.starts_with(dir) => return dir.clone(),
                    _ => self.sleep(Duration::from_millis(20)).await,
                }
            }
        };
        self.in_time("the end of a move", watch).await
    }
}

#[test]
fn leaders_and_followers_change_folders_under_load_without_an_election_or_leaving_the_isr() {
    for_each_seed(0..2, |seed| {
        scenario(seed, Shape::combined(3), TopicPlan::plain("t", 3, 3)).run_with(async |run| {
            let (key, before) = run.settled().await;
            for path in ["/more", "/data", "/more"] {
                for node in 1..=3 {
                    run.sleep(Duration::from_millis(500)).await;
                    run.stage.stir();
                    run.start_move(node, &key, path).await;
                    assert_eq!(run.folder_at_rest(node).await, path);
                    assert_eq!(run.until(node, |_| true).await.1, before);
                }
            }
        });
    });
}

#[test]
fn a_kill_or_power_loss_at_any_step_of_a_move_leaves_one_whole_replica() {
    for_each_seed(0..4, |seed| {
        let topic = TopicPlan { syncs_every_batch: true, ..TopicPlan::plain("t", 1, 1) };
        scenario(seed, Shape::combined(1), topic).run_with(async |run| {
            let ((key, _), host) = (run.settled().await, run.cluster.host(1));
            let mut rng = fastrand::Rng::with_seed(seed);
            run.sleep(Duration::from_secs(2)).await;
            for round in 0..24 {
                let from = run.folder_at_rest(1).await;
                let to = if from == "/data" { "/more" } else { "/data" };
                run.stage.stir();
                run.start_move(1, &key, to).await;
                // Every other crash finds the partition in both folders.
                while round % 2 == 0 && !host.disk().exists(format!("{to}/t-0")) {
                    run.sleep(Duration::from_micros(100)).await;
                }
                let most_us = if round % 2 == 0 { 2000 } else { 30_000 };
                run.sleep(Duration::from_micros(rng.u64(..most_us))).await;
                if rng.bool() {
                    host.kill()
                } else {
                    host.power_loss()
                }
                run.settled().await;
            }
            run.folder_at_rest(1).await;
        });
    });
}

#[test]
fn a_move_keeps_to_its_rate_shows_its_progress_and_goes_on_after_a_restart() {
    throttled(async |run, key| {
        run.start_move(1, &key, "/more").await;
        run.sleep(Duration::from_secs(1)).await;

        let described = replicas_on(&mut run.cluster.client(), 1).await.unwrap();
        let [(_, current), (dir, future)] = &described[..] else { panic!("{described:?}") };
        assert!(dir == "/more" && future.is_future_key && future.offset_lag > 0, "{described:?}");
        assert!((RATE / 2..RATE * 3 / 2).contains(&(future.partition_size as u64)), "{future:?}");

        run.stop(1).await;
        let began = run.stage.io.now();
        run.recover().await;
        assert_eq!(run.folder_at_rest(1).await, "/more");
        let least = Duration::from_millis(current.partition_size as u64 * 1000 / RATE);
        assert!(run.stage.io.now() >= began + least);
    });
}

#[test]
fn a_move_ends_when_it_is_cancelled_or_its_destination_fills_or_fails() {
    throttled(async |run, key| {
        let host = run.cluster.host(1);
        run.start_move(1, &key, "/more").await;
        run.sleep(Duration::from_millis(300)).await;
        run.start_move(1, &key, "/data").await;
        assert_eq!(run.folder_at_rest(1).await, "/data");

        for fault in [DiskFault::Full, DiskFault::Sync] {
            run.start_move(1, &key, "/more").await;
            run.sleep(Duration::from_millis(300)).await;
            host.disk().fail(fault, "/more");
            assert_eq!(run.folder_at_rest(1).await, "/data");
            let refusal = move_replica(&mut run.cluster.client(), 1, &key, "/more").await;
            assert_eq!(refusal, Some(ErrorCode::KAFKA_STORAGE_ERROR));
            run.write(1, &key).await;
            host.disk().heal();
            run.sleep(Duration::from_secs(2)).await;
        }
    });
}
