//! `corelane-bench growth`, at a small fraction of its size.

use std::path::Path;
use std::process::Command;

use rustix::thread::{CpuSet, sched_getaffinity};

use crate::results;

#[test]
fn every_trial_of_growth_gives_figures_and_cleans_up() {
    let bench = Path::new(env!("CARGO_BIN_EXE_corelane-bench"));
    if !bench.with_file_name("corelane").exists() {
        return eprintln!("skipped: this needs the broker, which `cargo test --workspace` builds");
    }
    let (dir, allowed) = (tempfile::tempdir().unwrap(), sched_getaffinity(None).unwrap());
    let cpu = (0..CpuSet::MAX_CPU).find(|&cpu| allowed.is_set(cpu)).unwrap().to_string();
    let mut command = Command::new(bench);
    command.args(["growth", "--shrink", "500", "--broker-cpus", &cpu, "--load-cpus", &cpu]);

    let results = results(command.arg("--data-dir").arg(dir.path()));

    for trial in ["partitions", "connections", "100k", "restart", "overload", "cores"] {
        let findings = results["trials"][trial].as_array().unwrap();
        assert!(findings[0]["value"].as_f64().unwrap() > 0.0, "{trial}: {findings:?}");
        assert!(findings.iter().all(|it| it["limit"].is_null()), "a shrunk run is not judged");
    }
    assert_eq!(std::fs::read_dir(dir.path()).unwrap().count(), 0);
}
