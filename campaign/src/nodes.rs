//! The broker processes of a campaign.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};
use corelane_bench::cluster::Connection;
use corelane_protocol::messages::metadata::MetadataRequest;
use rustix::process::{Pid, Signal, kill_process};

pub const NODE_COUNT: usize = 3;
pub const BROKER_PORT: u16 = 9092;
pub const CONTROLLER_PORT: u16 = 9093;

/// Several cores, small journals and young segments, so that all that a node does now and then
/// happens often.
const SETTINGS: &str = "\
process.roles=broker,controller
controller.listener.names=CONTROLLER
admin.listener=
auto.create.topics.enable=false
min.insync.replicas=2
core.count=2
core.journal.bytes=262144
log.segment.bytes=1048576
log.roll.ms=20000
log.cleaner.backoff.ms=5000
log.cleaner.delete.retention.ms=10000
offsets.topic.num.partitions=3
offsets.topic.replication.factor=3
transaction.state.log.num.partitions=3
transaction.state.log.replication.factor=3
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
metadata.log.max.record.bytes.between.snapshots=65536
";

/// Where a node listens.
pub struct Place {
    pub address: String,
    pub controller_address: String,
    /// The file that stands for its network namespace, if it has one of its own.
    pub namespace: Option<PathBuf>,
}

pub struct Node {
    pub id: usize,
    pub place: Place,
    binary: PathBuf,
    dir: PathBuf,
    process: Option<Child>,
}

/// A command whose process dies with the campaign, and leaves Ctrl-C to it.
pub fn tethered(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL"]).arg(program).process_group(0);
    command
}

/// Writes the settings of a node for each place. None is started.
pub fn prepare(binary: &Path, dir: &Path, places: Vec<Place>, settings: &str) -> Result<Vec<Node>> {
    let voter = |(id, place): (usize, &Place)| format!("{id}@{}", place.controller_address);
    let voters = (1..).zip(&places).map(voter).collect::<Vec<_>>().join(",");
    let prepare_one = |(id, place)| {
        let dir = dir.join(format!("node-{id}"));
        let node = Node { id, place, binary: binary.to_owned(), dir, process: None };
        fs::create_dir_all(node.disk())?;
        let Place { address, controller_address, .. } = &node.place;
        let own = format!(
            "node.id={id}\n\
             broker.rack={id}\n\
             controller.quorum.voters={voters}\n\
             listeners=PLAINTEXT://{address},CONTROLLER://{controller_address}\n\
             log.dirs={}\n",
            node.data_dir().display()
        );
        fs::write(node.properties_file(), [&own, SETTINGS, settings].concat())?;
        Ok(node)
    };
    (1..).zip(places).map(prepare_one).collect()
}

pub fn addresses(nodes: &[Node]) -> Vec<String> {
    nodes.iter().map(|node| node.place.address.clone()).collect()
}

/// Fails unless each node lists all brokers, and all replicas as in sync.
pub fn ensure_in_sync(nodes: &[Node]) -> Result<()> {
    let everything = MetadataRequest { topics: None, ..Default::default() };
    for Node { id, place, .. } in nodes {
        let view = Connection::open(&place.address)?.ask(4..=12, &everything)?;
        ensure!(view.brokers.len() == nodes.len(), "node {id} does not list all brokers");
        for topic in &view.topics {
            for partition in &topic.partitions {
                let (index, isr) = (partition.partition_index, &partition.isr_nodes);
                ensure!(
                    partition.leader_id >= 0 && isr.len() == partition.replica_nodes.len(),
                    "node {id} gives {}-{index} the leader {} and the ISR {isr:?}",
                    topic.name.as_deref().unwrap_or_default(),
                    partition.leader_id,
                );
            }
        }
    }
    Ok(())
}

impl Node {
    fn properties_file(&self) -> PathBuf {
        self.dir.join("server.properties")
    }

    pub fn log_file(&self) -> PathBuf {
        self.dir.join("output.log")
    }

    /// The folder that holds the log folder.
    pub fn disk(&self) -> PathBuf {
        self.dir.join("disk")
    }

    pub fn data_dir(&self) -> PathBuf {
        self.disk().join("data")
    }

    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Child::id)
    }

    /// Does nothing if it runs.
    pub fn start(&mut self) -> Result<()> {
        if self.process.is_some() {
            return Ok(());
        }
        let mut command = tethered("nsenter");
        match &self.place.namespace {
            Some(file) => _ = command.arg(format!("--net={}", file.display())).arg(&self.binary),
            None => command = tethered(&self.binary),
        }
        let log = File::options().create(true).append(true).open(self.log_file())?;
        command.arg("start").arg(self.properties_file());
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        self.process = Some(command.spawn().context("cannot run setpriv; install util-linux")?);
        Ok(())
    }

    /// Does nothing unless it runs.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        let Some(process) = &self.process else { return Ok(()) };
        Ok(kill_process(Pid::from_child(process), signal)?)
    }

    pub fn kill(&mut self) -> Result<()> {
        self.signal(Signal::KILL)?;
        self.process.take().map(|mut process| process.wait()).transpose()?;
        Ok(())
    }

    /// How it has ended, if it has since the last call and was not killed.
    pub fn ending(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.process.as_mut().map(Child::try_wait).transpose()?.flatten();
        self.process.take_if(|_| status.is_some());
        Ok(status)
    }

    pub fn ensure_not_ended(&mut self) -> Result<()> {
        let Some(status) = self.ending()? else { return Ok(()) };
        anyhow::bail!("node {} has ended ({status}); see {}", self.id, self.log_file().display())
    }

    /// What `corelane log verify` says about `dir`, if it finds damage. The node must be down.
    pub fn find_damage(&self, dir: &Path) -> Result<Option<String>> {
        let output = Command::new(&self.binary).args(["log", "verify"]).arg(dir).output()?;
        let findings = String::from_utf8_lossy(&output.stdout);
        let damage = findings.lines().find(|line| line.starts_with("damaged"));
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success() || damage.is_some(), "cannot verify: {complaint}");
        Ok(damage.map(str::to_owned))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}
