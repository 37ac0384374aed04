//! The process in which Kafka's Java client writes and reads.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use corelane_bench::kafka::KafkaJars;

use super::{PARTITIONS, TOPIC};
use crate::clock::Clock;
use crate::nodes::tethered;

const SOURCE: &str = include_str!("Clients.java");
/// The load is light, so compiling it well would cost more than it saves.
const JVM_OPTIONS: [&str; 2] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];
/// A history does not show which refusals a writer met, or why it changed its epoch.
const LOG_SETTINGS: [&str; 4] = [
    "defaultLogLevel=error",
    "log.org.apache.kafka.clients.producer.internals=info",
    "showDateTime=true",
    "dateTimeFormat=HH:mm:ss.SSS",
];

pub struct Clients {
    process: Child,
    log_file: PathBuf,
    pub histories: PathBuf,
}

impl Clients {
    pub fn start(dir: &Path, bootstrap: &[String], seed: u32) -> Result<Self> {
        let [source, log_file, histories] =
            ["Clients.java", "clients.log", "histories"].map(|name| dir.join(name));
        fs::write(&source, SOURCE)?;
        fs::create_dir(&histories)?;
        let log = File::create(&log_file)?;
        let mut java = tethered("java");
        java.args(LOG_SETTINGS.map(|setting| format!("-Dorg.slf4j.simpleLogger.{setting}")));
        java.args(JVM_OPTIONS).arg("-cp").arg(KafkaJars::fetch()?.class_path()).arg(source);
        java.args([&bootstrap.join(","), TOPIC, &PARTITIONS.to_string()]);
        java.arg(&histories).arg(seed.to_string());
        let process = java.stdin(Stdio::piped()).stdout(log.try_clone()?).stderr(log).spawn()?;
        Ok(Self { process, log_file, histories })
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        match self.process.try_wait()? {
            Some(status) => bail!("the clients ended ({status}); see {}", self.log_file.display()),
            None => Ok(()),
        }
    }

    /// Stops the load, and waits until everything has been read once more.
    pub fn finish(&mut self, clock: &Clock, limit: Duration) -> Result<()> {
        drop(self.process.stdin.take());
        let status = clock.retry(clock.now() + limit, || {
            self.process.try_wait()?.context("the clients have not read to the end")
        })?;
        ensure!(status.success(), "the clients failed; see {}", self.log_file.display());
        Ok(())
    }
}

impl Drop for Clients {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn the_clients_compile_without_a_warning() {
        let dir = tempfile::tempdir().unwrap();
        let source = dir.path().join("Clients.java");
        fs::write(&source, SOURCE).unwrap();
        let mut javac = Command::new("javac");
        // Kafka's jars name others that they do not need.
        javac.args(["-J-XX:TieredStopAtLevel=1", "-proc:none", "-Xlint:all,-path", "-Werror"]);
        javac.arg("-cp").arg(KafkaJars::fetch().unwrap().class_path()).arg(source);
        let output = javac.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
