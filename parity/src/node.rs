//! One process of either system. Both get the same properties file.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use corelane_bench::kafka::KafkaJars;
use tempfile::TempDir;

const CLUSTER_ID: &str = "Y29yZWxhbmUtcGFyaXR5IQ";
const LOG_TAIL_LINES: usize = 20;
/// For a short life, rather than for speed.
const JVM_OPTIONS: &[&str] = &[
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Xms512m",
    "-Xmx2g",
    // Kafka logs a stack trace for many of the bad requests.
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=off",
    "-Dorg.slf4j.simpleLogger.log.kafka.Kafka$=error",
    "-Dorg.slf4j.simpleLogger.log.org.apache.kafka.server.fault=error",
];

#[derive(Clone)]
pub enum Program {
    Corelane(PathBuf),
    Kafka(KafkaJars),
}

#[derive(Clone, Copy)]
pub struct Ports {
    pub plain: u16,
    pub sasl: u16,
    pub controller: u16,
}

pub struct Node {
    pub ports: Ports,
    program: Program,
    process: Option<Child>,
    dir: TempDir,
    /// Held until the start, so that nothing else gets the ports.
    reservations: Vec<TcpListener>,
}

impl Node {
    /// Founds a cluster, or will join that of `founder` as an observer.
    pub fn format(program: &Program, parent: &Path, founder: Option<Ports>) -> Result<Self> {
        let reserve = |_| TcpListener::bind("127.0.0.1:0");
        let reservations = (0..3).map(reserve).collect::<Result<Vec<_>, _>>()?;
        let port = |index: usize| reservations[index].local_addr().map(|it| it.port());
        let ports = Ports { plain: port(0)?, sasl: port(1)?, controller: port(2)? };
        let dir = TempDir::with_prefix_in("corelane-parity-", std::path::absolute(parent)?)
            .with_context(|| format!("cannot make a folder in {}", parent.display()))?;
        let node = Self { ports, program: program.clone(), process: None, dir, reservations };
        fs::write(node.properties_file(), node.properties(founder))?;

        let mut format = match program {
            Program::Corelane(binary) => Command::new(binary),
            Program::Kafka(jars) => jars.java_with(JVM_OPTIONS, "kafka.tools.StorageTool"),
        };
        format.args(["format", "--cluster-id", CLUSTER_ID, "--config"]).arg(node.properties_file());
        format.arg(if founder.is_some() { "--no-initial-controllers" } else { "--standalone" });
        let output = format.output().with_context(|| format!("cannot run {format:?}"))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "cannot format a node:\n{complaint}");
        Ok(node)
    }

    /// The kernel kills the process when the calling thread ends.
    pub fn start(&mut self) -> Result<()> {
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL"]);
        match &self.program {
            Program::Corelane(binary) => command.arg(binary).arg("start"),
            Program::Kafka(jars) => {
                // Kafka unpacks native libraries there, which a killed JVM leaves behind.
                command.arg("java").arg(format!("-Djava.io.tmpdir={}", self.dir.path().display()));
                command.args(jars.java_with(JVM_OPTIONS, "kafka.Kafka").get_args())
            }
        };
        command.arg(self.properties_file());
        if matches!(self.program, Program::Corelane(_)) {
            command.args(["--override", "core.count=2"]);
        }
        let log = File::create(self.log_file())?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        self.reservations.clear();
        self.process = Some(command.spawn().context("cannot run setpriv; install util-linux")?);
        Ok(())
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    pub fn is_started(&self) -> bool {
        self.process.is_some()
    }

    pub fn ensure_alive(&mut self) -> Result<()> {
        if let Some(status) = self.process.as_mut().map(Child::try_wait).transpose()?.flatten() {
            let log = fs::read_to_string(self.log_file())?;
            let tail = log.lines().skip(log.lines().count().saturating_sub(LOG_TAIL_LINES));
            bail!("a node ended ({status}):\n{}", tail.collect::<Vec<_>>().join("\n"));
        }
        Ok(())
    }

    pub fn data_dir(&self) -> String {
        self.dir.path().join("data").display().to_string()
    }

    fn properties_file(&self) -> PathBuf {
        self.dir.path().join("server.properties")
    }

    fn log_file(&self) -> PathBuf {
        self.dir.path().join("output.log")
    }

    fn properties(&self, founder: Option<Ports>) -> String {
        let Ports { plain, sasl, controller } = self.ports;
        let listeners = format!(
            "PLAINTEXT://127.0.0.1:{plain},SASL_PLAINTEXT://127.0.0.1:{sasl},\
             CONTROLLER://127.0.0.1:{controller}"
        );
        format!(
            "node.id={}\n\
             listeners={listeners}\n\
             advertised.listeners={listeners}\n\
             controller.quorum.bootstrap.servers=127.0.0.1:{}\n\
             log.dirs={}\n{}",
            if founder.is_some() { 2 } else { 1 },
            founder.unwrap_or(self.ports).controller,
            self.data_dir(),
            include_str!("../server.properties"),
        )
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.stop();
    }
}
