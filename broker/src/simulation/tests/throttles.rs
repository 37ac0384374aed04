//! Throttled replication, by the simulator's clock.

use std::{rc::Rc, time::Duration};

use corelane_protocol::{
    ErrorCode,
    batch::BatchBuilder,
    messages::{create_topics::*, incremental_alter_configs::*, produce::*},
};
use futures_util::FutureExt;

use super::script::answer_in;
use crate::{
    config::{FOLLOWER_RATE, LEADER_RATE},
    simulation::{
        admin::{move_partitions, reassign},
        client::{Client, PartitionKey},
        cluster::{Shape, host_name},
        scenario::{Run, Scenario},
        seeds::for_each_seed,
        stage::Stage,
        topics::TopicPlan,
    },
};

const LEADERS: &str = "leader.replication.throttled.replicas";
const FOLLOWERS: &str = "follower.replication.throttled.replicas";
/// Each partition of the topic `bulk` gets twenty of these, so 400 kB.
const BATCH_BYTES: usize = 20_000;

fn quietly(script: impl AsyncFn(&Run)) {
    for_each_seed(0..2, |seed| {
        let mut scenario =
            Scenario::plain(seed, Shape::separate(3, 1), TopicPlan::plain("t", 1, 1));
        scenario.workloads.clear();
        scenario.run_with(&script);
    });
}

/// Sets a default for all brokers, or deletes it.
async fn set_rate(client: &mut Client, key: &str, rate: Option<u32>) -> Option<ErrorCode> {
    let value = rate.map(|rate| rate.to_string().into());
    let edit =
        AlterableConfig { name: key.into(), config_operation: value.is_none().into(), value };
    let resources =
        vec![AlterConfigsResource { resource_type: 4, configs: vec![edit], ..Default::default() }];
    let request = IncrementalAlterConfigsRequest { resources, validate_only: false };
    Some(client.call_any(request).await?.responses[0].error_code)
}

impl Run {
    async fn throttle(&self, key: &str, rate: Option<u32>) {
        assert_eq!(set_rate(&mut self.cluster.client(), key, rate).await, Some(ErrorCode::NONE));
        self.sleep(Duration::from_millis(300)).await;
    }

    async fn bulk_topic(&self, replicas: &[&[i32]], configs: &[(&str, &str)]) -> Vec<PartitionKey> {
        let assignments = (0..).zip(replicas).map(|(partition_index, ids)| {
            CreatableReplicaAssignment { partition_index, broker_ids: ids.to_vec() }
        });
        let configs = (configs.iter()).map(|&(key, value)| CreatableTopicConfig {
            name: key.into(),
            value: Some(value.into()),
        });
        let topics = vec![CreatableTopic {
            name: "bulk".into(),
            num_partitions: -1,
            replication_factor: -1,
            assignments: assignments.collect(),
            configs: configs.collect(),
        }];
        let mut client = self.cluster.client();
        client.call_any(CreateTopicsRequest { topics, ..Default::default() }).await.unwrap();
        self.recover().await;
        let all = client.view_of(1).await.unwrap().into_keys();
        let keys: Vec<_> = all.filter(|key| key.topic == "bulk").collect();
        for (key, replicas) in keys.iter().zip(replicas) {
            self.fill(replicas[0], key, 20, -1).await;
        }
        keys
    }

    async fn fill(&self, leader: i32, key: &PartitionKey, batches: usize, acks: i16) {
        let mut client = self.cluster.client();
        for _ in 0..batches {
            let mut batch = BatchBuilder::new();
            batch.push(self.stage.io.wall_ms(), None, Some(&[0; BATCH_BYTES]));
            let records = Some(batch.build().to_bytes());
            let partition_data = vec![PartitionProduceData { index: key.index, records }];
            let topic_data = vec![TopicProduceData {
                topic_id: key.topic_id,
                partition_data,
                ..Default::default()
            }];
            let request =
                ProduceRequest { transactional_id: None, acks, timeout_ms: 1000, topic_data };
            let response = client.call(leader, request).await.unwrap();
            assert_eq!(answer_in(&response).error_code, ErrorCode::NONE);
        }
    }

    /// The partitions of `bulk` that have a replica in sync on node 3.
    async fn arrived(&self) -> Vec<i32> {
        let view = self.cluster.client().view_of(3).await.unwrap().into_iter();
        let there = view.filter(|(key, info)| key.topic == "bulk" && info.isr.contains(&3));
        there.map(|(key, _)| key.index).collect()
    }

    async fn copy_to_node_3(&self, keys: &[PartitionKey], leaders: &[i32]) {
        for (key, &leader) in keys.iter().zip(leaders) {
            let moved = reassign(&mut self.cluster.client(), key, Some(vec![leader, 3])).await;
            assert_eq!(moved, Some(ErrorCode::NONE));
        }
    }
}

#[test]
fn a_leaders_rate_holds_for_each_leader_and_a_followers_for_all_of_them_together() {
    for (rate, listed, seconds) in [(LEADER_RATE, LEADERS, 4.0), (FOLLOWER_RATE, FOLLOWERS, 8.0)] {
        quietly(async |run| {
            let keys = run.bulk_topic(&[&[1], &[1], &[2], &[2]], &[(listed, "*")]).await;
            run.throttle(rate, Some(200_000)).await;

            let began = run.stage.io.now();
            run.copy_to_node_3(&keys, &[1, 1, 2, 2]).await;
            run.in_time("the copy", async {
                while run.arrived().await.len() < keys.len() {
                    run.sleep(Duration::from_millis(50)).await;
                }
            })
            .await;

            let took = (run.stage.io.now() - began).as_secs_f64();
            assert!((0.85 * seconds..1.25 * seconds).contains(&took), "{rate}: {took} s");
        });
    }
}

#[test]
fn a_throttled_replica_holds_up_no_other_and_goes_on_when_the_rate_is_raised_or_removed() {
    for lifted in [Some(100_000_000), None] {
        quietly(async |run| {
            let listed = [(LEADERS, "0:1,1:2"), (FOLLOWERS, "2:3,1:2")];
            let keys = run.bulk_topic(&[&[1], &[1], &[1]], &listed).await;
            run.throttle(LEADER_RATE, Some(1)).await;
            run.throttle(FOLLOWER_RATE, Some(1)).await;
            run.copy_to_node_3(&keys, &[1, 1, 1]).await;

            for (rate, arrived) in [(LEADER_RATE, &[1][..]), (FOLLOWER_RATE, &[0, 1])] {
                run.sleep(Duration::from_secs(2)).await;
                assert_eq!(run.arrived().await, arrived);
                run.throttle(rate, lifted).await;
            }
            run.sleep(Duration::from_secs(1)).await;
            assert_eq!(run.arrived().await, [0, 1, 2]);
        });
    }
}

#[test]
fn a_replica_in_sync_is_not_throttled_even_when_it_must_be_fed_from_the_log() {
    quietly(async |run| {
        let configs = [(LEADERS, "*"), (FOLLOWERS, "*"), ("min.insync.replicas", "2")];
        let keys = run.bulk_topic(&[&[1, 2]], &configs).await;
        run.throttle(LEADER_RATE, Some(0)).await;
        run.throttle(FOLLOWER_RATE, Some(0)).await;

        run.cluster.host(2).pause();
        run.cluster.sim.reset_connections(&host_name(1), &host_name(2));
        run.fill(1, &keys[0], 5, 1).await;
        run.cluster.host(2).resume();

        run.fill(1, &keys[0], 5, -1).await;
    });
}

async fn change_rates(stage: Rc<Stage>) {
    let mut client = stage.client();
    while !stage.is_calm() {
        let key = if client.rng.bool() { LEADER_RATE } else { FOLLOWER_RATE };
        let rate = client.rng.choice([Some(200_000), Some(10_000_000), None]).flatten();
        set_rate(&mut client, key, rate).await;
        stage.rest(Duration::from_secs(1)).await;
    }
}

#[test]
fn throttled_moves_under_faults_lose_nothing_and_end() {
    for_each_seed(0..3, |seed| {
        let mut scenario = Scenario::draw(seed, Shape::separate(4, 1));
        let plans = scenario.topics.into_iter();
        scenario.topics = plans.map(|plan| plan.with(LEADERS, "*").with(FOLLOWERS, "*")).collect();
        scenario.workloads.push(|stage| move_partitions(stage).boxed_local());
        scenario.workloads.push(|stage| change_rates(stage).boxed_local());
        scenario.run();
    });
}
