//! Workloads for the coordinators of groups and transactions, each with a history of its own.

pub(super) mod groups;
mod link;
pub(super) mod transactions;

use std::{rc::Rc, time::Duration};

use futures_util::FutureExt;

use super::{
    admin::{elect_preferred_leaders, reassign},
    cluster::{SESSION_TIMEOUT, Shape},
    cores::shuffle_cores,
    faults::{Fault, Faults},
    log_dirs::move_between_log_dirs,
    scenario::Scenario,
    stage::{Stage, Workload},
    topics::{TopicPlan, pick},
};

/// Lets the topics be created and the first clients start before any fault strikes.
const HEAD_START: Duration = Duration::from_millis(1500);

/// One broker or three, with controllers of their own or not.
fn draw_shape(rng: &mut fastrand::Rng) -> Shape {
    let (one, three) = (Shape::combined(1), Shape::combined(3));
    pick(rng, &[one.clone(), one, three.clone(), three.clone(), three, Shape::separate(3, 1)])
}

/// Replicas, and how many of them must be in sync.
fn redundancy(brokers: usize) -> (usize, usize) {
    (brokers.min(3), brokers.min(2))
}

fn topic_plan(stage: &Stage, name: &str, partitions: i32) -> TopicPlan {
    let (replicas, in_sync) = redundancy(stage.brokers.len());
    TopicPlan { partitions, ..TopicPlan::plain(name, replicas, in_sync) }
}

/// Hands any partition, and so any coordinator, from one healthy broker to another.
async fn move_leaders(stage: Rc<Stage>) {
    let mut client = stage.client();
    while !stage.is_calm() {
        client.refresh().await;
        if let Some((key, info)) = client.rng.choice(&client.partitions) {
            let (key, mut replicas) = (key.clone(), info.replicas.clone());
            client.rng.shuffle(&mut replicas);
            reassign(&mut client, &key, Some(replicas)).await;
            elect_preferred_leaders(&mut client).await;
        }
        stage.rest(Duration::from_secs(2)).await;
    }
}

/// Its settings promise to survive the drawn faults, so that no loss is ever excused.
fn scenario(seed: u64, shape: Shape, workload: Workload, settings: &[String]) -> Scenario {
    let rng = &mut fastrand::Rng::with_seed(seed.rotate_left(16));
    let mut scenario = Scenario::draw(seed, shape);
    let (replicas, in_sync) = redundancy(scenario.shape.brokers.len());
    scenario.topics = vec![TopicPlan::plain("bystander", replicas, in_sync)];
    scenario.workloads = vec![workload];
    if replicas > 1 && rng.bool() {
        scenario.workloads.push(|stage| move_leaders(stage).boxed_local());
    }
    if seed.is_multiple_of(2) {
        scenario.workloads.push(|stage| shuffle_cores(stage).boxed_local());
    }
    if scenario.has_two_log_dirs() {
        scenario.workloads.push(|stage| move_between_log_dirs(stage).boxed_local());
    }
    scenario.settings.extend_from_slice(settings);
    scenario.settings.extend([
        format!("min.insync.replicas={in_sync}"),
        format!("offsets.topic.replication.factor={replicas}"),
        format!("offsets.topic.num.partitions={}", rng.u8(1..=3)),
        format!("transaction.state.log.min.isr={in_sync}"),
        format!("transaction.state.log.replication.factor={replicas}"),
        format!("transaction.state.log.num.partitions={}", rng.u8(1..=3)),
    ]);
    scenario.settings.retain(|setting| !setting.starts_with("log.cleaner.backoff.ms"));
    if rng.u8(..3) == 0 {
        // So that coordinators load logs which are compacted, or being compacted.
        let prompt = [
            "log.cleaner.backoff.ms=500",
            "log.cleaner.max.compaction.lag.ms=1000",
            "log.cleaner.delete.retention.ms=500",
        ];
        scenario.settings.extend(prompt.map(str::to_owned));
    }
    let takes_unsynced_writes = |fault: &Fault| {
        matches!(fault, Fault::PowerLoss | Fault::PowerLossEverywhere | Fault::FailedSyncs)
    };
    if scenario.faults.iter().any(takes_unsynced_writes) {
        scenario.settings.push("log.flush.interval.messages=1".to_owned());
    }
    scenario
}

fn run_under_drawn_faults(seed: u64, workload: Workload, settings: &[String]) -> u64 {
    let shape = draw_shape(&mut fastrand::Rng::with_seed(seed.rotate_left(32)));
    let scenario = scenario(seed, shape, workload, settings);
    let (kinds, count) = (scenario.faults.clone(), 2 * scenario.fault_count);
    scenario.run_with(async |run| {
        run.cluster.sim.sleep(HEAD_START).await;
        let mut faults = Faults::new(&run.cluster, &run.stage, kinds);
        faults.recover().await;
        faults.strike(count).await;
        faults.recover().await;
    })
}

/// Cuts each node in turn off from its peers for long enough to be replaced. Clients still reach it.
fn run_with_deposed_coordinators(seed: u64, workload: Workload, settings: &[String]) {
    scenario(seed, Shape::combined(3), workload, settings).run_with(async |run| {
        for node in run.cluster.shape.nodes() {
            run.cluster.sim.sleep(HEAD_START).await;
            run.cluster.cut_off(node);
            run.cluster.sim.sleep(3 * SESSION_TIMEOUT).await;
            run.cluster.reconnect(node);
            run.recover().await;
        }
    });
}
