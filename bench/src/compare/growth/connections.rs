//! The same single records, from 100 connections and from 5,000.

use anyhow::Result;

use super::crowd::{Crowd, Pace, Until};
use super::finding::{FLAT, Finding, medians_in_turn};
use super::node::{Lab, NO_CHECKPOINTS, Node};
use super::topic::{Shape, Topic};

const PARTITIONS: usize = 50;
const REQUESTS_PER_SECOND: usize = 30_000;
const ROUNDS: usize = 5;

struct Arm<'a> {
    node: Node<'a>,
    topic: Topic,
    crowd: Crowd,
}

pub fn run(lab: &Lab<'_>) -> Result<Vec<Finding>> {
    let sizes = [lab.count(100), lab.count(5000)];
    let arm = |connections| {
        let node = lab.start(&[NO_CHECKPOINTS])?;
        let topic = Topic::create(&node, "shared", PARTITIONS, &[])?.with_shape(Shape::TINY)?;
        anyhow::Ok(Arm { crowd: Crowd::connect(&node, connections)?, node, topic })
    };
    let mut arms = [arm(sizes[0])?, arm(sizes[1])?];
    let pace = Pace::Rate(lab.count(REQUESTS_PER_SECOND) as f64);
    let costs = medians_in_turn(&mut arms, ROUNDS, |Arm { node, topic, crowd }| {
        let (records, cpu) =
            node.cpu_of(|| crowd.run(topic, pace, Until::Elapsed(lab.seconds(1.0))))?;
        Ok(cpu * 1e6 / records as f64)
    })?;
    let added_mib = arms[1].node.resident_mib()? - arms[0].node.resident_mib()?;
    let mut findings = Vec::new();
    for ((arm, connections), cost) in arms.iter_mut().zip(sizes).zip(costs) {
        let finding = |what, value| Finding::new(format!("{connections}: {what}"), value);
        findings.push(finding("CPU, µs/record", cost));
        findings.push(finding("resident, MiB", arm.node.resident_mib()?));
        arm.topic.read_back(&arm.node)?;
        findings.push(finding("idle CPU, %", arm.node.idle_cpu(lab.seconds(5.0))?).at_most(0.5));
    }
    let each_kib = added_mib * 1024.0 / (sizes[1] - sizes[0]) as f64;
    findings.push(Finding::new("ratio of CPU/record", costs[1] / costs[0]).at_most(FLAT));
    findings.push(Finding::new("one more connection, KiB", each_kib).at_most(16.0));
    Ok(findings)
}
