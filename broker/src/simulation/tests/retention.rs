//! The log start offset: on every replica, through crashes and changes of leader.

use std::time::Duration;

use corelane_protocol::ErrorCode;
use futures_util::FutureExt;

use super::script::direct;
use crate::platform::sim::DiskFault;
use crate::simulation::{
    client::PartitionKey,
    cluster::Shape,
    consumer::{EARLIEST, batches_in, fetch, list_offset, read_log},
    deletion::{delete_before, delete_records},
    history::Event,
    replicas::stored_batches,
    scenario::{Run, Scenario},
    seeds::for_each_seed,
    topics::TopicPlan,
};

fn deletable(replicas: usize, min_insync_replicas: usize) -> TopicPlan {
    TopicPlan { has_retention: true, ..TopicPlan::plain("t", replicas, min_insync_replicas) }
}

impl Run {
    /// The log start offset, as whoever leads reports it.
    async fn start_of(&self, key: &PartitionKey) -> i64 {
        let mut client = self.cluster.client();
        let ask = async {
            loop {
                client.refresh().await;
                match list_offset(&mut client, key, EARLIEST).await {
                    Some(start) => return start,
                    None => client.back_off().await,
                }
            }
        };
        self.in_time("asking for the start offset", ask).await
    }

    /// Waits for a batch of several records after `from`, and returns its second offset.
    async fn offset_inside_a_batch(&self, leader: i32, key: &PartitionKey, from: i64) -> i64 {
        loop {
            let answer = fetch(&mut self.cluster.client(), leader, key, from, "").await.unwrap();
            let mut headers = batches_in(&answer).into_iter().map(|batch| batch.header);
            match headers.find(|it| it.base_offset.0 > from && it.last_offset_delta > 0) {
                Some(header) => return header.base_offset.0 + 1,
                None => self.sleep(Duration::from_millis(200)).await,
            }
        }
    }

    pub(super) async fn delete(
        &self,
        leader: i32,
        key: &PartitionKey,
        offset: i64,
    ) -> (ErrorCode, i64) {
        let answer = delete_before(&mut self.cluster.client(), leader, key, offset).await.unwrap();
        (answer.error_code, answer.low_watermark)
    }
}

#[test]
fn a_deletion_that_was_answered_survives_power_loss_everywhere_and_holds_on_each_replica() {
    let topic = TopicPlan { syncs_every_batch: true, ..deletable(3, 2) };
    direct(Shape::combined(3), topic, async |run| {
        let (key, mut info) = run.settled().await;
        let start = run.offset_inside_a_batch(info.leader, &key, 0).await;

        assert_eq!(run.delete(info.leader, &key, start).await, (ErrorCode::NONE, start));

        (1..=3).for_each(|node| run.cluster.host(node).power_loss());
        run.recover().await;
        for _ in 0..3 {
            info.replicas.rotate_left(1);
            run.move_to(&key, &info.replicas).await;
            assert_eq!(run.start_of(&key).await, start);
        }
    });
}

#[test]
fn a_deletion_is_not_answered_while_a_replica_that_could_be_elected_has_not_heard_of_it() {
    direct(Shape::separate(2, 1), deletable(2, 2), async |run| {
        let (key, info) = run.settled().await;
        let (start, follower) = (run.write(info.leader, &key).await, info.followers()[0]);
        run.cluster.host(follower).kill();
        run.until(info.leader, |it| it.isr == [info.leader]).await;

        assert_eq!(run.delete(info.leader, &key, start).await, (ErrorCode::REQUEST_TIMED_OUT, -1));

        run.recover().await;
        run.cluster.host(info.leader).kill();
        assert_eq!(run.start_of(&key).await, start, "it joined the ISR without the deletion");
    });
}

#[test]
fn a_new_replica_copies_a_log_that_starts_inside_a_batch() {
    direct(Shape::combined(3), deletable(2, 1), async |run| {
        let (key, _) = run.settled().await;
        run.move_to(&key, &[1, 2]).await;
        let start = run.offset_inside_a_batch(1, &key, run.write(1, &key).await).await;
        assert_eq!(run.delete(1, &key, start).await, (ErrorCode::NONE, start));

        run.move_to(&key, &[3, 1]).await;

        assert_eq!(run.start_of(&key).await, start);
        assert_eq!(stored_batches(&run.cluster, 3, &key)[0].header.base_offset.0, start - 1);
    });
}

#[test]
fn an_idle_follower_takes_over_the_start_that_retention_gave_its_leader() {
    for_each_seed(0..2, |seed| {
        let topic = deletable(2, 1).with("retention.ms", 5000);
        let scenario = Scenario::plain(seed, Shape::separate(2, 1), topic);
        Scenario { workloads: vec![], ..scenario }.run_with(async |run| {
            let (key, info) = run.settled().await;
            let (end, follower) = (run.write(info.leader, &key).await + 1, info.followers()[0]);
            // By its own clock, the follower's records never grow old.
            run.cluster.host(follower).set_clock_skew_ms(-3_600_000);
            run.sleep(Duration::from_secs(7)).await;

            assert_eq!(run.start_of(&key).await, end);
            assert!(stored_batches(&run.cluster, follower, &key).is_empty());
            run.cluster.host(info.leader).kill();
            assert_eq!(run.start_of(&key).await, end);
        });
    });
}

#[test]
fn all_replicas_agree_on_offsets_through_writes_elections_reassignments_and_deletions() {
    for_each_seed(0..2, |seed| {
        let topic = deletable(2, 2).with("segment.ms", 300);
        let mut scenario = Scenario::plain(seed, Shape::combined(3), topic);
        scenario.workloads.push(|stage| delete_records(stage).boxed_local());
        scenario.run_with(async |run| {
            let (key, _) = run.settled().await;
            for replicas in [[1, 2], [3, 1], [2, 3], [1, 2], [2, 1], [3, 2]] {
                run.sleep(Duration::from_millis(700)).await;
                run.cluster.host(replicas[1]).kill();
                run.recover().await;
                run.move_to(&key, &replicas).await;
                let (since, observer) = (run.stage.io.now(), run.stage.new_number());
                let log = run.in_time("a read", read_log(&mut run.cluster.client(), &key)).await;
                for (offset, value) in log.values {
                    run.stage.record(&key, since, Event::Read { observer, offset, value });
                }
            }
            assert!(run.start_of(&key).await > 0, "nothing was deleted");
        });
    });
}

#[test]
fn a_follower_without_room_to_start_afresh_still_frees_its_old_records() {
    direct(Shape::separate(2, 1), deletable(2, 1), async |run| {
        let (key, info) = run.settled().await;
        let (follower, host) = (info.followers()[0], run.cluster.host(info.followers()[0]));
        run.stop(follower).await;
        run.write(info.leader, &key).await;
        let start = run.write(info.leader, &key).await;
        assert_eq!(run.delete(info.leader, &key, start).await.0, ErrorCode::NONE);

        host.disk().fail(DiskFault::Full, "corelane.partition");
        run.cluster.start(follower);
        run.sleep(Duration::from_secs(5)).await;

        let files = host.disk().files("/data");
        assert!(!files.iter().any(|it| it.ends_with("00000000000000000000.log")), "{files:?}");
        host.disk().heal();
    });
}
