//! Nodes on simulated hosts: their settings, and starting them.

use std::{cell::RefCell, rc::Rc, sync::Arc, time::Duration};

use super::client::Client;
use crate::{
    config::Config,
    node::{self, layout::Layout},
    platform::{
        HostCpus,
        sim::{Host, Sim},
    },
};

pub(super) const CLIENT_PORT: u16 = 9092;
pub(super) const CONTROLLER_PORT: u16 = 9093;
pub(super) const SESSION_TIMEOUT: Duration = Duration::from_secs(3);
pub(super) const MAX_LAG: Duration = Duration::from_secs(2);

pub(super) fn host_name(node: i32) -> String {
    format!("node-{node}")
}

/// Which node ids have which role.
#[derive(Clone, Debug)]
pub(super) struct Shape {
    pub(super) brokers: Vec<i32>,
    pub(super) voters: Vec<i32>,
}

impl Shape {
    pub(super) fn combined(nodes: i32) -> Self {
        Self { brokers: (1..=nodes).collect(), voters: (1..=nodes).collect() }
    }

    pub(super) fn separate(brokers: i32, voters: i32) -> Self {
        Self {
            brokers: (1..=brokers).collect(),
            voters: (brokers + 1..=brokers + voters).collect(),
        }
    }

    pub(super) fn nodes(&self) -> Vec<i32> {
        (1..=self.brokers.iter().chain(&self.voters).copied().max().unwrap_or(0)).collect()
    }
}

pub(super) struct Cluster {
    pub(super) sim: Sim,
    pub(super) shape: Shape,
    /// Added to every node's `server.properties`.
    settings: String,
    /// The nodes that stopped with an error, until someone takes them.
    errors: Rc<RefCell<Vec<(i32, String)>>>,
}

impl Cluster {
    /// Starts every node.
    pub(super) fn new(seed: u64, shape: Shape, settings: &str) -> Self {
        let (sim, settings) = (Sim::new(seed), settings.to_owned());
        sim.set_time_limit(Duration::from_secs(600));
        let cluster = Self { sim, shape, settings, errors: Rc::default() };
        cluster.shape.nodes().into_iter().for_each(|node| cluster.start(node));
        cluster
    }

    pub(super) fn host(&self, node: i32) -> Host {
        self.sim.host(&host_name(node))
    }

    /// Blocks its links with the other nodes, both ways. Clients still reach it.
    pub(super) fn cut_off(&self, node: i32) {
        self.for_links_of(node, Sim::block_link);
    }

    pub(super) fn reconnect(&self, node: i32) {
        self.for_links_of(node, Sim::heal_link);
    }

    fn for_links_of(&self, node: i32, change: fn(&Sim, &str, &str)) {
        for peer in self.shape.nodes().into_iter().filter(|peer| *peer != node) {
            change(&self.sim, &host_name(node), &host_name(peer));
            change(&self.sim, &host_name(peer), &host_name(node));
        }
    }

    pub(super) fn client(&self) -> Client {
        Client::new(self.sim.io(), self.shape.brokers.clone())
    }

    /// Each start draws a new number of cores.
    pub(super) fn start(&self, node: i32) {
        let most_cores = if self.shape.brokers.len() == 1 { 4 } else { 2 };
        let cores = 1 + self.sim.io().random() % most_cores;
        tracing::info!("starting node {node} with {cores} cores");
        let text = format!("{}\ncore.count={cores}\n{}", self.properties(node), self.settings);
        let config = Config::from_text(&text).unwrap_or_else(|error| panic!("{error}"));
        let cpus = HostCpus { allowed: vec![0], ..HostCpus::default() };
        let (layout, errors) = (Layout::plan(&config, &cpus).unwrap(), self.errors.clone());
        self.host(node).start(async move |io| {
            if let Err(error) = node::run(io, Arc::new(config), layout).await {
                tracing::error!("{error}");
                errors.borrow_mut().push((node, error.to_string()));
            }
        });
    }

    pub(super) fn take_errors(&self) -> Vec<(i32, String)> {
        self.errors.take()
    }

    pub(super) fn properties(&self, node: i32) -> String {
        let (Shape { brokers, voters }, host) = (&self.shape, host_name(node));
        let roles = [
            (brokers, "broker", format!("PLAINTEXT://{host}:{CLIENT_PORT}")),
            (voters, "controller", format!("CONTROLLER://{host}:{CONTROLLER_PORT}")),
        ];
        let held = roles.into_iter().filter(|(holders, ..)| holders.contains(&node));
        let (roles, listeners): (Vec<_>, Vec<_>) = held.map(|(_, role, at)| (role, at)).unzip();
        let voter = |id: &i32| format!("{id}@{}:{CONTROLLER_PORT}", host_name(*id));
        let voters: Vec<_> = voters.iter().map(voter).collect();
        [
            format!("node.id={node}\nbroker.rack=rack-{node}\nlog.dirs=/data"),
            format!("process.roles={}\nlisteners={}", roles.join(","), listeners.join(",")),
            format!("controller.quorum.voters={}", voters.join(",")),
            format!("broker.session.timeout.ms={}", SESSION_TIMEOUT.as_millis()),
            format!("replica.lag.time.max.ms={}", MAX_LAG.as_millis()),
            "controller.listener.names=CONTROLLER\nbroker.heartbeat.interval.ms=500".to_owned(),
            "admin.listener=".to_owned(),
            "auto.create.topics.enable=false\nlog.retention.check.interval.ms=400".to_owned(),
        ]
        .join("\n")
    }
}
