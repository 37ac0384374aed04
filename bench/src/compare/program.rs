//! The systems that the benchmark can start, and how Kafka is tuned.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::bare;
use crate::figures::Metric;
use crate::kafka::{self, KafkaJars};
use crate::results::{Role, System};
use crate::workload::{Workload, key_value};

/// What `kafka-server-start.sh` passes, larger regions, and a log that costs Kafka nothing.
const KAFKA_JVM_OPTIONS: &[&str] = &[
    "-Xms1G",
    "-Xmx1G",
    "-server",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
    // With the default for this heap, each request of 1 MB would be a humongous allocation.
    "-XX:G1HeapRegionSize=16M",
    "-Djava.awt.headless=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
];
const KAFKA_CLUSTER_ID: &str = "Y29yZWxhbmUtYmVuY2htYQ";

#[derive(Args)]
pub struct KafkaTuning {
    /// A line for Kafka's server.properties alone; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    kafka_setting: Vec<(String, String)>,
    /// An option for Kafka's JVM, after the usual ones; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    kafka_jvm_option: Vec<String>,
}

pub struct Kafka {
    jars: KafkaJars,
    jvm_options: Vec<String>,
    settings: Vec<(String, String)>,
}

impl Kafka {
    /// Its own tuning gives way to the `shared` settings, and those to the flags for Kafka alone.
    pub fn tuned(cpus: usize, shared: &[(String, String)], flags: &KafkaTuning) -> Result<Self> {
        let tuning = [
            ("num.network.threads", cpus.to_string()),
            ("num.io.threads", "8".to_owned()),
            ("socket.send.buffer.bytes", "-1".to_owned()),
            ("socket.receive.buffer.bytes", "-1".to_owned()),
            ("replica.socket.receive.buffer.bytes", "-1".to_owned()),
        ];
        let tuning = tuning.into_iter().filter(|(key, _)| shared.iter().all(|(it, _)| it != key));
        let tuning = tuning.map(|(key, value)| (key.to_owned(), value));
        let usual = KAFKA_JVM_OPTIONS.iter().map(|&option| option.to_owned());
        Ok(Self {
            jars: KafkaJars::fetch()?,
            jvm_options: usual.chain(flags.kafka_jvm_option.clone()).collect(),
            settings: tuning.chain(flags.kafka_setting.clone()).collect(),
        })
    }
}

pub enum Program {
    Corelane(PathBuf),
    Kafka(Kafka),
    BareLoop,
    /// Corelane with `core.count=4`.
    FourCores(PathBuf),
}

impl Program {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Corelane(_) => "Corelane",
            Self::Kafka(_) => "Kafka",
            Self::BareLoop => "Bare loop",
            Self::FourCores(_) => "Four cores",
        }
    }

    pub fn role(&self) -> Role {
        match self {
            Self::Corelane(_) => Role::Subject,
            Self::Kafka(_) => Role::Baseline,
            Self::BareLoop => Role::Floor,
            Self::FourCores(_) => Role::FourCores,
        }
    }

    pub fn runs(&self, workload: &Workload) -> bool {
        match self {
            Self::Corelane(_) | Self::Kafka(_) => true,
            Self::BareLoop => bare::supports(workload),
            Self::FourCores(_) => workload.limits.contains_key(&Metric::FourCoresOverOne),
        }
    }

    pub fn describe(&self) -> System {
        let version = match self {
            Self::Corelane(binary) => version_line(binary),
            Self::BareLoop | Self::FourCores(_) => None,
            Self::Kafka(_) => {
                let java = version_line(Path::new("java")).unwrap_or("an unknown JVM".to_owned());
                Some(format!("Apache Kafka {} on {java}", kafka::VERSION))
            }
        };
        System { label: self.label().to_owned(), version }
    }

    /// The lines of `server.properties` that only this system gets.
    pub fn own_settings(&self) -> Vec<(String, String)> {
        match self {
            Self::Corelane(_) | Self::BareLoop => Vec::new(),
            Self::Kafka(kafka) => kafka.settings.clone(),
            Self::FourCores(_) => vec![("core.count".to_owned(), "4".to_owned())],
        }
    }

    pub fn jvm_options(&self) -> &[String] {
        if let Self::Kafka(kafka) = self { &kafka.jvm_options } else { &[] }
    }

    pub fn format(&self, properties: &Path) -> Result<()> {
        let Self::Kafka(Kafka { jars, .. }) = self else { return Ok(()) };
        let mut tool = jars.java_with(&["-XX:TieredStopAtLevel=1"], "kafka.tools.StorageTool");
        tool.args(["format", "--cluster-id", KAFKA_CLUSTER_ID, "--config"]).arg(properties);
        let output = tool.output().context("cannot run java")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "Kafka could not format its folder:\n{complaint}");
        Ok(())
    }

    pub fn command(&self, properties: &Path) -> Command {
        let mut command = match self {
            Self::BareLoop => {
                let mut this_program = Command::new("/proc/self/exe");
                this_program.arg(bare::SUBCOMMAND);
                this_program
            }
            Self::Corelane(binary) | Self::FourCores(binary) => {
                let mut corelane = Command::new(binary);
                corelane.arg("start");
                corelane
            }
            Self::Kafka(kafka) => {
                let options: Vec<_> = kafka.jvm_options.iter().map(String::as_str).collect();
                kafka.jars.java_with(&options, "kafka.Kafka")
            }
        };
        command.arg(properties);
        command
    }
}

fn version_line(program: &Path) -> Option<String> {
    let output = Command::new(program).arg("--version").stdin(Stdio::null()).output().ok()?;
    Some(String::from_utf8(output.stdout).ok()?.lines().next()?.to_owned())
}
