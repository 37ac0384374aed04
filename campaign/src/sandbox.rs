//! Gives the campaign a network and mounts of its own, which the kernel removes however it ends.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

/// Holds the network namespace in which the campaign was started.
const OUTSIDE: &str = "CORELANE_CAMPAIGN_OUTSIDE";

/// Proof that this process is in namespaces of its own.
pub struct Sandbox(());

impl Sandbox {
    /// Outside, this replaces the process with the same command inside.
    pub fn enter() -> Result<Self> {
        let network = fs::read_link("/proc/self/ns/net")?;
        if env::var_os(OUTSIDE).is_some_and(|outside| outside != network) {
            let sandbox = Self(());
            sandbox.run(&["ip", "link", "set", "lo", "up"])?;
            return Ok(sandbox);
        }
        let mut unshare = Command::new("unshare");
        unshare.args(["--net", "--mount"]);
        if !rustix::process::geteuid().is_root() {
            unshare.arg("--map-root-user");
        }
        unshare.arg(env::current_exe()?).args(env::args_os().skip(1)).env(OUTSIDE, network);
        Err(unshare.exec()).context("cannot run unshare; install util-linux")
    }

    pub fn run(&self, words: &[&str]) -> Result<()> {
        let output = Command::new(words[0]).args(&words[1..]).output();
        let output = output.with_context(|| format!("cannot run {}; install it", words[0]))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`{}` failed: {}", words.join(" "), complaint.trim());
        Ok(())
    }
}
