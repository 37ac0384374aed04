//! Kills a leader under load, and times the pause in writes.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::nodes::Nodes;
use crate::cluster::{Cluster, by_leader};
use crate::figures::{Figures, Metric};
use crate::load::Load;
use crate::measure::{Plan, Topic};
use crate::progress;
use crate::rounds::Rounds;
use crate::workload::{Kind, Workload};

/// Kafka needs half a minute for each round.
pub const MAX_ROUNDS: usize = 2;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub fn open<'a>(
    nodes: &'a mut Nodes<'_>,
    workload: &'a Workload,
    plan: Plan,
) -> Box<dyn Rounds + 'a> {
    Box::new(Failover { nodes, workload, plan, records_checked: 0 })
}

struct Failover<'a, 'n> {
    nodes: &'a mut Nodes<'n>,
    workload: &'a Workload,
    plan: Plan,
    records_checked: u64,
}

impl Rounds for Failover<'_, '_> {
    fn round(&mut self, title: &str, rate: Option<u32>) -> Result<Figures> {
        let (nodes, workload, plan) = (&mut *self.nodes, self.workload, self.plan);
        let subject = nodes.subject();
        progress::status(format_args!("{title}: writing"));
        let mut cluster = Cluster::new(&subject.bootstrap);
        let mut topic = Topic::create(&subject, workload, plan)?;
        topic.load.start(rate, Duration::MAX)?;
        run_for(&mut topic.load, plan.round_time)?;

        let victim = choose_victim(&mut cluster, topic.name(), workload)?;
        progress::status(format_args!("{title}: killed {victim}"));
        nodes.kill(&victim)?;
        let load = &mut topic.load;
        let killed_at_ns = load.now_ns();
        while !load.has_written_everywhere_since(killed_at_ns) {
            let pause = Duration::from_nanos(load.now_ns() - killed_at_ns);
            ensure!(pause < LONGEST_PAUSE, "writes did not resume within {LONGEST_PAUSE:?}");
            load.turn()?;
        }
        let pause_ms = (load.now_ns() - killed_at_ns) as f64 / 1e6;
        load.stop();
        while load.is_producing() {
            load.turn()?;
        }
        load.read_and_check()?;
        self.records_checked += load.take_tally().fetched.records;

        progress::status(format_args!("{title}: restarting {victim}"));
        nodes.restart(&victim)?;
        cluster.wait_until_in_sync(topic.name(), workload.partitions, workload.replicas)?;
        Ok(Figures::from([(Metric::ResumeMs, pause_ms)]))
    }

    fn records_checked(&self) -> u64 {
        self.records_checked
    }
}

fn run_for(load: &mut Load, time: Duration) -> Result<()> {
    let started_ns = load.now_ns();
    while Duration::from_nanos(load.now_ns() - started_ns) < time {
        load.turn()?;
    }
    Ok(())
}

/// The address of a leader that is, or is not, the active controller.
fn choose_victim(cluster: &mut Cluster, topic: &str, workload: &Workload) -> Result<String> {
    let controller_id = cluster.active_controller()?;
    let controller = cluster.brokers()?.get(&controller_id).cloned();
    let wants_controller = workload.kind == Kind::FailoverController;
    let placements = cluster.placements(topic, workload.partitions)?;
    let mut leaders = by_leader(&placements).into_keys();
    let victim =
        leaders.find(|&leader| (Some(leader) == controller.as_deref()) == wants_controller);
    Ok(victim.context("no suitable node leads a partition; raise --partitions")?.to_owned())
}
