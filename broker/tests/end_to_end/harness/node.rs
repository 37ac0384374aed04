//! One broker process, with its folders and ports.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::{fs, thread};

use kafka_protocol::messages::MetadataRequest;
use rustix::process::Signal;
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

use super::{Client, Process, Shape, against_kafka, java, run, wait_until};

pub const NODE_ID: i32 = 7;
const TRACE_FILE: &str = "system-calls.txt";

/// A loopback port that stays ours while nodes come and go. The socket is bound but never listens:
/// the kernel hands its port to nobody else, yet lets a server with `SO_REUSEADDR` listen there.
pub struct Port(Socket);

impl Port {
    pub fn reserve() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_reuse_address(true).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap().as_socket().unwrap()
    }
}

/// Its settings and data outlast its process. Nodes share nothing, so a cluster is several of
/// them with the same `controller.quorum.voters`.
pub struct Node {
    process: Option<Process>,
    earlier_logs: String,
    overrides: BTreeMap<String, String>,
    wrapper: Vec<String>,
    port: Port,
    _controller_port: Port,
    dir: TempDir,
}

impl Node {
    /// A combined node that has not been started.
    pub fn new(shape: Shape) -> Self {
        // Unlike /tmp, the target folder is rarely in memory, so its pages can be evicted.
        let dir = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (port, controller_port) = (Port::reserve(), Port::reserve());
        let (address, controller) = (port.address(), controller_port.address());
        let mut node = Self {
            process: None,
            earlier_logs: String::new(),
            overrides: BTreeMap::new(),
            wrapper: Vec::new(),
            port,
            _controller_port: controller_port,
            dir,
        };
        let properties = format!(
            "node.id={NODE_ID}\n\
             process.roles=broker,controller\n\
             listeners=PLAINTEXT://{address},CONTROLLER://{controller}\n\
             advertised.listeners=PLAINTEXT://{address}\n\
             controller.listener.names=CONTROLLER\n\
             controller.quorum.voters={NODE_ID}@{controller}\n\
             log.dirs={}\n\
             log.retention.check.interval.ms=100\n",
            node.data_dir().display(),
        );
        fs::write(node.properties_file(), properties).unwrap();
        match against_kafka() {
            true => node.set("log.initial.task.delay.ms", 0),
            false => node.set("core.count", shape.cores).set("io.engine", shape.engine),
        };
        node
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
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

    /// Starts the process and waits until it answers Metadata.
    pub fn start(&mut self) -> &mut Self {
        self.launch();
        let request = MetadataRequest::default().with_topics(Some(Vec::new()));
        wait_until("the node answers", || {
            self.assert_running();
            Client::try_connect(self.address())
                .and_then(|mut client| client.try_call(12, &request))
                .is_ok_and(|reply| !reply.brokers.is_empty())
        });
        self
    }

    /// Starts a node that must refuse to run, and returns what it said.
    pub fn refusal(&mut self) -> String {
        self.launch();
        let status = self.process().wait();
        assert!(status.code().is_some_and(|code| code != 0), "{status}");
        assert!(!self.log().contains("panicked"));
        self.log()
    }

    /// Starts the process without waiting for it.
    pub fn launch(&mut self) {
        let mut command = if against_kafka() { self.formatted_kafka() } else { corelane_start() };
        command.current_dir(self.dir());
        command.args(Some(self.properties_file()).filter(|file| file.exists()));
        for (key, value) in &self.overrides {
            command.arg("--override").arg(format!("{key}={value}"));
        }
        self.earlier_logs += &self.log();
        self.process = Some(Process::spawn(&self.wrapper, &command, Stdio::null()));
    }

    fn formatted_kafka(&self) -> Command {
        if !self.data_dir().exists() {
            self.format_with_kafka();
        }
        java("kafka.Kafka")
    }

    pub fn format_with_kafka(&self) {
        let mut format = java("kafka.tools.StorageTool");
        format.args(["format", "--cluster-id", "Y29yZWxhbmUtdGVzdGluZw", "--config"]);
        run(format.arg(self.properties_file()), "");
    }

    pub fn end_with(&mut self, signal: Signal) -> ExitStatus {
        self.assert_running();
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

    pub fn assert_running(&mut self) {
        assert_eq!(self.process().exit_status(), None, "the node has exited");
        assert!(!self.log().contains("panicked"), "a thread of the node has panicked");
    }

    pub fn client(&self) -> Client {
        Client::try_connect(self.address()).unwrap()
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
            eprintln!("Log of the node with {:?}:", self.overrides);
            eprintln!("{}{}", self.earlier_logs, self.log());
        }
    }
}

fn corelane_start() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_corelane"));
    command.arg("start");
    command
}
