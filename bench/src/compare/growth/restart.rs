//! The restart after `kill -9`, with sixteen times the log, and with sixteen times the tail.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rustix::fs::{Advice, fadvise};

use super::crowd::{Crowd, Pace, Script, Until};
use super::finding::{FLAT, Finding, median};
use super::node::{Lab, NO_CHECKPOINTS, Node};
use super::topic::{Shape, Topic};

/// MiB below the recovery point, and above it.
const SIZES: [(usize, usize); 3] = [(128, 32), (2048, 32), (128, 512)];
/// A warm start reads some MiB beyond its tail, however small that is and however large the log.
const FIXED_MIB: f64 = 16.0;
const PARTITIONS: usize = 4;
const RESTARTS: usize = 5;
/// The kernel takes a killed node's rings apart in the background, and they hold its ports so long.
const TEARDOWN: Duration = Duration::from_millis(200);

struct Restart {
    ms: f64,
    read_mib: f64,
}

pub fn run(lab: &Lab<'_>) -> Result<Vec<Finding>> {
    let (mut findings, mut times) = (Vec::new(), Vec::new());
    for (log_mib, tail_mib) in SIZES {
        let (log_mib, tail_mib) = (lab.count(log_mib), lab.count(tail_mib));
        let restarts = measure(lab, log_mib, tail_mib)?;
        for (cache, Restart { ms, read_mib }) in ["warm", "cold"].iter().zip(&restarts) {
            let arm = format!("log {log_mib} MiB, tail {tail_mib} MiB, {cache}");
            findings.push(Finding::new(format!("{arm}: ms"), *ms));
            let read = Finding::new(format!("{arm}: MiB read"), *read_mib);
            findings.push(read.at_most(tail_mib as f64 * 1.25 + FIXED_MIB));
        }
        times.push(restarts.map(|restart| restart.ms));
    }
    for (nth, cache) in ["warm", "cold"].into_iter().enumerate() {
        let ratio = |what, arm: usize| {
            let label = format!("ratio of time with 16 times the {what}, {cache}");
            Finding::new(label, times[arm][nth] / times[0][nth])
        };
        findings.extend([ratio("log", 1).at_most(FLAT), ratio("tail", 2).at_most(16.0)]);
    }
    Ok(findings)
}

/// With the files in the page cache, and without.
fn measure(lab: &Lab<'_>, log_mib: usize, tail_mib: usize) -> Result<[Restart; 2]> {
    let mut node = lab.start(&[NO_CHECKPOINTS])?;
    // Half of the log is in many segments, and half in the large ones that the tail continues.
    let create = |name, settings| {
        Topic::create(&node, name, PARTITIONS, settings)?.with_shape(Shape::BATCH_16K)
    };
    let mut topics = [create("rolled", &[("segment.bytes", "8388608")])?, create("active", &[])?];
    topics.iter_mut().try_for_each(|topic| write(&node, topic, (log_mib << 20) / 2))?;
    node.stop()?;
    node.start_again()?;
    write(&node, &mut topics[1], tail_mib << 20)?;

    let restarts = [restart(lab, &mut node, false)?, restart(lab, &mut node, true)?];
    topics.iter_mut().try_for_each(|topic| topic.read_back(&node))?;
    Ok(restarts)
}

fn write(node: &Node<'_>, topic: &mut Topic, bytes: usize) -> Result<()> {
    let requests = Until::Requests(bytes / topic.frames()[0].len());
    Crowd::connect(node, 4)?.run(topic, Pace::InFlight(5), requests).map(drop)
}

/// No checkpoint follows a restart, so each finds the same tail.
fn restart(lab: &Lab<'_>, node: &mut Node<'_>, is_cold: bool) -> Result<Restart> {
    let (mut times, mut reads) = (Vec::new(), Vec::new());
    for _ in 0..lab.count(RESTARTS) {
        node.kill()?;
        if is_cold {
            evict(node.data_dir())?;
        }
        std::thread::sleep(TEARDOWN);
        times.push(node.start_again()?.as_secs_f64() * 1e3);
        let (by_calls, from_disk) = node.read_mib()?;
        reads.push(if is_cold { from_disk } else { by_calls });
    }
    Ok(Restart { ms: median(&mut times), read_mib: median(&mut reads) })
}

/// Drops the content of all files under `dir` from the page cache.
fn evict(dir: &Path) -> Result<()> {
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_dir() {
            evict(&path)?;
        } else {
            let file = File::open(&path)?;
            file.sync_data()?;
            fadvise(&file, 0, None, Advice::DontNeed)?;
        }
    }
    Ok(())
}
