//! The commands for everyday work, and starting as a service or in a container.

mod everyday;
mod service;
mod verify;

use std::process::Stdio;

use crate::harness::*;

/// Runs a command that must fail, and returns all that it printed.
#[track_caller]
fn complaint(command: &std::process::Command) -> String {
    let mut process = Process::spawn(&[], command, Stdio::null());
    let (status, printed) = (process.wait(), process.stdout() + &process.stderr());
    assert_eq!(status.code(), Some(1), "{printed}");
    printed
}
