//! Tests of the `corelane-bench` binary.

mod compare;
mod growth;
mod mock_broker;
mod report;
mod run;

use std::process::{Command, Output};

/// The benchmark with `arguments`, cut down to one short round.
fn bench(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_corelane-bench"));
    command.args(arguments.split_whitespace());
    command.args(["--rounds", "1", "--warm-up-rounds", "0", "--round-seconds", "0.2"]);
    command
}

/// What a command that must fail printed as its complaint.
fn complaint(command: &mut Command) -> String {
    let Output { status, stderr, .. } = command.output().unwrap();
    let stderr = String::from_utf8(stderr).unwrap();
    assert_eq!(status.code(), Some(1), "{stderr}");
    stderr
}

/// The JSON results of a command that must succeed.
fn results(command: &mut Command) -> serde_json::Value {
    let file = tempfile::NamedTempFile::new().unwrap();
    let output = command.arg("--json").arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_reader(file).unwrap()
}
