//! `corelane-bench run`, against a broker that misbehaves.

use std::process::Command;

use crate::mock_broker::{self, Fault};
use crate::{bench, complaint, results};

fn run_against(fault: Fault) -> Command {
    let address = mock_broker::start(fault);
    bench(&format!("run latency --live-consumer false --in-flight 1 --bootstrap-server {address}"))
}

#[test]
fn a_fixed_rate_sends_exactly_the_scheduled_requests_and_reads_them_all_back() {
    let results = results(&mut run_against(Fault::None));
    let (before_the_round, in_the_round) = (100, 400);
    assert_eq!(
        results["workloads"][0]["outcomes"]["subject"]["records_checked"],
        before_the_round + in_the_round
    );
}

#[test]
fn each_way_of_mistreating_a_record_fails_the_run_and_is_named() {
    for (fault, expected) in [
        (Fault::Lose, "1 lost, 0 duplicated, 0 reordered"),
        (Fault::Duplicate, "0 lost, 1 duplicated, 0 reordered"),
        (Fault::Reorder, "0 lost, 0 duplicated, 2 reordered"),
        (Fault::Corrupt, "bad CRC at offset 2"),
    ] {
        let complaint = complaint(&mut run_against(fault));
        assert!(complaint.contains(expected), "{complaint}");
    }
}

#[test]
fn only_an_idempotent_producer_sends_again_after_a_lost_connection() {
    let complaint = complaint(&mut run_against(Fault::HangUp));
    assert!(complaint.contains("only with --idempotent"), "{complaint}");

    let results = results(run_against(Fault::HangUp).arg("--idempotent"));
    assert_eq!(results["workloads"][0]["outcomes"]["subject"]["records_checked"], 500);
}
