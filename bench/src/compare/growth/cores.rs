//! What it costs to reach another core, and what the controller core does for all of them.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use anyhow::{Result, ensure};

use super::crowd::{Crowd, Pace, Until};
use super::finding::{FLAT, Finding, medians_in_turn};
use super::node::{Lab, NO_CHECKPOINTS, Node};
use super::topic::{Shape, Topic};

const CORES: [usize; 4] = [1, 2, 4, 8];
/// A prime number of partitions, so that no connection meets the same core time after time.
const PARTITIONS: usize = 67;
const CONNECTIONS: usize = 64;
const ROUNDS: usize = 5;
const ROUND_SECONDS: f64 = 0.3;

struct Arm<'a> {
    cores: usize,
    node: Node<'a>,
    admin: String,
    single: Topic,
    wide: Topic,
    /// Each of its connections keeps to one partition, and so moves to that partition's core.
    local: Crowd,
    spread: Crowd,
}

impl<'a> Arm<'a> {
    fn new(lab: &'a Lab<'_>, cores: usize) -> Result<Self> {
        let admin = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let node = lab.start(&[
            NO_CHECKPOINTS,
            ("core.count", &cores.to_string()),
            ("core.balance.enable", "false"),
            ("admin.listener", &admin),
        ])?;
        let topic = |name, shape| Topic::create(&node, name, PARTITIONS, &[])?.with_shape(shape);
        let single = topic("single", Shape::TINY)?;
        let wide = topic("wide", Shape { batches: PARTITIONS, ..Shape::TINY })?;
        let mut local = Crowd::connect(&node, CONNECTIONS)?;
        local.is_sticky = true;
        let spread = Crowd::connect(&node, CONNECTIONS)?;
        Ok(Self { cores, node, admin, single, wide, local, spread })
    }

    /// The requests so far that concerned partitions, and those of them that needed another core.
    fn hops(&self) -> Result<[f64; 2]> {
        let (mut stream, mut page) = (TcpStream::connect(&self.admin)?, String::new());
        stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: node\r\nConnection: close\r\n\r\n")?;
        stream.read_to_string(&mut page)?;
        let sum = |name: &str| {
            let lines = page.lines().filter(|line| line.starts_with(name));
            lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
        };
        Ok(["corelane_core_routed_requests_total", "corelane_core_hopped_requests_total"].map(sum))
    }

    /// The share of the requests since `before` that needed another core.
    fn hop_share(&self, before: [f64; 2]) -> Result<f64> {
        let [routed, hopped] = self.hops()?;
        ensure!(routed > before[0], "the node's metrics count no requests");
        Ok((hopped - before[1]) / (routed - before[0]))
    }
}

pub fn run(lab: &Lab<'_>) -> Result<Vec<Finding>> {
    let [one, two, four, eight] = CORES.map(|cores| Arm::new(lab, cores));
    let mut arms = [one?, two?, four?, eight?];
    let (rounds, until) = (lab.count(ROUNDS), Until::Elapsed(lab.seconds(ROUND_SECONDS)));
    let cost = |node: &Node<'_>, crowd: &mut Crowd, topic: &mut Topic| {
        let (requests, cpu) = node.cpu_of(|| crowd.run(topic, Pace::InFlight(1), until))?;
        Ok(cpu * 1e6 / requests as f64)
    };
    let local =
        medians_in_turn(&mut arms, rounds, |it| cost(&it.node, &mut it.local, &mut it.single))?;
    let before = arms.iter().map(Arm::hops).collect::<Result<Vec<_>>>()?;
    let spread =
        medians_in_turn(&mut arms, rounds, |it| cost(&it.node, &mut it.spread, &mut it.single))?;
    let shares = arms.iter().zip(before).map(|(arm, before)| arm.hop_share(before));
    let shares = shares.collect::<Result<Vec<_>>>()?;
    let wide =
        medians_in_turn(&mut arms, rounds, |it| cost(&it.node, &mut it.spread, &mut it.wide))?;

    let mut findings = Vec::new();
    for (nth, arm) in arms.iter_mut().enumerate() {
        let cores = arm.cores;
        let finding = |what, value| Finding::new(format!("core.count={cores}: {what}"), value);
        findings.extend([
            finding("one record for the own core, µs", local[nth]).at_most(FLAT * local[0]),
            finding("one record for any core, µs", spread[nth]),
            finding("one record for each partition, µs", wide[nth]),
        ]);
        if cores > 1 {
            let (hop, leg) = (spread[nth] - local[nth], wide[nth] - wide[0]);
            findings.extend([
                finding("share that hops", shares[nth]),
                finding("a hop, µs", hop / shares[nth]).at_most(local[0]),
                finding("each further core of a request, µs", leg / (cores - 1) as f64)
                    .at_most(local[0]),
            ]);
        }
        let (accept, change) = controller_costs(lab, &arm.node)?;
        findings.extend([
            finding("controller core, µs/connection", accept).at_most(50.0),
            finding("controller core, µs/new topic", change).at_most(1000.0),
            finding("idle CPU, %", arm.node.idle_cpu(lab.seconds(1.0))?).at_most(0.5),
        ]);
        arm.single.read_back(&arm.node)?;
        arm.wide.read_back(&arm.node)?;
    }
    Ok(findings)
}

/// In µs of that one thread: accepting a connection, and deciding and handing out a change.
fn controller_costs(lab: &Lab<'_>, node: &Node<'_>) -> Result<(f64, f64)> {
    let (connections, topics) = (lab.count(2000), lab.count(100));
    let cpu = || anyhow::Ok(node.controller_cpu()? * 1e6);
    let (mut cluster, at_start) = (node.cluster(), cpu()?);
    let _crowd = Crowd::connect(node, connections)?;
    let connected = cpu()?;
    for nth in 0..topics {
        cluster.create_topic(&format!("small-{nth}"), 1, 1, &Default::default())?;
    }
    Ok(((connected - at_start) / connections as f64, (cpu()? - connected) / topics as f64))
}
