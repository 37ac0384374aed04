//! The controller on the simulator, with a stand-in for the rest of the node.

use std::{cell::RefCell, rc::Rc, sync::Arc, time::Duration};

use corelane_protocol::{ErrorCode, Uuid};
use corelane_quorum::{Image, MorePartitions, NewTopic, Refusal, TopicRef, log_file};
use futures_util::future::join_all;

use super::{Controller, ControllerClient, ControllerError, client::QUEUE_SLOTS, start};
use crate::{
    config::Config,
    node::data_dir::{DataDirs, open_data_dirs},
    platform::{
        Io,
        sim::{DiskFault, Host, Sim},
    },
};

const LOG: &str = "/data/corelane-metadata/raft.log";

/// Snapshots come every few changes, so that crashes hit them too.
async fn boot(io: &Io) -> Result<(Rc<Controller>, DataDirs), ControllerError> {
    let settings = "log.dirs=/data,/more\nmetadata.log.max.record.bytes.between.snapshots=3000";
    let config = Arc::new(Config::from_text(settings).unwrap());
    let mut dirs = open_data_dirs(io, &config).await?;
    let transport = crate::transport::Transport::start(io, &config).await.unwrap();
    let controller = start(io.clone(), config, transport, &mut dirs, Default::default()).await?;
    Ok((Rc::new(controller), dirs))
}

fn apply_images(io: &Io, controller: &Rc<Controller>) {
    let controller = controller.clone();
    io.spawn(async move {
        loop {
            controller.image_applied(&controller.next_image().await);
        }
    });
}

/// Runs `test` in a process of its own, on a controller whose images are applied at once.
fn run_node<T: 'static>(
    sim: &Sim,
    test: impl AsyncFnOnce(&Io, &Controller, Image) -> T + 'static,
) -> Result<T, ControllerError> {
    let exit = sim.host("node").start(async |io| {
        let (controller, _dirs) = boot(&io).await?;
        let first = controller.next_image().await;
        controller.image_applied(&first);
        apply_images(&io, &controller);
        Ok(test(&io, &controller, first).await)
    });
    sim.run(exit).unwrap()
}

async fn create(io: &Io, client: &ControllerClient, name: &str) -> Result<(), Refusal> {
    let topics = vec![NewTopic::with_defaults(name)];
    client.create_topics(io, topics, false, 5000).await?.remove(0).map(drop)
}

/// What the controller has promised so far.
struct Promises {
    cluster_id: Option<Uuid>,
    next_producer_id: i64,
    /// For each topic, the partition counts that a restart may show. Zero means deleted.
    possible_counts: [Vec<usize>; 3],
    acknowledged: usize,
}

async fn check_and_keep_changing(io: Io, promises: Rc<RefCell<Promises>>) {
    let (controller, _dirs) = boot(&io).await.unwrap();
    let image = controller.next_image().await;
    apply_images(&io, &controller);
    let cluster_id = *promises.borrow_mut().cluster_id.get_or_insert(image.cluster_id());
    assert_eq!(image.cluster_id(), cluster_id);
    for (topic, possible) in promises.borrow_mut().possible_counts.iter_mut().enumerate() {
        let count = image.topic_named(&topic.to_string()).map_or(0, |t| t.partitions.len());
        assert!(possible.contains(&count), "topic {topic} has {count}, not one of {possible:?}");
        *possible = vec![count];
    }
    let client = controller.client();
    join_all((0..3).map(|topic| keep_changing(&io, &client, topic, &promises))).await;
}

async fn keep_changing(
    io: &Io,
    client: &ControllerClient,
    topic: usize,
    promises: &RefCell<Promises>,
) {
    loop {
        let name = topic.to_string();
        let count = (promises.borrow().possible_counts[topic][0] + 1) % 8;
        promises.borrow_mut().possible_counts[topic].push(count);
        let outcome = match count {
            0 => {
                let results = client.delete_topics(io, vec![TopicRef::Name(name)], 0).await;
                results.unwrap().remove(0).map(drop)
            }
            1 => create(io, client, &name).await,
            _ => {
                let more = vec![MorePartitions { name, total: count as i32, assignments: None }];
                client.create_partitions(io, more, false, 0).await.unwrap().remove(0)
            }
        };
        outcome.unwrap();
        promises.borrow_mut().possible_counts[topic] = vec![count];
        promises.borrow_mut().acknowledged += 1;

        let block = client.allocate_producer_ids(io).await.unwrap();
        assert!(block.start >= promises.borrow().next_producer_id, "{block:?} was given before");
        promises.borrow_mut().next_producer_id = block.end;
    }
}

fn snapshot_index(host: &Host) -> u64 {
    log_file::recover(&host.disk().read(LOG)).unwrap().stored.snapshot.index
}

#[test]
fn no_acknowledged_change_is_lost_to_a_kill_or_a_power_loss_at_any_moment() {
    let (mut acknowledged, mut snapshots) = (0, 0);
    for seed in 0..60 {
        let (sim, mut rng) = (Sim::new(seed), fastrand::Rng::with_seed(seed));
        let host = sim.host("node");
        let promises = Rc::new(RefCell::new(Promises {
            cluster_id: None,
            next_producer_id: 0,
            possible_counts: [vec![0], vec![0], vec![0]],
            acknowledged: 0,
        }));
        for _ in 0..25 {
            let promises = promises.clone();
            host.start(async |io| check_and_keep_changing(io, promises).await);
            let longest_us = 1 << rng.u32(9..16);
            sim.run(sim.sleep(Duration::from_micros(rng.u64(..longest_us))));
            if rng.bool() { host.kill() } else { host.power_loss() }
        }
        acknowledged += promises.borrow().acknowledged;
        snapshots += usize::from(host.disk().exists(LOG) && snapshot_index(&host) > 1);
    }
    assert!(acknowledged > 1000 && snapshots > 30, "{acknowledged} changes, {snapshots} snapshots");
}

#[test]
fn snapshots_keep_the_log_short() {
    let sim = Sim::new(1);

    let allocate = async |io: &Io, controller: &Controller, _| {
        for _ in 0..300 {
            controller.client().allocate_producer_ids(io).await.unwrap();
        }
    };
    run_node(&sim, allocate).unwrap();

    assert!(sim.host("node").disk().read(LOG).len() < 4000);
    assert_eq!(run_node(&sim, async |_, _, image| image.next_producer_id()).unwrap(), 300_000);
}

#[test]
fn a_change_is_answered_only_once_its_image_is_applied() {
    let sim = Sim::new(1);
    let exit = sim.host("node").start(async |io| {
        let (controller, _dirs) = boot(&io).await.unwrap();
        controller.image_applied(&controller.next_image().await);
        let client = controller.client();
        let mut reply = Box::pin(create(&io, &client, "t"));

        assert_eq!(io.timeout_at(io.now() + Duration::from_secs(1), &mut reply).await, None);
        let image = controller.next_image().await;
        assert!(image.topic_named("t").is_some());
        controller.image_applied(&image);
        reply.await
    });
    assert_eq!(sim.run(exit), Some(Ok(())));
}

#[test]
fn requests_beyond_the_queues_limit_wait_their_turn() {
    let created = run_node(&Sim::new(1), async |io, controller, _| {
        let names: Vec<_> = (0..3 * QUEUE_SLOTS).map(|number| number.to_string()).collect();
        let client = controller.client();
        join_all(names.iter().map(|name| create(io, &client, name))).await
    });

    assert_eq!(created.unwrap(), vec![Ok(()); 3 * QUEUE_SLOTS]);
}

#[test]
fn requests_time_out_while_the_disk_fails_and_work_again_once_it_heals() {
    for fault in [DiskFault::Write, DiskFault::Sync, DiskFault::Full] {
        let sim = Sim::new(1);
        let host = sim.host("node");

        let outcomes = run_node(&sim, async move |io, controller, _| {
            let client = controller.client();
            host.disk().fail(fault, "raft.log");
            let during = create(io, &client, "during").await.map_err(|refusal| refusal.code);
            host.disk().heal();
            (during, create(io, &client, "after").await)
        });
        sim.host("node").power_loss();

        assert_eq!(outcomes.unwrap(), (Err(ErrorCode::REQUEST_TIMED_OUT), Ok(())));
        assert!(run_node(&sim, async |_, _, image| image.topic_named("after").is_some()).unwrap());
    }
}

#[test]
fn a_controller_stops_even_on_a_failing_disk_and_then_refuses_requests() {
    let sim = Sim::new(1);
    let host = sim.host("node");

    let refusal = run_node(&sim, async move |io, controller, _| {
        host.disk().fail(DiskFault::Write, "raft.log");
        create(io, &controller.client(), "stuck").await.unwrap_err();
        controller.stop().await;
        create(io, &controller.client(), "late").await.unwrap_err()
    });

    assert_eq!(refusal.unwrap().code, ErrorCode::NOT_CONTROLLER);
}

fn node_with_a_topic(seed: u64) -> Sim {
    let sim = Sim::new(seed);
    let created = run_node(&sim, async |io, c, _| create(io, &c.client(), "orders").await);
    assert_eq!(created.unwrap(), Ok(()));
    sim
}

fn start_error(sim: &Sim) -> String {
    run_node(sim, async |_, _, _| ()).unwrap_err().to_string()
}

#[test]
fn damage_in_the_last_acknowledged_change_stops_the_start_and_leaves_the_file_alone() {
    let sim = node_with_a_topic(1);
    let host = sim.host("node");
    host.disk().edit(LOG, |bytes| {
        let name_at = bytes.windows(6).position(|window| window == b"orders").unwrap();
        bytes[name_at] ^= 1;
    });
    let damaged = host.disk().read(LOG);

    let error = start_error(&sim);

    assert!(error.contains(LOG) && error.contains("checksum"), "{error}");
    assert_eq!(host.disk().read(LOG), damaged);
}

#[test]
fn a_missing_log_or_another_clusters_log_stops_the_start() {
    let sim = node_with_a_topic(1);
    let foreign = node_with_a_topic(2).host("node").disk().read(LOG);

    sim.host("node").disk().write(LOG, foreign);
    assert!(start_error(&sim).contains("belongs to cluster"));
    sim.host("node").disk().remove(LOG);
    assert!(start_error(&sim).contains("is missing"));
}
