//! Disks that run out of room, and get it back.

use std::time::Duration;

use corelane_protocol::{
    ErrorCode,
    batch::BatchBuilder,
    messages::{
        delete_topics::{DeleteTopicState, DeleteTopicsRequest},
        find_coordinator::FindCoordinatorRequest,
        offset_commit::*,
        produce::{PartitionProduceData, ProduceRequest, TopicProduceData},
    },
};

use super::script::{answer_in, direct};
use crate::simulation::{
    admin::create_topic,
    client::PartitionKey,
    cluster::Shape,
    consumer::read_log,
    cores::set_for_all_brokers,
    scenario::{Run, Scenario},
    seeds::for_each_seed,
    topics::TopicPlan,
};

const CAPACITY: u64 = 4 << 20;
/// The default for that size.
const RESERVE: u64 = CAPACITY / 4;
const FILLER: &str = "/data/filler";

/// Every node's `/data` is a small file system, and only the script writes.
fn on_small_disks(shape: Shape, topic: TopicPlan, script: impl AsyncFn(&Run)) {
    for_each_seed(0..2, |seed| {
        let mut scenario = Scenario::plain(seed, shape.clone(), topic.clone());
        scenario.workloads.clear();
        scenario.settings.push("offsets.topic.num.partitions=2".to_owned());
        // The scripts count on bulk taking its room once, and these disks are smaller than a journal.
        scenario.settings.push("core.direct.batch.bytes=8192".to_owned());
        scenario.run_with(async |run| {
            for &node in &shape.brokers {
                run.stop(node).await;
                run.cluster.host(node).disk().set_capacity("/data", CAPACITY);
                run.cluster.host(node).disk().remove("/data/corelane.reserve");
                run.recover().await;
            }
            script(run).await;
        });
    });
}

impl Run {
    /// Makes a topic that the history knows nothing of.
    async fn bulky_topic(&self, replicas: usize) -> (PartitionKey, i32) {
        self.unjudged_topic(TopicPlan::plain("u", replicas, 1)).await
    }

    async fn unjudged_topic(&self, plan: TopicPlan) -> (PartitionKey, i32) {
        create_topic(&mut self.cluster.client(), &plan).await;
        self.recover().await;
        let (key, info) = self.until_all(1, |view| view.len() == 2).await.pop_last().unwrap();
        (key, info.leader)
    }

    async fn offer_bulk(&self, node: i32, key: &PartitionKey) -> ErrorCode {
        self.offer_keyed_bulk(node, key, 0).await
    }

    async fn offer_keyed_bulk(&self, node: i32, key: &PartitionKey, record_key: u8) -> ErrorCode {
        let mut batch = BatchBuilder::new();
        batch.push(self.stage.io.wall_ms(), Some(&[record_key]), Some(&[0; 50_000]));
        let records = Some(batch.build().to_bytes());
        let partition_data = vec![PartitionProduceData { index: key.index, records }];
        let topic =
            TopicProduceData { topic_id: key.topic_id, partition_data, ..Default::default() };
        let (topic_data, transactional_id) = (vec![topic], None);
        let request = ProduceRequest { transactional_id, acks: -1, timeout_ms: 1000, topic_data };
        answer_in(&self.cluster.client().call(node, request).await.unwrap()).error_code
    }

    /// Produces until that is refused.
    async fn fill_up(&self, node: i32, key: &PartitionKey) {
        loop {
            match self.offer_bulk(node, key).await {
                ErrorCode::NONE => {}
                refusal => return assert_eq!(refusal, ErrorCode::KAFKA_STORAGE_ERROR),
            }
        }
    }

    /// Another program takes all the room that is left.
    fn crowd_out(&self, node: i32) {
        let host = self.cluster.host(node);
        host.disk().write(FILLER, vec![0; host.disk().space("/data").free_bytes as usize]);
    }

    async fn commit(&self, key: &PartitionKey) {
        let mut client = self.cluster.client();
        let find =
            FindCoordinatorRequest { coordinator_keys: vec!["g".into()], ..Default::default() };
        let partitions =
            vec![OffsetCommitRequestPartition { committed_offset: 1, ..Default::default() }];
        let topics = vec![OffsetCommitRequestTopic {
            name: key.topic.clone(),
            partitions,
            ..Default::default()
        }];
        let commit = OffsetCommitRequest { group_id: "g".into(), topics, ..Default::default() };
        let insist = async {
            loop {
                client.call(1, find.clone()).await;
                let answer = client.call(1, commit.clone()).await.unwrap();
                match answer.topics[0].partitions[0].error_code {
                    ErrorCode::NONE => return,
                    _ => client.back_off().await,
                }
            }
        };
        self.in_time("a commit", insist).await;
    }

    /// All that must go on while produces are refused, up to the deletion that ends that.
    async fn live_through_a_full_disk(&self, small: &PartitionKey, bulky: &PartitionKey) {
        let mut client = self.cluster.client();
        for _ in 0..2 {
            let refusal = self.offer(1, small).await.unwrap();
            assert_eq!(answer_in(&refusal).error_code, ErrorCode::KAFKA_STORAGE_ERROR);
            client.refresh().await;
            assert_eq!(self.in_time("a read", read_log(&mut client, small)).await.values.len(), 1);
            self.commit(small).await;
            self.cluster.host(1).kill();
            self.recover().await;
        }
        let topics = vec![DeleteTopicState { name: None, topic_id: bulky.topic_id }];
        let request = DeleteTopicsRequest { topics, topic_names: Vec::new(), timeout_ms: 1000 };
        let deleted = self.cluster.client().call(1, request).await.unwrap();
        assert_eq!(deleted.responses[0].error_code, ErrorCode::NONE);
        self.write(1, small).await;
    }
}

#[test]
fn a_disk_that_producers_fill_keeps_a_reserve_for_commits_restarts_and_deletion() {
    on_small_disks(Shape::combined(1), TopicPlan::plain("t", 1, 1), async |run| {
        let ((small, _), (bulky, _)) = (run.settled().await, run.bulky_topic(1).await);

        run.fill_up(1, &bulky).await;

        let free_bytes = run.cluster.host(1).disk().space("/data").free_bytes;
        assert!((1..RESERVE).contains(&free_bytes), "{free_bytes}");
        run.live_through_a_full_disk(&small, &bulky).await;
    });
}

#[test]
fn a_disk_that_another_program_fills_while_the_node_is_down_still_lets_it_start() {
    on_small_disks(Shape::combined(1), TopicPlan::plain("t", 1, 1), async |run| {
        let ((small, _), (bulky, _)) = (run.settled().await, run.bulky_topic(1).await);
        for _ in 0..30 {
            assert_eq!(run.offer_bulk(1, &bulky).await, ErrorCode::NONE);
        }
        run.cluster.host(1).kill();

        run.crowd_out(1);

        run.recover().await;
        run.live_through_a_full_disk(&small, &bulky).await;
    });
}

#[test]
fn a_leader_without_room_hands_over_to_a_follower_with_room_and_later_rejoins() {
    direct(Shape::separate(3, 1), TopicPlan::plain("t", 3, 1), async |run| {
        let (key, old) = run.settled().await;
        let (also_full, roomy) = (old.followers()[0], old.followers()[1]);
        for node in [old.leader, also_full] {
            run.cluster.host(node).disk().set_capacity("/data", 20 << 20);
            run.crowd_out(node);
        }

        run.until(roomy, |it| it.leader == roomy).await;
        run.write(roomy, &key).await;

        for node in [old.leader, also_full] {
            run.cluster.host(node).disk().remove(FILLER);
        }
    });
}

#[test]
fn a_leader_whose_writes_fail_hands_over() {
    direct(Shape::separate(2, 1), TopicPlan::plain("t", 2, 1), async |run| {
        let (key, old) = run.settled().await;
        run.cluster.host(old.leader).disk().fail(crate::platform::sim::DiskFault::Write, "0.log");

        let (_, new) = run.until(old.leader, |it| it.leader == old.followers()[0]).await;
        run.write(new.leader, &key).await;

        run.cluster.host(old.leader).disk().heal();
    });
}

#[test]
fn when_all_disks_are_full_idle_partitions_stay_in_sync_and_deleting_records_frees_every_replica() {
    on_small_disks(Shape::combined(3), TopicPlan::plain("t", 3, 2), async |run| {
        let ((small, before), (bulky, mut leader)) =
            (run.settled().await, run.bulky_topic(3).await);
        let is_full = |node| !run.cluster.host(node).disk().exists("/data/corelane.reserve");
        while !(1..=3).all(is_full) {
            run.offer_bulk(leader, &bulky).await;
            leader = run.until_all(1, |_| true).await[&bulky].leader;
        }
        for _ in 0..5 {
            let refusal = run.offer(before.leader, &small).await.unwrap();
            assert_eq!(answer_in(&refusal).error_code, ErrorCode::KAFKA_STORAGE_ERROR);
            run.sleep(Duration::from_secs(1)).await;
        }
        let view = run.until_all(1, |_| true).await;
        assert_eq!(view[&small], before);

        assert_eq!(run.delete(view[&bulky].leader, &bulky, -1).await.0, ErrorCode::NONE);

        run.settled().await;
        assert!(!(1..=3).any(is_full));
    });
}

#[test]
fn a_pass_of_compaction_that_does_not_fit_gives_up_before_produces_are_refused() {
    on_small_disks(Shape::combined(1), TopicPlan::plain("t", 1, 1), async |run| {
        let plan = TopicPlan::plain("u", 1, 1).with("cleanup.policy", "compact");
        let plan = plan.with("max.compaction.lag.ms", 2000);
        let ((small, _), (bulky, _)) = (run.settled().await, run.unjudged_topic(plan).await);
        let rate = "log.cleaner.io.max.bytes.per.second";
        set_for_all_brokers(&mut run.cluster.client(), rate, "1000000").await;
        for record_key in [0].into_iter().chain(0..40) {
            assert_eq!(run.offer_keyed_bulk(1, &bulky, record_key).await, ErrorCode::NONE);
        }

        let is_rewriting = || {
            let files = run.cluster.host(1).disk().files("/data/u-0");
            files.iter().any(|path| path.extension().is_some_and(|it| it == "cleaned"))
        };
        for until in [true, false] {
            while is_rewriting() != until {
                let answer = run.offer(1, &small).await.unwrap();
                assert_eq!(answer_in(&answer).error_code, ErrorCode::NONE);
                assert!(run.cluster.host(1).disk().exists("/data/corelane.reserve"));
                run.sleep(Duration::from_millis(100)).await;
            }
        }
        assert!(run.cluster.host(1).disk().exists("/data/corelane.reserve"));
    });
}
