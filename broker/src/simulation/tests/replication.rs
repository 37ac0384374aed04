//! What clients see of replicas and of leaders that move.

use std::time::Duration;

use corelane_protocol::ErrorCode;

use super::script::{answer_in, direct};
use crate::simulation::{
    cluster::{CLIENT_PORT, Shape, host_name},
    consumer::{batches_in, fetch, read_log},
    history::Event,
    replicas::stored_batches,
    scenario::{NEAREST_REPLICA, Scenario},
    seeds::for_each_seed,
    topics::TopicPlan,
};

#[test]
fn through_fifty_leader_moves_no_end_offset_falls_and_no_fetch_is_out_of_range() {
    direct(Shape::combined(3), TopicPlan::plain("t", 3, 2), async |run| {
        let (key, mut info) = run.settled().await;
        for _ in 0..50 {
            info.replicas.rotate_left(1);
            run.stage.stir();
            run.move_to(&key, &info.replicas).await;
            run.stage.stir();
            run.sleep(Duration::from_millis(100)).await;
        }
        let history = run.stage.history.borrow();
        let ends = history.events[&key].iter().filter(|it| matches!(it.1, Event::End { .. }));
        assert!(ends.count() > 10, "the consumer was hardly watching");
    });
}

#[test]
fn every_replica_gives_the_same_records_when_it_leads_after_moves_and_deletions() {
    let topic = TopicPlan { has_retention: true, ..TopicPlan::plain("t", 2, 2) };
    let topic = topic.with("segment.ms", 200).with("retention.bytes", 20_000);
    direct(Shape::combined(3), topic, async |run| {
        let (key, _) = run.settled().await;
        for replicas in [[1, 2], [3, 1], [2, 3], [1, 2], [2, 1], [3, 2]] {
            run.sleep(Duration::from_millis(700)).await;
            run.move_to(&key, &replicas).await;
            let (since, observer) = (run.stage.io.now(), run.stage.new_number());
            let log = run.in_time("a read", read_log(&mut run.cluster.client(), &key)).await;
            for (offset, value) in log.values {
                run.stage.record(&key, since, Event::Read { observer, offset, value });
            }
        }
    });
}

#[test]
fn a_former_leader_names_the_new_one_in_its_refusal() {
    direct(Shape::combined(3), TopicPlan::plain("t", 3, 2), async |run| {
        let (key, mut old) = run.settled().await;
        old.replicas.rotate_left(1);
        run.move_to(&key, &old.replicas).await;
        let (_, new) = run.until(old.leader, |it| it.leader == old.replicas[0]).await;

        let response = run.offer(old.leader, &key).await.unwrap();

        let (answer, endpoint) = (answer_in(&response), &response.node_endpoints[0]);
        assert_eq!(answer.error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
        let hint = &answer.current_leader;
        assert_eq!((hint.leader_id, hint.leader_epoch), (new.leader, new.epoch));
        assert_eq!((endpoint.node_id, endpoint.port), (new.leader, CLIENT_PORT.into()));
        assert_eq!(endpoint.host, host_name(new.leader));
    });
}

#[test]
fn a_consumer_is_sent_to_the_follower_in_its_rack_and_finds_the_records_there() {
    for_each_seed(0..2, |seed| {
        let mut scenario = Scenario::plain(seed, Shape::combined(3), TopicPlan::plain("t", 3, 2));
        scenario.settings.push(NEAREST_REPLICA.to_owned());
        scenario.run_with(async |run| {
            let ((key, info), client) = (run.settled().await, &mut run.cluster.client());
            let (offset, near) = (run.write(info.leader, &key).await, info.followers()[1]);
            let rack = format!("rack-{near}");

            let told = fetch(client, info.leader, &key, offset, &rack).await.unwrap();
            assert_eq!((told.preferred_read_replica, told.records.len()), (near, 0));

            run.sleep(Duration::from_millis(50)).await;
            let found = fetch(client, near, &key, offset, &rack).await.unwrap();
            assert_eq!(batches_in(&found)[0].header.base_offset.0, offset);
        });
    });
}

#[test]
fn below_min_insync_replicas_writes_are_refused_and_the_high_watermark_stands_still() {
    direct(Shape::separate(3, 1), TopicPlan::plain("t", 3, 2), async |run| {
        let ((key, info), client) = (run.settled().await, &mut run.cluster.client());
        run.cluster.host(info.followers()[0]).kill();
        run.write(info.leader, &key).await;
        run.cluster.host(info.followers()[1]).kill();
        run.until(info.leader, |it| it.isr.len() == 1).await;

        let before = fetch(client, info.leader, &key, 0, "").await.unwrap().high_watermark;
        let response = run.offer(info.leader, &key).await.unwrap();
        assert_eq!(answer_in(&response).error_code, ErrorCode::NOT_ENOUGH_REPLICAS);
        run.sleep(Duration::from_secs(4)).await;
        let last = stored_batches(&run.cluster, info.leader, &key).pop().unwrap();
        assert!(last.header.next_offset().0 > before, "acks=1 is still stored");
        assert_eq!(fetch(client, info.leader, &key, 0, "").await.unwrap().high_watermark, before);

        run.cluster.start(info.followers()[0]);
        run.write(info.leader, &key).await;
    });
}

#[test]
fn a_follower_that_retention_has_passed_starts_afresh_and_rejoins() {
    let topic = TopicPlan { has_retention: true, ..TopicPlan::plain("t", 3, 2) };
    let topic = topic.with("segment.ms", 200).with("retention.bytes", 2000);
    direct(Shape::combined(3), topic, async |run| {
        let ((key, info), client) = (run.settled().await, &mut run.cluster.client());
        let follower = info.followers()[0];
        run.cluster.host(follower).kill();
        let beyond = run.write(info.leader, &key).await;
        while fetch(client, info.leader, &key, beyond, "").await.unwrap().error_code
            != ErrorCode::OFFSET_OUT_OF_RANGE
        {
            run.sleep(Duration::from_millis(200)).await;
        }

        run.settled().await;
        run.sleep(Duration::from_secs(2)).await;
        assert!(stored_batches(&run.cluster, follower, &key)[0].header.base_offset.0 > beyond);
    });
}
