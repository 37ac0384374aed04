//! One broker process, with its folders and ports.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::{fs, io, thread};

use kafka_protocol::messages::{ApiVersionsRequest, MetadataRequest};
use rustix::process::Signal;
use tempfile::TempDir;

use super::{
    ADMIN, Client, Hosted, NONE, Port, Process, Shape, against_kafka, java, password_of,
    plain_message, wait_until,
};

pub const NODE_ID: i32 = 7;
/// For tests that format a node. Otherwise Corelane draws an id.
pub const CLUSTER_ID: &str = "Y29yZWxhbmUtdGVzdGluZw";
const TRACE_FILE: &str = "system-calls.txt";

#[derive(Clone, Copy, PartialEq)]
pub enum Roles {
    Combined,
    Broker,
    Controller,
}

/// Its settings and data outlast its process.
pub struct Node {
    pub id: i32,
    pub roles: Roles,
    pub(super) logs_in: bool,
    process: Option<Process>,
    is_up: bool,
    earlier_logs: String,
    overrides: BTreeMap<String, String>,
    wrapper: Vec<String>,
    port: Port,
    controller_port: Port,
    admin_port: Port,
    dir: TempDir,
    /// How the harness connects, if the listeners use TLS.
    pub tls: Option<Arc<rustls::ClientConfig>>,
}

impl Node {
    /// A combined node that is its own quorum, and has not been started.
    pub fn new(shape: Shape) -> Self {
        let node = Self::without_quorum(NODE_ID, Roles::Combined, shape);
        node.write_setting("controller.quorum.voters", &node.as_voter());
        node
    }

    pub fn without_quorum(id: i32, roles: Roles, shape: Shape) -> Self {
        let mut node = Self {
            id,
            roles,
            logs_in: false,
            process: None,
            is_up: false,
            earlier_logs: String::new(),
            overrides: BTreeMap::new(),
            wrapper: Vec::new(),
            port: Port::reserve(),
            controller_port: Port::reserve(),
            admin_port: Port::reserve(),
            // Unlike /tmp, the target folder is rarely in memory, so its pages can be evicted.
            dir: TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
            tls: None,
        };
        let broker = format!("PLAINTEXT://{}", node.address());
        let controller = format!("CONTROLLER://{}", node.controller_address());
        let (roles, listeners, advertised) = match roles {
            Roles::Combined => ("broker,controller", format!("{broker},{controller}"), broker),
            Roles::Broker => ("broker", broker.clone(), broker),
            Roles::Controller => ("controller", controller.clone(), controller),
        };
        let properties = format!(
            "node.id={id}\n\
             process.roles={roles}\n\
             listeners={listeners}\n\
             advertised.listeners={advertised}\n\
             controller.listener.names=CONTROLLER\n\
             log.dirs={}\n\
             log.retention.check.interval.ms=100\n",
            node.data_dir().display(),
        );
        fs::write(node.properties_file(), properties).unwrap();
        let admin = node.admin_address();
        match against_kafka() {
            true => node.set("log.initial.task.delay.ms", 0),
            false => node
                .set("core.count", shape.cores)
                .set("io.engine", shape.engine)
                .set("admin.listener", admin),
        };
        node
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn controller_address(&self) -> SocketAddr {
        self.controller_port.address()
    }

    pub fn admin_address(&self) -> SocketAddr {
        self.admin_port.address()
    }

    /// Its entry in `controller.quorum.voters`.
    pub fn as_voter(&self) -> String {
        format!("{}@{}", self.id, self.controller_address())
    }

    /// The working directory, which holds the properties file and the data.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir().join("data")
    }

    pub fn properties_file(&self) -> PathBuf {
        self.dir().join("server.properties")
    }

    /// Adds a line to the properties file, where tools see it too.
    pub fn write_setting(&self, key: &str, value: &str) {
        let earlier = fs::read_to_string(self.properties_file()).unwrap();
        fs::write(self.properties_file(), format!("{earlier}{key}={value}\n")).unwrap();
    }

    /// Passes `--override key=value` from the next start on.
    pub fn set(&mut self, key: &str, value: impl ToString) -> &mut Self {
        self.overrides.insert(key.to_owned(), value.to_string());
        self
    }

    /// Groups form at once, on one node, and members may have short sessions.
    pub fn with_quick_groups(&mut self) -> &mut Self {
        self.set("offsets.topic.replication.factor", 1).set("offsets.topic.num.partitions", 4);
        self.set("group.initial.rebalance.delay.ms", 0).set("group.min.session.timeout.ms", 100)
    }

    pub fn unset(&mut self, key: &str) -> &mut Self {
        self.overrides.remove(key);
        self
    }

    /// From the next start on, runs under a program that ends by executing its arguments.
    pub fn run_under(&mut self, wrapper: &[&str]) -> &mut Self {
        self.wrapper = wrapper.iter().map(|&word| word.to_owned()).collect();
        self
    }

    /// From the next start on, has strace inject a fault, such as `error=EPERM`, into each of a
    /// comma-separated list of system calls.
    pub fn inject(&mut self, calls: &str, fault: &str) -> &mut Self {
        let (trace, inject) = (format!("trace={calls}"), format!("inject={calls}:{fault}"));
        self.run_under(&["strace", "-Dfqqyz", "-o", TRACE_FILE, "-e", &trace, "-e", &inject])
    }

    /// The calls named to [`Node::inject`] that have succeeded so far, one a line, with file names.
    pub fn traced_calls(&self) -> String {
        fs::read_to_string(self.dir().join(TRACE_FILE)).unwrap()
    }

    /// Starts the process and waits until it serves.
    pub fn start(&mut self) -> &mut Self {
        self.launch();
        self.await_serving()
    }

    /// Waits until a broker lists itself in Metadata, or a controller answers at all.
    pub fn await_serving(&mut self) -> &mut Self {
        let request = MetadataRequest::default().with_topics(Some(Vec::new()));
        let port = i32::from(self.address().port());
        wait_until("the node answers", || {
            self.assert_running();
            match self.roles {
                Roles::Controller => self
                    .connect(self.controller_address())
                    .and_then(|mut client| client.try_call(0, &ApiVersionsRequest::default()))
                    .is_ok(),
                _ => self
                    .try_client()
                    .and_then(|mut client| client.try_call(12, &request))
                    .is_ok_and(|reply| reply.brokers.iter().any(|it| it.port == port)),
            }
        });
        self
    }

    /// Starts a node that must refuse to run, and returns what it said.
    pub fn refusal(&mut self) -> String {
        self.launch();
        let status = self.process().wait();
        self.is_up = false;
        assert!(status.code().is_some_and(|code| code != 0), "{status}");
        assert!(!self.log().contains("panicked"));
        self.log()
    }

    /// Starts the process without waiting for it.
    pub fn launch(&mut self) {
        let mut command = if against_kafka() { self.formatted_kafka() } else { corelane("start") };
        command.current_dir(self.dir());
        command.args(Some(self.properties_file()).filter(|file| file.exists()));
        for (key, value) in &self.overrides {
            command.arg("--override").arg(format!("{key}={value}"));
        }
        self.earlier_logs += &self.log();
        self.process = Some(Process::spawn(&self.wrapper, &command, Stdio::null()));
        self.is_up = true;
    }

    fn formatted_kafka(&self) -> Command {
        if !self.data_dir().exists() {
            self.format_with_kafka();
        }
        java("kafka.Kafka")
    }

    pub fn format_with_kafka(&self) {
        let file = self.properties_file();
        let arguments = format!("format --cluster-id {CLUSTER_ID} --config {}", file.display());
        Hosted::start("kafka.tools.StorageTool", &arguments).output();
    }

    pub fn end_with(&mut self, signal: Signal) -> ExitStatus {
        self.assert_running();
        self.is_up = false;
        self.process().signal(signal);
        self.process().wait()
    }

    pub fn kill(&mut self) -> &mut Self {
        self.end_with(Signal::KILL);
        self
    }

    pub fn stop(&mut self) -> &mut Self {
        let status = self.end_with(Signal::TERM);
        assert!(status.success() || against_kafka(), "SIGTERM ended the node with {status}");
        self
    }

    pub fn pause(&mut self) {
        self.is_up = false;
        self.process().signal(Signal::STOP);
    }

    pub fn resume(&mut self) {
        self.process().signal(Signal::CONT);
        self.is_up = true;
    }

    /// Whether it was started, and not ended or paused since.
    pub fn is_up(&self) -> bool {
        self.is_up
    }

    /// Gives a node that is down an empty disk.
    pub fn wipe(&mut self) -> &mut Self {
        fs::remove_dir_all(self.data_dir()).unwrap();
        self
    }

    pub fn assert_running(&mut self) {
        assert_eq!(self.process().exit_status(), None, "the node has exited");
        assert!(!self.log().contains("panicked"), "a thread of the node has panicked");
    }

    pub fn client(&self) -> Client {
        self.try_client().unwrap()
    }

    pub fn try_client(&self) -> io::Result<Client> {
        let mut client = self.connect(self.address())?;
        if self.logs_in {
            let reply = client.try_log_in("PLAIN", &plain_message(ADMIN, &password_of(ADMIN)))?;
            assert_eq!(reply.error_code, NONE, "{:?}", reply.error_message);
        }
        Ok(client)
    }

    /// To one of its listeners, without logging in.
    pub fn connect(&self, address: SocketAddr) -> io::Result<Client> {
        match &self.tls {
            Some(config) => Client::over_tls(address, config),
            None => Client::try_connect(address),
        }
    }

    /// What the latest process has printed.
    pub fn log(&self) -> String {
        self.process.as_ref().map(|it| it.stdout() + &it.stderr()).unwrap_or_default()
    }

    pub fn peak_memory_mib(&self) -> u64 {
        self.process.as_ref().unwrap().peak_memory_mib()
    }

    fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("the node was never started")
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("Log of node {} with {:?}:", self.id, self.overrides);
            eprintln!("{}{}", self.earlier_logs, self.log());
        }
    }
}

pub fn corelane(subcommand: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_corelane"));
    command.arg(subcommand);
    command
}
