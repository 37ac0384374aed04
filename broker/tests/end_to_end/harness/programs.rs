//! The client programs in `tests/clients`, and the libraries that they need.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::thread;

use rustix::process::Signal;

use super::{Process, java_with};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients");

pub(super) struct Prepared {
    pub jars: PathBuf,
    pub classes: PathBuf,
    wheels: PathBuf,
    modules: PathBuf,
}

pub(super) static PREPARED: LazyLock<Prepared> = LazyLock::new(|| {
    let output = Command::new(Path::new(SOURCES).join("prepare")).output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "cannot prepare the clients; run .ci/setup:\n{complaint}");
    let folders: Vec<_> = str::from_utf8(&output.stdout).unwrap().lines().map(Into::into).collect();
    let [jars, classes, wheels, modules] = folders.try_into().unwrap();
    Prepared { jars, classes, wheels, modules }
});

/// A client that runs until it is told to stop.
pub trait Program {
    /// The whole lines that it has printed so far.
    fn lines(&self) -> Vec<String>;

    fn assert_running(&mut self);

    /// Asks it to finish, and waits until it has done so without an error.
    fn stop(&mut self);
}

pub(super) fn whole_lines(text: &str) -> Vec<String> {
    text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(Into::into).collect()
}

/// A program in a process of its own. Dropping it is `kill -9`.
pub struct Standalone(Process);

impl Standalone {
    pub fn start(mut command: Command, arguments: &str) -> Self {
        Self(Process::spawn(&[], command.args(arguments.split_whitespace()), Stdio::null()))
    }

    pub fn java(main_class: &str, arguments: &str) -> Self {
        let more = [PREPARED.classes.clone(), PREPARED.jars.join("*")];
        Self::start(java_with(&more, main_class), arguments)
    }

    pub fn python(script: &str, arguments: &str) -> Self {
        let mut python = Command::new("python3");
        python.env("PYTHONPATH", &PREPARED.wheels).arg(format!("{SOURCES}/python/{script}"));
        Self::start(python, arguments)
    }

    pub fn node(script: &str, arguments: &str) -> Self {
        let mut node = Command::new("node");
        node.env("NODE_PATH", &PREPARED.modules).arg(format!("{SOURCES}/node/{script}"));
        Self::start(node, arguments)
    }
}

impl Program for Standalone {
    fn lines(&self) -> Vec<String> {
        whole_lines(&self.0.stdout())
    }

    fn assert_running(&mut self) {
        assert_eq!(self.0.exit_status(), None, "a client has exited");
    }

    fn stop(&mut self) {
        self.assert_running();
        self.0.signal(Signal::TERM);
        let status = self.0.wait();
        assert!(status.success(), "a client ended with {status}");
    }
}

impl Drop for Standalone {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("Log of a client:\n{}", self.0.stderr());
        }
    }
}
