//! Child processes that cannot outlive their test.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::wait_until;

pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    /// Runs `command` under the `wrapper` program, if any. The kernel kills it when the calling
    /// thread ends, so even a killed test leaves nothing running.
    pub fn spawn(wrapper: &[String], command: &Command, stdin: Stdio) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let mut tied = Command::new("setpriv");
        tied.args(["--pdeathsig", "KILL"]).args(wrapper);
        tied.arg(command.get_program()).args(command.get_args());
        tied.envs(command.get_envs().filter_map(|(key, value)| Some((key, value?))));
        if let Some(dir) = command.get_current_dir() {
            tied.current_dir(dir);
        }
        tied.stdin(stdin).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let child = tied.spawn().expect("cannot run setpriv; .ci/setup installs it");
        Self { child, stdout, stderr }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the process exits", || self.exit_status().is_some());
        self.child.wait().unwrap()
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// The most memory that it has had resident.
    pub fn peak_memory_mib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        kib.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Output {
    pub stdout: String,
    pub stderr: String,
}

/// Runs a tool that must succeed.
#[track_caller]
pub fn run(command: &Command, input: &str) -> Output {
    let mut stdin: File = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    stdin.rewind().unwrap();
    let mut process = Process::spawn(&[], command, stdin.into());
    let status = process.wait();
    let (stdout, stderr) = (process.stdout(), process.stderr());
    assert!(status.success(), "{command:?} ended with {status}:\n{stdout}\n{stderr}");
    Output { stdout, stderr }
}
