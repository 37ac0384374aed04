//! Keeps the systems that wait for their turn out of another's latency.
//!
//! An idle JVM uses about a hundredth of a CPU, which is just what a 99th percentile sees.

use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Result, ensure};

use crate::usage::Processes;

pub const NOT_ALLOWED: &str =
    "the waiting systems kept their priority; lowering it takes `chrt`, and root or `ulimit -e 20`";
/// `chrt` gives up if a thread ends while it goes through them.
const ATTEMPTS: usize = 5;

/// Anyone may lower a priority, but not everyone may raise it again.
pub fn is_allowed() -> bool {
    static ALLOWED: LazyLock<bool> =
        LazyLock::new(|| chrt(&["--idle", "0", "chrt", "--other", "0", "true"]));
    *ALLOWED
}

/// While `work` runs, `waiting` get a CPU only when nothing else wants it.
pub fn during(waiting: &Processes, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let outcome = set_policy(waiting, "--idle").and_then(|()| work());
    outcome.and(set_policy(waiting, "--other"))
}

fn set_policy(processes: &Processes, policy: &str) -> Result<()> {
    let set = |pid: &u32| chrt(&["--all-tasks", policy, "--pid", "0", &pid.to_string()]);
    let refused = processes.0.iter().filter(|pid| !(0..ATTEMPTS).any(|_| set(pid)));
    let refused: Vec<_> = refused.collect();
    ensure!(refused.is_empty(), "`chrt {policy}` failed for the waiting processes {refused:?}");
    Ok(())
}

fn chrt(arguments: &[&str]) -> bool {
    let status = Command::new("chrt").args(arguments).stderr(Stdio::null()).status();
    status.is_ok_and(|status| status.success())
}
