//! The node under trial, and what the kernel says of its process.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::cluster::Cluster;
use crate::compare::Host;
use crate::compare::nodes::{Nodes, Program, Setup};
use crate::interrupt::wait_for;
use crate::measure::Subject;

pub const MIB: f64 = (1 << 20) as f64;
/// Keeps all that is written in the unsynced tail.
pub const NO_CHECKPOINTS: (&str, &str) = ("log.flush.offset.checkpoint.interval.ms", "3600000");
const LONGEST_SETTLING: Duration = Duration::from_secs(120);

/// What all trials start their nodes from.
pub struct Lab<'a> {
    pub program: Program,
    pub(super) host: &'a Host,
    pub parent_dir: PathBuf,
    pub shrink: usize,
}

impl Lab<'_> {
    pub fn count(&self, full: usize) -> usize {
        full.div_ceil(self.shrink)
    }

    pub fn seconds(&self, full: f64) -> Duration {
        Duration::from_secs_f64(full / self.shrink as f64)
    }

    pub fn start(&self, settings: &[(&str, &str)]) -> Result<Node<'_>> {
        let own = [("core.count", "1")].iter().chain(settings);
        let own = own.map(|&(key, value)| (key.to_owned(), value.to_owned()));
        let settings: Vec<_> = own.chain(self.host.broker_setting.iter().cloned()).collect();
        let (parent_dir, cpus) = (&*self.parent_dir, &self.host.broker_cpus);
        let setup = Setup { parent_dir, cpus, settings: &settings, has_tls: false };
        let mut nodes = Nodes::prepare(&self.program, &setup, 1)?;
        nodes.start().with_context(|| nodes.last_words())?;
        Ok(Node { subject: nodes.subject(), nodes })
    }
}

pub struct Node<'a> {
    nodes: Nodes<'a>,
    subject: Subject,
}

impl Node<'_> {
    pub fn address(&self) -> &str {
        &self.subject.bootstrap[0]
    }

    pub fn data_dir(&self) -> &Path {
        &self.subject.data_dirs[0]
    }

    pub fn cluster(&self) -> Cluster {
        Cluster::new(&self.subject.bootstrap)
    }

    /// SIGKILL.
    pub fn kill(&mut self) -> Result<()> {
        self.nodes.end(rustix::process::Signal::KILL)
    }

    /// SIGTERM, after which every log has a checkpoint at its end.
    pub fn stop(&mut self) -> Result<()> {
        self.nodes.end(rustix::process::Signal::TERM)
    }

    /// Says how long it took until the node served, which it does once all its logs are open.
    pub fn start_again(&mut self) -> Result<Duration> {
        let took = self.nodes.start().with_context(|| self.nodes.last_words())?;
        self.subject = self.nodes.subject();
        Ok(took)
    }

    /// Waits until the node has done what it put off.
    pub fn settle(&self) -> Result<()> {
        self.subject.processes.wait_until_quiet(LONGEST_SETTLING)
    }

    /// Waits until so many partitions have their folders, which follow their first records.
    pub fn await_folders(&self, partitions: usize) -> Result<()> {
        let mut count = 0;
        while count < partitions {
            count = wait_for("the partitions' folders", Duration::from_millis(100), || {
                self.settle()?;
                let listed = fs::read_dir(self.data_dir().join("corelane-replicas"));
                Ok(listed.ok().map(Iterator::count).filter(|now| *now > count))
            })?;
        }
        Ok(())
    }

    /// The seconds of CPU that the node spends while `work` runs, and until it has settled.
    pub fn cpu_of<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
        let before = self.cpu()?;
        let done = work()?;
        self.settle()?;
        Ok((done, self.cpu()? - before))
    }

    /// In percent of one CPU.
    pub fn idle_cpu(&self, span: Duration) -> Result<f64> {
        self.settle()?;
        let before = self.cpu()?;
        std::thread::sleep(span);
        Ok(100.0 * (self.cpu()? - before) / span.as_secs_f64())
    }

    pub fn cpu(&self) -> Result<f64> {
        Ok(self.subject.processes.cpu()?.context("the node is not running")?.as_secs_f64())
    }

    /// In seconds. The controller core is the process's first thread.
    pub fn controller_cpu(&self) -> Result<f64> {
        Ok(self.number("schedstat", "")? / 1e9)
    }

    pub fn resident_mib(&self) -> Result<f64> {
        self.subject.processes.resident_mib()?.context("the node is not running")
    }

    /// The highest resident size since the start.
    pub fn peak_mib(&self) -> Result<f64> {
        Ok(self.number("status", "VmHWM:")? / 1024.0)
    }

    pub fn open_files(&self) -> Result<usize> {
        Ok(fs::read_dir(self.proc_file("fd"))?.count())
    }

    /// What the node has read through system calls, and what the disk has read for it.
    pub fn read_mib(&self) -> Result<(f64, f64)> {
        Ok((self.number("io", "rchar:")? / MIB, self.number("io", "read_bytes:")? / MIB))
    }

    fn proc_file(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.subject.processes.0[0])
    }

    fn number(&self, file: &str, key: &str) -> Result<f64> {
        let path = self.proc_file(file);
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
        let value = text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next());
        Ok(value.with_context(|| format!("{path} has no {key}"))?.parse()?)
    }
}
