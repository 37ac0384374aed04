//! The same keyed load, spread over 1,000 partitions and over 10,000.

use std::time::Duration;

use anyhow::Result;

use super::crowd::{Crowd, Pace, Until};
use super::finding::{FLAT, Finding, medians_in_turn};
use super::node::{Lab, NO_CHECKPOINTS, Node};
use super::topic::{Shape, Topic};

const CONNECTIONS: usize = 8;
const REQUESTS_PER_SECOND: usize = 1500;
const ROUND_SECONDS: f64 = 5.0;
const ROUNDS: usize = 3;

struct Arm<'a> {
    node: Node<'a>,
    topic: Topic,
    crowd: Crowd,
    partitions: usize,
    bare_mib: f64,
    empty_kib: f64,
}

impl<'a> Arm<'a> {
    fn new(lab: &'a Lab<'_>, partitions: usize) -> Result<Self> {
        let node = lab.start(&[NO_CHECKPOINTS])?;
        let (mut crowd, bare_mib) = (Crowd::connect(&node, CONNECTIONS)?, node.resident_mib()?);
        let mut topic =
            Topic::create(&node, "spread", partitions, &[])?.with_shape(Shape::KEYED)?;
        let empty_kib = (node.resident_mib()? - bare_mib) * 1024.0 / partitions as f64;
        // The first record of a partition makes its folder, which no round should pay for.
        let once = Until::Requests(partitions.div_ceil(Shape::KEYED.batches));
        crowd.run(&mut topic, Pace::InFlight(1), once)?;
        node.await_folders(partitions)?;
        Ok(Self { node, topic, crowd, partitions, bare_mib, empty_kib })
    }

    /// In ns of CPU for a record. What the node gathers before the clock starts makes up for what
    /// it still holds when the clock stops.
    fn round(&mut self, rate: f64, span: Duration) -> Result<f64> {
        let mut run =
            |span| self.crowd.run(&mut self.topic, Pace::Rate(rate), Until::Elapsed(span));
        run(span / 2)?;
        let before = self.node.cpu()?;
        let records = run(span)? * Shape::KEYED.records();
        Ok((self.node.cpu()? - before) * 1e9 / records as f64)
    }
}

pub fn run(lab: &Lab<'_>) -> Result<Vec<Finding>> {
    let mut arms = [Arm::new(lab, lab.count(1000))?, Arm::new(lab, lab.count(10_000))?];
    let (rate, span) = (lab.count(REQUESTS_PER_SECOND) as f64, lab.seconds(ROUND_SECONDS));
    let costs = medians_in_turn(&mut arms, ROUNDS, |arm| arm.round(rate, span))?;
    let (mut findings, mut peaks) = (Vec::new(), Vec::new());
    for (arm, cost) in arms.iter_mut().zip(costs) {
        let peak_kib = (arm.node.peak_mib()? - arm.bare_mib) * 1024.0 / arm.partitions as f64;
        arm.topic.read_back(&arm.node)?;
        let idle = arm.node.idle_cpu(lab.seconds(2.0))?;
        let finding = |what, value| Finding::new(format!("{}: {what}", arm.partitions), value);
        findings.extend([
            finding("CPU, ns/record", cost),
            finding("empty, KiB/partition", arm.empty_kib),
            finding("peak under load, KiB/partition", peak_kib),
            finding("idle CPU, %", idle).at_most(0.5),
        ]);
        peaks.push(peak_kib);
    }
    let ratio = |what, value| Finding::new(format!("ratio of {what}"), value).at_most(FLAT);
    findings.extend([
        ratio("CPU/record", costs[1] / costs[0]),
        ratio("memory/partition, empty", arms[1].empty_kib / arms[0].empty_kib),
        ratio("memory/partition, under load", peaks[1] / peaks[0]),
    ]);
    Ok(findings)
}
