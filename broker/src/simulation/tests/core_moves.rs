//! Partitions change cores under clients that tolerate no error at all.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use corelane_protocol::{
    ErrorCode,
    batch::BatchBuilder,
    messages::{fetch::FetchRequest, produce::*},
};
use futures_util::FutureExt;

use crate::{
    node::balance::MOVES_MADE,
    simulation::{
        client::PartitionKey,
        cluster::Shape,
        consumer::{LATEST, batches_in, fetch_topic, list_offset},
        cores::{set_for_all_brokers, shuffle_cores},
        history::{Event, Value},
        scenario::Scenario,
        seeds::for_each_seed,
        stage::Stage,
        topics::{TopicPlan, pick},
    },
};

const PIPELINED: u32 = 4;
const LONG_POLL: Duration = Duration::from_millis(1200);

/// Without sequence numbers, nothing but the broker keeps these requests in order.
async fn write_strictly(stage: Rc<Stage>) {
    let (mut client, mut writers) = (stage.client(), BTreeMap::<PartitionKey, Value>::new());
    client.refresh().await;
    while !stage.is_calm() {
        let (leader, mut led) = client.pick_leader(|key| stage.is_planned(key)).unwrap();
        client.rng.shuffle(&mut led);
        led.truncate(client.rng.usize(1..=3));
        let (asked_at, mut values) = (stage.io.now(), Vec::new());
        let requests = (0..PIPELINED).map(|_| {
            let partitions = led.iter().map(|(key, _)| {
                let next = writers.entry(key.clone()).or_insert_with(|| {
                    let writer = stage.new_number();
                    stage.record(key, asked_at, Event::NewWriter(writer));
                    Value { writer, serial: 0 }
                });
                let mut batch = BatchBuilder::new();
                let padding = vec![1; pick(&mut client.rng, &[10, 10, 10, 9000])];
                batch.push(stage.io.wall_ms(), Some(&next.to_key()), Some(&padding));
                values.push((key, *next));
                next.serial += 1;
                PartitionProduceData { index: key.index, records: Some(batch.build().to_bytes()) }
            });
            let (topic_id, partition_data) = (led[0].0.topic_id, partitions.collect());
            let topic_data =
                vec![TopicProduceData { topic_id, partition_data, ..Default::default() }];
            ProduceRequest { transactional_id: None, acks: -1, timeout_ms: 5000, topic_data }
        });
        let requests: Vec<_> = requests.collect();
        let responses = client.pipeline(leader, &requests).await;
        assert_eq!(responses.len(), requests.len());
        let answers = responses.iter().flat_map(|it| &it.responses[0].partition_responses);
        let mut newest = BTreeMap::new();
        for (answer, (key, value)) in answers.zip(values) {
            let offset = answer.base_offset;
            assert_eq!(answer.error_code, ErrorCode::NONE);
            assert!(newest.insert(key, offset) < Some(offset), "{key:?} was reordered");
            stage.record(key, asked_at, Event::Acknowledged { offset, value });
        }
        stage.rest(Duration::from_millis(40)).await;
    }
}

/// Parks at the end of a partition, and must be woken by the next record wherever that arrives.
async fn read_strictly(stage: Rc<Stage>) {
    let mut client = stage.client();
    client.refresh().await;
    while !stage.is_calm() {
        let (leader, led) = client.pick_leader(|key| stage.is_planned(key)).unwrap();
        let (key, _) = pick(&mut client.rng, &led);
        let end = list_offset(&mut client, &key, LATEST).await.expect("no error");
        let (topics, max_wait_ms) = (vec![fetch_topic(&key, end)], LONG_POLL.as_millis() as i32);
        let request = FetchRequest { max_wait_ms, min_bytes: 1, topics, ..Default::default() };
        let asked_at = stage.io.now();
        let response = client.call(leader, request).await.unwrap();
        let answer = &response.responses[0].partitions[0];
        assert_eq!(answer.error_code, ErrorCode::NONE);
        let was_woken = !batches_in(answer).is_empty() && stage.io.now() < asked_at + LONG_POLL;
        assert!(was_woken || stage.is_calm(), "{key:?}");
    }
}

fn scenario(seed: u64, settings: &str) -> Scenario {
    let (brokers, in_sync) = if seed.is_multiple_of(2) { (1, 1) } else { (3, 2) };
    let topic = TopicPlan::plain("t", brokers, in_sync);
    let topic = TopicPlan { partitions: 6, syncs_every_batch: seed % 4 >= 2, ..topic };
    let mut scenario = Scenario::plain(seed, Shape::combined(brokers as i32), topic);
    scenario.settings.push(format!("core.count=3\ncore.journal.bytes=20000\n{settings}"));
    scenario.workloads = vec![
        |stage| write_strictly(stage).boxed_local(),
        |stage| write_strictly(stage).boxed_local(),
        |stage| read_strictly(stage).boxed_local(),
    ];
    MOVES_MADE.set(0);
    scenario
}

#[test]
fn no_client_notices_partitions_following_reservations() {
    for_each_seed(0..4, |seed| {
        let mut scenario = scenario(seed, "core.balance.enable=false");
        scenario.workloads.push(|stage| shuffle_cores(stage).boxed_local());
        scenario.run_with(async |run| {
            let enough = async {
                while MOVES_MADE.get() < 16 * run.stage.brokers.len() {
                    run.sleep(Duration::from_millis(150)).await;
                    run.stage.stir();
                }
            };
            run.in_time("moving partitions", enough).await;
        });
    });
}

#[test]
fn uneven_cores_trade_partitions_only_while_the_balancer_is_on() {
    for_each_seed(0..2, |seed| {
        let settings = "core.balance.enable=false\ncore.balance.interval.ms=30";
        scenario(seed, settings).run_with(async |run| {
            run.sleep(Duration::from_secs(1)).await;
            assert_eq!(MOVES_MADE.get(), 0);

            set_for_all_brokers(&mut run.cluster.client(), "core.balance.enable", "true").await;
            let enough = async {
                while MOVES_MADE.get() < 3 {
                    run.sleep(Duration::from_millis(100)).await;
                }
            };
            run.in_time("moving partitions", enough).await;
        });
    });
}
