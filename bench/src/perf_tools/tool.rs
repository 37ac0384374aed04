//! Runs one of Kafka's tools to its end, on this thread's CPUs.

use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::compare::child::{Cpus, tethered};
use crate::interrupt;
use crate::kafka::KafkaJars;

/// The heap and collector of Kafka's own scripts, and numbers that read the same in any locale.
const JVM_OPTIONS: &[&str] = &[
    "-Xmx512M",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:MaxInlineLevel=15",
    "-Duser.language=en",
    "-Duser.country=US",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
];
const LOOK_EVERY: Duration = Duration::from_millis(50);
const COMPLAINT_LINES: usize = 10;

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        // The only failure is a tool that has ended.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Calls `meanwhile` now and then, and gives what `parse` makes of the output.
pub fn run<T>(
    jars: &KafkaJars,
    (class, arguments): (&str, &str),
    mut meanwhile: impl FnMut() -> Result<()>,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<T> {
    let mut java = jars.java_with(JVM_OPTIONS, &format!("org.apache.kafka.tools.{class}"));
    let mut command = tethered(java.args(arguments.split(' ')), &Cpus::of_this_thread()?);
    let (output, errors) = (NamedTempFile::new()?, NamedTempFile::new()?);
    command.stdin(Stdio::null()).stdout(output.reopen()?).stderr(errors.reopen()?);
    let mut running = Running(command.spawn().context("cannot run java")?);
    let status = interrupt::wait_for(class, LOOK_EVERY, || {
        meanwhile()?;
        Ok(running.0.try_wait()?)
    })?;
    let (output, errors) = (std::fs::read_to_string(output)?, std::fs::read_to_string(errors)?);
    let said: Vec<_> = errors.lines().chain(output.lines()).take(COMPLAINT_LINES).collect();
    ensure!(status.success(), "{class} failed ({status}):\n{}", said.join("\n"));
    parse(&output).with_context(|| format!("{class} printed no totals:\n{}", said.join("\n")))
}
