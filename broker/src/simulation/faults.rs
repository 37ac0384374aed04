//! Strikes a cluster with overlapping faults, ends them all, and waits until it has recovered.

use std::{collections::BTreeSet, time::Duration};

use super::{
    admin::healthy_view,
    client::{Client, Partitions},
    cluster::{Cluster, host_name},
    stage::Stage,
    tally,
    topics::pick,
};
use crate::platform::{Instant, sim::DiskFault};

pub(super) const TIME_TO_RECOVER: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Kill,
    KillAll,
    Terminate,
    PowerLoss,
    PowerLossEverywhere,
    /// The node is killed again, or loses power, while it recovers.
    CrashLoop,
    Wipe,
    Pause,
    SlowDisk,
    DiskErrors,
    /// Syncs fail for a while, and the node is then restarted.
    FailedSyncs,
    BlockedLink,
    Isolation,
    DelayedLink,
    ResetConnections,
}

pub(super) struct Faults<'a> {
    cluster: &'a Cluster,
    stage: &'a Stage,
    client: Client,
    kinds: Vec<Fault>,
    /// Faults that have not ended, each with its node.
    active: Vec<(Fault, i32)>,
    /// When the cluster was last seen healthy, and what it has lost since.
    healthy_at: Instant,
    lost_disks: BTreeSet<i32>,
    lost_tails: BTreeSet<i32>,
    /// Nodes that may stop with an error, because their disk has failed under them.
    may_give_up: BTreeSet<i32>,
    has_wiped: bool,
}

impl<'a> Faults<'a> {
    pub(super) fn new(cluster: &'a Cluster, stage: &'a Stage, kinds: Vec<Fault>) -> Self {
        let (active, lost_disks, lost_tails, may_give_up, has_wiped) = Default::default();
        let client = cluster.client();
        Self {
            cluster,
            stage,
            client,
            healthy_at: cluster.sim.now(),
            kinds,
            active,
            lost_disks,
            lost_tails,
            may_give_up,
            has_wiped,
        }
    }

    pub(super) async fn strike(&mut self, count: usize) {
        for _ in 0..count {
            self.wait().await;
            let fault = pick(&mut self.client.rng, &self.kinds);
            let node = pick(&mut self.client.rng, &self.cluster.shape.nodes());
            self.begin(fault, node).await;
            while !self.active.is_empty() && self.client.rng.u8(..3) > 0 {
                self.wait().await;
                let ending = self.client.rng.usize(..self.active.len());
                self.end(ending).await;
            }
            if self.active.is_empty() && self.client.rng.bool() {
                self.recover().await;
            }
        }
    }

    /// Ends every fault. Returns once all replicas are in sync.
    pub(super) async fn recover(&mut self) -> Partitions {
        while !self.active.is_empty() {
            self.end(0).await;
        }
        let deadline = self.cluster.sim.now() + TIME_TO_RECOVER;
        loop {
            self.cluster.shape.nodes().into_iter().for_each(|node| self.revive(node));
            self.client.back_off().await;
            let asked_at = self.cluster.sim.now();
            match healthy_view(&mut self.client, &self.cluster.shape.brokers).await {
                Ok(view) => {
                    self.excuse_what_may_be_lost();
                    (self.lost_disks, self.lost_tails) = Default::default();
                    self.healthy_at = asked_at;
                    return view;
                }
                Err(why) => assert!(self.cluster.sim.now() < deadline, "no recovery: {why}"),
            }
        }
    }

    /// From no time at all to longer than any timeout, and then until the workloads are busy.
    async fn wait(&mut self) {
        let most_ms = pick(&mut self.client.rng, &[5, 100, 100, 1000, 1000, 5000]);
        self.sleep_up_to(most_ms * 1000).await;
        self.stage.stir();
        let most_us = pick(&mut self.client.rng, &[300, 1000, 4000]);
        self.sleep_up_to(most_us).await;
    }

    async fn sleep_up_to(&mut self, most_us: u64) {
        self.cluster.sim.sleep(Duration::from_micros(self.client.rng.u64(..most_us))).await;
    }

    fn other_host(&mut self, node: i32) -> String {
        let other = pick(&mut self.client.rng, &self.cluster.shape.nodes());
        if other == node { "test".to_owned() } else { host_name(other) }
    }

    async fn begin(&mut self, fault: Fault, node: i32) {
        let (cluster, host, name) = (self.cluster, self.cluster.host(node), host_name(node));
        // A quorum of three can replace one voter at a time, and one of one cannot.
        if fault == Fault::Wipe && (self.has_wiped || cluster.shape.voters == [node]) {
            return;
        }
        tracing::info!("{fault:?} strikes node {node}");
        tally::add(format_args!("faults: {fault:?}"), 1);
        match fault {
            Fault::Kill => host.kill(),
            Fault::Terminate => host.terminate(),
            Fault::PowerLoss => self.cut_power(node),
            Fault::KillAll | Fault::PowerLossEverywhere => {
                for each in cluster.shape.nodes() {
                    match fault {
                        Fault::KillAll => cluster.host(each).kill(),
                        _ => self.cut_power(each),
                    }
                    self.active.push((Fault::Kill, each));
                }
                // One of them may have lost its tail, with no live replica left to show that up.
                self.crash(node);
                return;
            }
            Fault::CrashLoop => {
                for _ in 0..3 {
                    self.crash(node);
                    self.revive(node);
                    self.sleep_up_to(25_000).await;
                }
                self.crash(node);
            }
            Fault::Wipe => {
                host.kill();
                host.disk().wipe();
                self.lost_disks.insert(node);
                self.has_wiped = true;
            }
            Fault::Pause => host.pause(),
            Fault::SlowDisk => {
                host.disk().slow_down(Duration::from_millis(self.client.rng.u64(1..100)))
            }
            Fault::DiskErrors => {
                let kinds = [DiskFault::Write, DiskFault::Full, DiskFault::Read];
                self.break_disk(node, &kinds);
            }
            Fault::FailedSyncs => return self.fail_syncs(node).await,
            Fault::BlockedLink => cluster.sim.block_link(&name, &self.other_host(node)),
            Fault::Isolation => {
                let (outward, inward) =
                    pick(&mut self.client.rng, &[(true, true), (true, false), (false, true)]);
                for other in
                    cluster.shape.nodes().into_iter().filter(|id| *id != node).map(host_name)
                {
                    outward.then(|| cluster.sim.block_link(&name, &other));
                    inward.then(|| cluster.sim.block_link(&other, &name));
                }
            }
            Fault::DelayedLink => {
                let delay = Duration::from_millis(self.client.rng.u64(1..800));
                cluster.sim.delay_link(&name, &self.other_host(node), delay);
            }
            Fault::ResetConnections => {
                return cluster.sim.reset_connections(&name, &self.other_host(node));
            }
        }
        self.active.push((fault, node));
    }

    async fn end(&mut self, place: usize) {
        let (fault, node) = self.active.remove(place);
        let (cluster, host, name) = (self.cluster, self.cluster.host(node), host_name(node));
        tracing::info!("{fault:?} leaves node {node}");
        match fault {
            Fault::Pause => host.resume(),
            Fault::SlowDisk | Fault::DiskErrors => host.disk().heal(),
            Fault::BlockedLink | Fault::Isolation | Fault::DelayedLink => {
                let others = cluster.shape.nodes().into_iter().map(host_name);
                for other in others.chain(["test".to_owned()]) {
                    cluster.sim.heal_link(&name, &other);
                    cluster.sim.heal_link(&other, &name);
                }
            }
            Fault::Terminate => {
                // As a service manager would.
                let deadline = cluster.sim.now() + Duration::from_secs(2);
                while host.is_running() && cluster.sim.now() < deadline {
                    self.sleep_up_to(50_000).await;
                }
                host.kill();
            }
            _ => {}
        }
        self.revive(node);
    }

    fn break_disk(&mut self, node: i32, kinds: &[DiskFault]) {
        let places = ["/", "/", "journal", ".log", "index", "checkpoint", "-0/", "deleted"];
        let (kind, place) =
            (pick(&mut self.client.rng, kinds), pick(&mut self.client.rng, &places));
        tracing::info!("{kind:?} errors on paths with {place}");
        self.cluster.host(node).disk().fail(kind, place);
        self.may_give_up.insert(node);
    }

    /// The kernel drops what it could not sync, though its cache goes on showing it.
    async fn fail_syncs(&mut self, node: i32) {
        let host = self.cluster.host(node);
        host.resume();
        self.break_disk(node, &[DiskFault::Sync]);
        self.lost_tails.insert(node);
        self.wait().await;
        host.disk().heal();
        // The process that saw the error may or may not have time to note it down.
        let most_us = pick(&mut self.client.rng, &[1, 1000, 2_000_000]);
        self.sleep_up_to(most_us).await;
        self.crash(node);
        self.revive(node);
    }

    fn crash(&mut self, node: i32) {
        match self.kinds.contains(&Fault::PowerLoss) && self.client.rng.bool() {
            true => self.cut_power(node),
            false => self.cluster.host(node).kill(),
        }
    }

    fn cut_power(&mut self, node: i32) {
        self.cluster.host(node).power_loss();
        self.lost_tails.insert(node);
    }

    fn revive(&mut self, node: i32) {
        for (node, error) in self.cluster.take_errors() {
            assert!(self.may_give_up.contains(&node), "node {node} stopped: {error}");
        }
        if !self.cluster.host(node).is_running() {
            if !self.active.contains(&(Fault::DiskErrors, node)) {
                self.may_give_up.remove(&node);
            }
            self.cluster.start(node);
        }
    }

    fn excuse_what_may_be_lost(&self) {
        let is_broker = |node: &&i32| self.cluster.shape.brokers.contains(node);
        let disks = self.lost_disks.iter().filter(is_broker).count();
        let tails = self.lost_tails.difference(&self.lost_disks).filter(is_broker).count();
        for plan in &self.stage.topics {
            // Until the cluster was last seen healthy, every replica was in sync.
            let from = match plan.losses(disks, tails) {
                losses if losses < plan.min_insync_replicas => continue,
                losses if losses < plan.replicas => self.healthy_at,
                _ => Instant::from_nanos(0),
            };
            let now = self.cluster.sim.now();
            tracing::info!("{} may have lost the records of the last {:?}", plan.name, now - from);
            self.stage.history.borrow_mut().excuse(&plan.name, from..=now);
        }
    }
}
