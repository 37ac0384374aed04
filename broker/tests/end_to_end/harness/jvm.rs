//! Java programs. A JVM is slow to start, so those that need not be killed all share one.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::{env, fs, thread};

use corelane_bench::kafka::KafkaJars;
use tempfile::TempDir;

use super::programs::{PREPARED, whole_lines};
use super::{Program, wait_until};

/// One of Apache Kafka's programs, on a JVM that is set to start fast rather than to run fast.
pub fn java(main_class: &str) -> Command {
    java_with(&[], main_class)
}

pub(super) fn java_with(more_classes: &[PathBuf], main_class: &str) -> Command {
    static JARS: LazyLock<KafkaJars> = LazyLock::new(|| KafkaJars::fetch().unwrap());
    let class_path = env::join_paths([JARS.class_path()].iter().chain(more_classes)).unwrap();
    let mut java = Command::new("java");
    java.args([
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "-XX:-UsePerfData",
        "-Xms128m",
        "-Xmx1g",
        "-Duser.language=en",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        // Where Kafka unpacks native libraries, which a killed JVM leaves behind.
        concat!("-Djava.io.tmpdir=", env!("CARGO_TARGET_TMPDIR")),
    ]);
    java.arg("-cp").arg(class_path).arg(main_class);
    java
}

/// Gives `Host.java` a line. It ends with its input, and so with this process.
fn tell_host(line: &str) {
    static HOST: LazyLock<Mutex<Child>> = LazyLock::new(|| {
        let mut host = java_with(std::slice::from_ref(&PREPARED.classes), "Host");
        Mutex::new(host.stdin(Stdio::piped()).spawn().unwrap())
    });
    let mut host = HOST.lock().unwrap_or_else(PoisonError::into_inner);
    let sent = writeln!(host.stdin.as_mut().unwrap(), "{line}");
    assert!(sent.is_ok() || thread::panicking(), "the shared JVM has ended");
}

/// A program in the shared JVM.
pub struct Hosted {
    command: String,
    folder: TempDir,
    has_input: bool,
}

impl Hosted {
    /// Spaces separate the arguments.
    pub fn start(main_class: &str, arguments: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let command = format!("{main_class} {arguments}");
        let words: Vec<_> = command.split_whitespace().collect();
        tell_host(&format!("{}\t{}", folder.path().display(), words.join("\t")));
        Self { command, folder, has_input: true }
    }

    /// Waits for it to succeed, and returns what it printed.
    #[track_caller]
    pub fn output(self) -> String {
        assert_eq!(self.wait(), 0, "a Java program has failed");
        self.read("stdout")
    }

    /// Waits for it to fail, and returns what it printed.
    #[track_caller]
    pub fn complaint(self) -> String {
        assert_ne!(self.wait(), 0, "a Java program should have failed");
        self.read("stdout") + &self.read("stderr")
    }

    #[track_caller]
    fn wait(&self) -> i32 {
        wait_until("a Java program exits", || self.status().is_some());
        self.status().unwrap()
    }

    fn status(&self) -> Option<i32> {
        self.read("status").strip_suffix('\n')?.parse().ok()
    }

    fn read(&self, file: &str) -> String {
        let bytes = fs::read(self.folder.path().join(file)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn end_input(&mut self) {
        if std::mem::take(&mut self.has_input) {
            tell_host(self.folder.path().to_str().unwrap());
        }
    }
}

impl Program for Hosted {
    fn lines(&self) -> Vec<String> {
        whole_lines(&self.read("stdout"))
    }

    fn assert_running(&mut self) {
        assert_eq!(self.status(), None, "a Java program has exited");
    }

    fn stop(&mut self) {
        self.assert_running();
        self.end_input();
        assert_eq!(self.wait(), 0, "a Java program has failed");
    }
}

impl Drop for Hosted {
    fn drop(&mut self) {
        self.end_input();
        if thread::panicking() {
            let last_lines = self.lines().into_iter().rev().take(20).rev().collect::<Vec<_>>();
            eprintln!("{}:\n{}\n{}", self.command, last_lines.join("\n"), self.read("stderr"));
        }
    }
}

pub fn start_tool(class: &str, arguments: &str) -> Hosted {
    Hosted::start(&format!("org.apache.kafka.tools.{class}"), arguments)
}

/// Runs one of Kafka's tools, which must succeed, and returns what it printed.
#[track_caller]
pub fn tool(class: &str, arguments: &str) -> String {
    start_tool(class, arguments).output()
}

#[track_caller]
pub fn console_consumer(arguments: &str) -> String {
    // It counts its records in a static field.
    static ALONE: Mutex<()> = Mutex::new(());
    let _turn = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
    tool("consumer.ConsoleConsumer", &format!("{arguments} --timeout-ms 45000"))
}

/// The named columns of a table that a tool printed, with one space between a row's cells. The
/// rows are sorted. A tool may print several tables with the same header.
#[track_caller]
pub fn columns(printed: &str, names: &str) -> Vec<String> {
    let cells = |line| str::split_whitespace(line).collect::<Vec<_>>();
    let positions = |header: &[&str]| -> Option<Vec<usize>> {
        names.split(' ').map(|name| header.iter().position(|cell| *cell == name)).collect()
    };
    let mut lines = printed.lines().map(cells).filter(|line| !line.is_empty());
    let Some(wanted) = lines.find_map(|line| positions(&line)) else {
        panic!("no table has the columns {names}:\n{printed}");
    };
    let pick = |row: Vec<&str>| -> Vec<_> {
        wanted.iter().map(|&at| row.get(at).unwrap_or(&"").to_string()).collect()
    };
    let mut rows: Vec<_> =
        lines.filter(|line| positions(line).is_none()).map(|row| pick(row).join(" ")).collect();
    rows.sort();
    rows
}
