//! `corelane-bench compare`, and the brokers that it starts.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::{bench, complaint, results};

fn compare(arguments: &str, data_dir: &Path) -> Command {
    let allowed = sched_getaffinity(None).unwrap();
    let cpu = (0..CpuSet::MAX_CPU).find(|&cpu| allowed.is_set(cpu)).unwrap();
    let mut command = bench(&format!("compare {arguments} --broker-cpus {cpu} --load-cpus {cpu}"));
    command.args(["--round-mib", "8", "--data-dir"]).arg(data_dir);
    command
}

/// The shell stands in for Corelane: `sh start FILE` runs the script named `start`.
fn compare_with_script(script: &str, dir: &Path) -> Command {
    fs::write(dir.join("start"), script).unwrap();
    let mut command = compare("tiny --only corelane --corelane /bin/sh", dir);
    command.current_dir(dir);
    command
}

fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "the condition never came true");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn is_running(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn apache_kafka_is_started_measured_and_cleaned_away() {
    let dir = tempfile::tempdir().unwrap();
    let results = results(&mut compare(
        "16k,fetch,latency,commits,settle,transactions,lz4,zstd,three-groups,java,java-fetch \
         --only kafka",
        dir.path(),
    ));

    let kafka = &results["clusters"][0];
    assert!(kafka["at_rest"]["idle_mib"].as_f64() > Some(50.0), "{kafka}");
    let workloads = results["workloads"].as_array().unwrap().iter();
    let workloads: Vec<_> = workloads.map(|it| &it["outcomes"]["baseline"]).collect();
    for workload in &workloads[..3] {
        assert!(workload["median"]["broker_cpu_s_per_gib"].as_f64() > Some(0.0), "{workload}");
        assert!(workload["records_checked"].as_u64() > Some(0), "{workload}");
    }
    for (nth, metric) in [
        (2, "end_to_end_p99_ms"),
        (3, "broker_cpu_us_per_commit"),
        (4, "classic_settling_ms"),
        (4, "consumer_settling_ms"),
        (5, "commit_p50_ms"),
    ] {
        assert!(workloads[nth]["median"][metric].as_f64() > Some(0.0), "{metric} in {results}");
    }
    assert_eq!(workloads[5]["records_checked"], 40);
    for workload in &workloads[6..8] {
        assert!(workload["median"]["compression_ratio"].as_f64() > Some(2.0), "{workload}");
    }
    for workload in &workloads[8..11] {
        assert!(workload["median"]["records_per_s"].as_f64() > Some(0.0), "{workload}");
    }
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[test]
fn the_bare_loop_is_started_for_the_workloads_that_it_can_take() {
    let dir = tempfile::tempdir().unwrap();
    let results = results(&mut compare("commits,three-groups --only bare", dir.path()));
    let [workload] = &results["workloads"].as_array().unwrap()[..] else { panic!("{results}") };
    assert!(workload["outcomes"]["floor"]["records_checked"].as_u64() > Some(0), "{workload}");
}

#[test]
fn a_broker_that_refuses_to_start_has_its_reason_shown() {
    let dir = tempfile::tempdir().unwrap();
    let mut command = compare_with_script("grep colour \"$1\"; exit 3", dir.path());
    let complaint = complaint(command.args(["--broker-setting", "colour=teal"]));
    assert!(complaint.contains("node 1: colour=teal"), "{complaint}");
    assert!(complaint.contains("exit status: 3"), "{complaint}");
}

#[test]
fn the_broker_dies_with_the_benchmark_and_an_interrupt_also_removes_its_folder() {
    for (signal, folders_left) in [(Signal::INT, 0), (Signal::KILL, 1)] {
        let dir = tempfile::tempdir().unwrap();
        let mut command = compare_with_script("echo $$ > pid; exec sleep 100", dir.path());
        let mut benchmark = command.spawn().unwrap();
        let broker =
            eventually(|| fs::read_to_string(dir.path().join("pid")).ok()?.trim().parse().ok());
        assert!(is_running(broker));

        kill_process(Pid::from_child(&benchmark), signal).unwrap();
        benchmark.wait().unwrap();

        eventually(|| (!is_running(broker)).then_some(()));
        let entries = fs::read_dir(dir.path()).unwrap().flatten();
        assert_eq!(entries.filter(|entry| entry.path().is_dir()).count(), folders_left);
    }
}
