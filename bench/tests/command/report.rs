//! Two clusters given by address, and the files that are made from their results.

use std::fs;
use std::process::Command;

use crate::mock_broker::{self, Fault};
use crate::{bench, complaint};

#[test]
fn a_failed_workload_loses_no_other_and_the_saved_results_give_table_page_and_plot() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("own.yaml"), "record_bytes: 30").unwrap();
    // Only one batch is corrupted, so only the first workload fails.
    let [new, old] = [Fault::None, Fault::Corrupt].map(mock_broker::start);
    let mut compare = bench(&format!(
        "compare latency,own.yaml,failover --cluster new={new} --cluster old={old} --json out.json"
    ));
    let complaint = complaint(compare.current_dir(&dir));
    assert!(complaint.contains("these workloads failed: latency\n"), "{complaint}");
    assert!(complaint.contains("Leaving out failover"), "{complaint}");

    let mut report = Command::new(compare.get_program());
    report.args("report out.json --html page.html --svg plot.svg".split(' ')).current_dir(&dir);
    let table = String::from_utf8(report.output().unwrap().stdout).unwrap();
    for part in ["| new | old | Times better |", "| `own` | MiB/s |", "latency: old FAILED"] {
        assert!(table.contains(part), "no {part} in {table}");
    }
    let read = |name| fs::read_to_string(dir.path().join(name)).unwrap();
    assert!(read("page.html").contains("Reply by percentile"));
    assert!(read("plot.svg").contains("Throughput, MiB/s"));
}
