//! A cluster of either system, as child processes with fresh folders and loopback ports.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::child::{Cpus, tethered};
pub use super::program::Program;
use crate::cluster::Cluster;
use crate::interrupt::wait_for;
use crate::measure::Subject;
use crate::tls;
use crate::usage::Processes;

const LOG_TAIL_LINES: usize = 15;
/// Settings whose values hold paths and addresses, which differ from run to run.
const PASSING_SETTINGS: [&str; 5] = [
    "listeners",
    "advertised.listeners",
    "controller.quorum.voters",
    "log.dirs",
    "ssl.keystore.location",
];

/// What is the same for both systems.
pub struct Setup<'a> {
    pub parent_dir: &'a Path,
    pub cpus: &'a Cpus,
    pub settings: &'a [(String, String)],
    /// Whether clients get a listener of their own, with TLS.
    pub has_tls: bool,
}

struct Node {
    id: i32,
    address: String,
    controller_address: String,
    tls_address: Option<String>,
    dir: PathBuf,
    process: Option<Child>,
}

impl Node {
    fn properties_file(&self) -> PathBuf {
        self.dir.join("server.properties")
    }

    fn log_file(&self) -> PathBuf {
        self.dir.join("output.log")
    }

    fn key_store(&self) -> PathBuf {
        self.dir.join("key-store.pem")
    }

    fn client_address(&self, prefers_tls: bool) -> String {
        let encrypted = self
            .tls_address
            .as_ref()
            .filter(|_| prefers_tls)
            .map(|it| format!("{}{it}", tls::SCHEME));
        encrypted.unwrap_or_else(|| self.address.clone())
    }

    fn data_dir(&self) -> PathBuf {
        self.dir.join("data")
    }

    fn properties(&self, voters: &[String], extra: &[(String, String)]) -> String {
        let Self { id, address, controller_address, .. } = self;
        let data_dir = self.data_dir();
        let (copies, voters) = (voters.len().min(3), voters.join(","));
        let in_sync_copies = copies.min(2);
        // The last two have a deleted topic's files removed at once, rather than in a later round.
        let mut text = format!(
            "process.roles=broker,controller\n\
             node.id={id}\n\
             controller.quorum.voters={voters}\n\
             controller.listener.names=CONTROLLER\n\
             listeners=PLAINTEXT://{address},CONTROLLER://{controller_address}\n\
             advertised.listeners=PLAINTEXT://{address}\n\
             log.dirs={}\n\
             offsets.topic.replication.factor={copies}\n\
             transaction.state.log.replication.factor={copies}\n\
             transaction.state.log.min.isr={in_sync_copies}\n\
             group.initial.rebalance.delay.ms=0\n\
             log.segment.delete.delay.ms=100\n\
             log.initial.task.delay.ms=100\n",
            data_dir.display(),
        );
        if let Some(tls_address) = &self.tls_address {
            text += &format!(
                "listeners=PLAINTEXT://{address},CONTROLLER://{controller_address},SSL://{tls_address}\n\
                 advertised.listeners=PLAINTEXT://{address},SSL://{tls_address}\n\
                 listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL\n\
                 ssl.keystore.type=PEM\n\
                 ssl.keystore.location={}\n",
                self.key_store().display(),
            );
        }
        text.extend(extra.iter().map(|(key, value)| format!("{key}={value}\n")));
        text
    }

    fn spawn(&mut self, program: &Program, cpus: &Cpus) -> Result<()> {
        let log = File::options().create(true).append(true).open(self.log_file())?;
        let mut command = tethered(&program.command(&self.properties_file()), cpus);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        self.process = Some(command.spawn().context("cannot start a broker")?);
        Ok(())
    }

    fn kill(&mut self) -> Result<()> {
        if let Some(mut process) = self.process.take() {
            process.kill()?;
            process.wait()?;
        }
        Ok(())
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}

pub struct Nodes<'a> {
    program: &'a Program,
    cpus: Cpus,
    nodes: Vec<Node>,
    /// Declared after the nodes, so that it is removed once they are dead.
    _dir: TempDir,
}

impl<'a> Nodes<'a> {
    /// Writes the settings and, for Kafka, formats the folders.
    pub fn prepare(program: &'a Program, setup: &Setup<'_>, count: usize) -> Result<Self> {
        let parent = std::path::absolute(setup.parent_dir)?;
        let dir = TempDir::with_prefix_in("corelane-bench-", &parent)
            .with_context(|| format!("cannot make a folder in {}", parent.display()))?;
        let addresses = free_addresses(3 * count)?;
        let node = |(id, own): (i32, &[String])| Node {
            id,
            address: own[0].clone(),
            controller_address: own[1].clone(),
            tls_address: setup.has_tls.then(|| own[2].clone()),
            dir: dir.path().join(format!("node-{id}")),
            process: None,
        };
        let nodes: Vec<_> = (1..).zip(addresses.chunks(3)).map(node).collect();
        let voters: Vec<_> =
            nodes.iter().map(|node| format!("{}@{}", node.id, node.controller_address)).collect();
        let settings = [setup.settings, &program.own_settings()].concat();
        for node in &nodes {
            fs::create_dir(&node.dir)?;
            fs::write(node.properties_file(), node.properties(&voters, &settings))?;
            if setup.has_tls {
                fs::write(node.key_store(), tls::loopback_key_store()?)?;
            }
            program.format(&node.properties_file())?;
        }
        Ok(Self { program, cpus: setup.cpus.clone(), nodes, _dir: dir })
    }

    /// Starts the nodes that are not running, and says how long it took until each node's
    /// Metadata listed them all.
    pub fn start(&mut self) -> Result<Duration> {
        let started = Instant::now();
        for node in self.nodes.iter_mut().filter(|node| node.process.is_none()) {
            node.spawn(self.program, &self.cpus)?;
        }
        let count = self.nodes.len();
        for index in 0..count {
            let mut view = Cluster::new(std::slice::from_ref(&self.nodes[index].address));
            wait_for("the brokers to start", Duration::ZERO, || {
                self.ensure_alive()?;
                // Asking more often than the precision needs would slow the start.
                std::thread::sleep((started.elapsed() / 100).max(Duration::from_micros(200)));
                Ok(view.brokers().is_ok_and(|brokers| brokers.len() == count).then_some(()))
            })?;
        }
        Ok(started.elapsed())
    }

    /// Sends SIGKILL to the node that listens on `address`.
    pub fn kill(&mut self, address: &str) -> Result<()> {
        let node = self.nodes.iter_mut().find(|node| node.address == address);
        let process = node.and_then(|node| node.process.as_mut());
        Ok(process.with_context(|| format!("no node of ours listens on {address}"))?.kill()?)
    }

    /// Waits for a killed node to be gone, and starts it again on its old folder.
    pub fn restart(&mut self, address: &str) -> Result<()> {
        self.nodes.iter_mut().filter(|node| node.address == address).try_for_each(Node::kill)?;
        self.start().map(drop)
    }

    /// Sends `signal` to all nodes, and waits for them to be gone.
    pub fn end(&mut self, signal: rustix::process::Signal) -> Result<()> {
        for mut process in self.nodes.iter_mut().filter_map(|node| node.process.take()) {
            rustix::process::kill_process(rustix::process::Pid::from_child(&process), signal)?;
            process.wait()?;
        }
        Ok(())
    }

    /// The options of the JVM, and the first node's `server.properties`.
    pub fn settings(&self) -> Result<Vec<String>> {
        let properties = fs::read_to_string(self.nodes[0].properties_file())?;
        let is_lasting = |line: &&str| {
            line.split_once('=').is_none_or(|(key, _)| !PASSING_SETTINGS.contains(&key))
        };
        let lines = properties.lines().filter(is_lasting).map(str::to_owned);
        Ok(self.program.jvm_options().iter().cloned().chain(lines).collect())
    }

    pub fn subject(&self) -> Subject {
        self.subject_over(false)
    }

    /// With `tls`, clients use the listener with TLS if there is one.
    pub fn subject_over(&self, tls: bool) -> Subject {
        let running = self.nodes.iter().filter_map(|node| node.process.as_ref());
        Subject {
            label: self.program.label().to_owned(),
            bootstrap: self.nodes.iter().map(|node| node.client_address(tls)).collect(),
            processes: Processes(running.map(Child::id).collect()),
            data_dirs: self.nodes.iter().map(Node::data_dir).collect(),
        }
    }

    /// The end of what each node has printed.
    pub fn last_words(&self) -> String {
        let of_node = |node: &Node| {
            let log = fs::read_to_string(node.log_file()).unwrap_or_default();
            let lines = log.lines().skip(log.lines().count().saturating_sub(LOG_TAIL_LINES));
            lines.map(|line| format!("node {}: {line}\n", node.id)).collect::<String>()
        };
        self.nodes.iter().map(of_node).collect()
    }

    fn ensure_alive(&mut self) -> Result<()> {
        for node in &mut self.nodes {
            if let Some(status) = node.process.as_mut().map(Child::try_wait).transpose()?.flatten()
            {
                bail!("node {} ended ({status})", node.id);
            }
        }
        Ok(())
    }
}

fn free_addresses(count: usize) -> Result<Vec<String>> {
    let bound = (0..count).map(|_| TcpListener::bind("127.0.0.1:0"));
    let held = bound.collect::<Result<Vec<_>, _>>()?;
    held.iter().map(|listener| Ok(listener.local_addr()?.to_string())).collect()
}
