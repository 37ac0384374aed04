//! The cluster under test: doing harm to it, and undoing that as an operator would.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::process::Signal;

use super::network::Network;
use super::plan::Action;
use super::segments;
use crate::clock::Clock;
use crate::nodes::{self, Node};
use crate::run::Run;
use crate::sandbox::Sandbox;

const STOP_LIMIT: Duration = Duration::from_secs(60);

/// Short timeouts, so that a fault of a few seconds runs its whole course.
const SETTINGS: &str = "\
broker.session.timeout.ms=3000
broker.heartbeat.interval.ms=500
replica.lag.time.max.ms=4000
leader.imbalance.check.interval.seconds=5
log.flush.offset.checkpoint.interval.ms=10000
replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector
";

pub struct Rig<'a> {
    pub nodes: Vec<Node>,
    network: Network<'a>,
    /// The node and the partition folder that hold a damaged segment.
    damaged: Option<(usize, PathBuf)>,
}

impl<'a> Rig<'a> {
    /// Each node gets a file system of its own, in memory.
    pub fn start(sandbox: &'a Sandbox, run: &Run, dir: &Path) -> Result<Self> {
        // About twice what the load writes.
        let disk_mib = 64 + 6 * run.minutes;
        let (network, places) = Network::build(sandbox, dir)?;
        let mut nodes = nodes::prepare(&run.broker()?, dir, places, &run.settings_after(SETTINGS))?;
        for node in &mut nodes {
            let (size, disk) = (format!("size={disk_mib}m"), node.disk());
            sandbox.run(&["mount", "-t", "tmpfs", "-o", &size, "disk", &disk.to_string_lossy()])?;
            node.start()?;
        }
        Ok(Self { nodes, network, damaged: None })
    }

    /// Says what it did, or nothing if there was nothing to harm.
    pub fn inflict(&mut self, action: &Action) -> Result<Option<String>> {
        self.ensure_none_ended()?;
        match *action {
            Action::Kill(ref victims) => {
                victims.iter().try_for_each(|&node| self.nodes[node].signal(Signal::KILL))?;
                victims.iter().try_for_each(|&node| self.nodes[node].kill())?;
            }
            Action::Pause(node) if self.nodes[node].pid().is_none() => return Ok(None),
            Action::Pause(node) => self.nodes[node].signal(Signal::STOP)?,
            Action::Cut(ref cuts) => cuts.iter().try_for_each(|&cut| self.network.cut(cut))?,
            Action::FillDisk(node) => fill(&filler(&self.nodes[node]))?,
            Action::WipeDisk(node) => {
                let node = &mut self.nodes[node];
                node.kill()?;
                fs::remove_dir_all(node.data_dir())?;
                node.start()?;
            }
            Action::Damage(place, damage) => {
                let node = &mut self.nodes[place];
                node.kill()?;
                let file = segments::damage(&node.data_dir(), damage)?;
                node.start()?;
                self.damaged = file.as_ref().and_then(|it| Some((place, it.parent()?.to_owned())));
                return Ok(file.map(|file| file.display().to_string()));
            }
        }
        Ok(Some(format!("{action:?}")))
    }

    /// Returns the damage that it had to repair.
    pub fn heal(&mut self) -> Result<Option<String>> {
        self.ensure_none_ended()?;
        self.network.heal()?;
        for node in &mut self.nodes {
            if filler(node).exists() {
                fs::remove_file(filler(node))?;
                node.signal(Signal::CONT)?;
                // One that is starting may have met the full disk, and be about to give up.
                std::thread::sleep(Duration::from_millis(200));
                node.ending()?;
            }
            node.signal(Signal::CONT)?;
        }
        let repaired = self.repair()?;
        self.nodes.iter_mut().try_for_each(Node::start)?;
        Ok(repaired)
    }

    /// As docs/operations.md says: what `corelane log verify` calls damaged is taken away.
    fn repair(&mut self) -> Result<Option<String>> {
        let Some((node, partition)) = self.damaged.take() else { return Ok(None) };
        self.nodes[node].kill()?;
        if !partition.exists() {
            return Ok(None);
        }
        let finding = self.nodes[node].find_damage(&partition)?;
        if finding.is_some() {
            fs::remove_dir_all(&partition)?;
        }
        Ok(finding)
    }

    /// Only a node that must start on a full disk may give up.
    pub fn ensure_none_ended(&mut self) -> Result<()> {
        self.nodes
            .iter_mut()
            .filter(|node| !filler(node).exists())
            .try_for_each(Node::ensure_not_ended)
    }

    pub fn stop(&mut self, clock: &Clock) -> Result<()> {
        self.nodes.iter().try_for_each(|node| node.signal(Signal::TERM))?;
        let deadline = clock.now() + STOP_LIMIT;
        for node in &mut self.nodes {
            let id = node.id;
            let ending = || node.ending()?.with_context(|| format!("node {id} does not stop"));
            let status = clock.retry(deadline, ending)?;
            ensure!(status.success(), "node {id} has not stopped cleanly ({status})");
        }
        Ok(())
    }

    /// Copies each log folder to where it outlasts the run.
    pub fn keep_data(&mut self, sandbox: &Sandbox) -> Result<()> {
        self.nodes.iter_mut().try_for_each(Node::kill)?;
        self.nodes.iter().try_for_each(|node| {
            let (data, kept) = (node.data_dir(), node.disk().with_file_name("kept"));
            sandbox.run(&["cp", "-a", &data.to_string_lossy(), &kept.to_string_lossy()])
        })
    }
}

fn filler(node: &Node) -> PathBuf {
    node.disk().join("filler")
}

/// Takes all the room that there is, as another program might.
fn fill(filler: &Path) -> Result<()> {
    let file = File::options().create(true).append(true).open(filler)?;
    for step in [8 << 20, 256 << 10, 4 << 10] {
        loop {
            let grown = fallocate(&file, FallocateFlags::empty(), file.metadata()?.len(), step);
            match grown.map_err(io::Error::from) {
                Err(error) if error.kind() == ErrorKind::StorageFull => break,
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error.into()),
                _ => {}
            }
        }
    }
    Ok(())
}
