//! One node with five times as many partitions as it may have open files.

use std::time::Instant;

use anyhow::Result;

use super::crowd::{Crowd, Pace, Until};
use super::finding::Finding;
use super::node::{Lab, NO_CHECKPOINTS};
use super::topic::{Shape, Topic};
use crate::progress;

/// One request may create 10,000 partitions at most.
const TOPICS: usize = 10;
/// About 10 KiB for each partition.
const MOST_MIB: f64 = 1024.0;
const SHAPE: Shape = Shape { batches: 100, ..Shape::TINY };

pub fn run(lab: &Lab<'_>) -> Result<Vec<Finding>> {
    let (mut node, each) = (lab.start(&[NO_CHECKPOINTS])?, lab.count(10_000));
    let mut findings = Vec::new();
    let mut note = |label: &str, value: f64, limit: Option<f64>| {
        progress::note(format_args!("{label}: {value:.2}"));
        findings.push(Finding::new(label, value).at_most(limit));
    };

    let create = |nth| Topic::create(&node, &format!("many-{nth}"), each, &[]);
    let (topics, took) = timed(|| (0..TOPICS).map(create).collect::<Result<Vec<_>>>())?;
    note("create, s", took, None);
    note("resident when empty, MiB", node.resident_mib()?, None);

    let topics = topics.into_iter().map(|topic| topic.with_shape(SHAPE));
    let mut topics = topics.collect::<Result<Vec<_>>>()?;
    let (mut crowd, once) = (Crowd::connect(&node, 4)?, each.div_ceil(SHAPE.batches));
    let mut write = |topic| crowd.run(topic, Pace::InFlight(5), Until::Requests(once)).map(drop);
    let ((), took) = timed(|| topics.iter_mut().try_for_each(&mut write))?;
    note("write to each, s", took, None);
    let ((), took) = timed(|| node.await_folders(TOPICS * each))?;
    note("then until each has its folder, s", took, None);
    let ((), took) = timed(|| topics.iter_mut().try_for_each(|topic| topic.read_back(&node)))?;
    note("read back, s", took, None);
    note("open files", node.open_files()? as f64, Some(super::OPEN_FILES as f64 / 2.0));
    note("idle CPU, %", node.idle_cpu(lab.seconds(2.0))?, Some(0.5));
    note("peak resident, MiB", node.peak_mib()?, Some(MOST_MIB));

    node.kill()?;
    note("restart after kill -9, s", node.start_again()?.as_secs_f64(), None);
    topics.iter_mut().try_for_each(|topic| topic.read_back(&node))?;
    note("peak resident since, MiB", node.peak_mib()?, Some(MOST_MIB));
    Ok(findings)
}

/// With the seconds that it took.
fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let started = Instant::now();
    Ok((work()?, started.elapsed().as_secs_f64()))
}
