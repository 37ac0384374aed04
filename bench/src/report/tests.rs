//! From made-up rounds to each form of a report.

use super::plots::Bars;
use super::rows::Report;
use super::{html, text};
use crate::figures::{Figures, Latency, Metric, median};
use crate::results::{Conditions, Contest, Outcome, Percentile, Placement, Results, Role, System};
use crate::workload::Workload;

const CPU: Metric = Metric::BrokerCpuSPerGib;

fn contest(name: &str, metric: Metric, series: &[&[f64]]) -> Contest {
    let outcome = |values: &&[f64]| {
        let rounds: Vec<_> = values.iter().map(|&value| Figures::from([(metric, value)])).collect();
        Outcome { median: median(&rounds), rounds, ..Outcome::default() }
    };
    let roles = [Role::Subject, Role::Baseline, Role::Floor].into_iter();
    let outcomes = roles.zip(series.iter().map(outcome)).collect();
    Contest { workload: Workload::named(name), outcomes, ..Contest::default() }
}

fn run(contests: impl Into<Vec<Contest>>) -> Results {
    let systems = [(Role::Subject, "Ours"), (Role::Baseline, "Theirs"), (Role::Floor, "Bare")];
    let systems =
        systems.map(|(role, label)| (role, System { label: label.into(), version: None }));
    let placement =
        Placement { broker_cpus: vec![0], load_cpus: vec![1], file_system: "xfs".into() };
    let conditions =
        Conditions { systems: systems.into(), placement: Some(placement), ..Conditions::default() };
    let mut results = Results::new(conditions);
    results.workloads = contests.into();
    results
}

#[track_caller]
fn assert_markdown(runs: &[Results], expected: &[&str]) -> String {
    let markdown = text::markdown(&Report::of(runs).unwrap(), false);
    for part in expected {
        assert!(markdown.contains(part), "no {part} in:\n{markdown}");
    }
    markdown
}

#[test]
fn a_row_has_medians_with_their_spread_and_the_range_of_ratios_within_a_turn() {
    let tiny = contest("tiny", CPU, &[&[10.0, 8.0, 12.0], &[60.0, 80.0, 48.0], &[9.0; 3]]);
    let row =
        "| `tiny` | broker CPU, s/GiB | 10.0 ±20% | 60.0 ±27% | 9.00 | 6.00 (4.00–10.0) | 6: met |";
    assert_markdown(
        &[run([tiny])],
        &["| Ours | Theirs | Bare | Times better |", row, "1 of 1 targets"],
    );
}

#[test]
fn more_throughput_is_better_and_a_near_miss_is_a_miss() {
    let runs = [run([
        contest("tiny", CPU, &[&[10.0], &[59.99]]),
        contest("16k", Metric::MibPerS, &[&[200.0], &[100.0]]),
        contest("backlog", Metric::BacklogP99Factor, &[&[2.1], &[9.0]]),
    ])];
    assert_markdown(
        &runs,
        &[
            "6: **missed**",
            "| 200 | 100 | 2.00 |",
            "at most 2: **missed**",
            "0 of 2 targets",
            "16k: no figure for its target on broker CPU",
        ],
    );
}

#[test]
fn memory_is_judged_by_the_worst_workload() {
    let with_memory = |name, ours| {
        let mut contest = contest(name, CPU, &[&[1.0], &[99.0]]);
        for (outcome, mib) in contest.outcomes.values_mut().zip([ours, 1000.0]) {
            outcome.rounds[0].insert(Metric::LoadedMib, mib);
        }
        contest
    };
    let runs = [run([with_memory("tiny", 20.0), with_memory("keyed", 125.0)])];
    assert_markdown(
        &runs,
        &["| at worst (keyed) |", "| 8.00 | 10: **missed** |", "2 of 3 targets"],
    );
}

#[test]
fn clusters_given_by_address_are_held_to_no_target() {
    let mut results = run([contest("tiny", CPU, &[&[1.0], &[2.0]])]);
    results.conditions.placement = None;
    assert!(!assert_markdown(&[results], &["| 2.00 |\n"]).contains("arget"));
}

#[test]
fn a_later_run_replaces_a_workload_and_differing_conditions_are_told_apart() {
    let first = run(["tiny", "16k"].map(|name| contest(name, CPU, &[&[7.0], &[77.0]])));
    let mut second = run([contest("tiny", CPU, &[&[3.0], &[33.0]])]);
    second.conditions.rounds = 9;
    let runs = [first, second].map(|it| serde_json::from_value(serde_json::json!(it)).unwrap());
    let expected = ["`tiny` | broker CPU, s/GiB | 3.00", "For 16k:", "Rounds: 9", "2 of 2 targets"];
    assert_markdown(&runs, &expected);
}

#[test]
fn runs_of_different_systems_do_not_merge() {
    let mut other = run([]);
    other.conditions.systems.get_mut(&Role::Baseline).unwrap().label = "Third".into();
    let error = Report::of(&[run([]), other]).err().unwrap().to_string();
    assert!(error.contains("one run has Theirs where another has Third"), "{error}");
}

#[test]
fn a_failure_is_shown_and_withdraws_the_claim_that_nothing_was_lost() {
    let mut failed = contest("16k", CPU, &[]);
    failed.failures.insert(Role::Subject, "1 lost".into());
    let runs = [run([failed, contest("tiny", CPU, &[&[1.0], &[9.0]])])];
    let markdown = assert_markdown(&runs, &["16k: Ours FAILED: 1 lost", "1 of 2 workloads FAILED"]);
    assert!(!markdown.contains("none lost"));
}

#[test]
fn a_caveat_of_several_workloads_is_given_once() {
    let cold = |name| Contest { caveats: vec!["cold".into()], ..contest(name, CPU, &[&[1.0]]) };
    assert_markdown(&[run(["lz4", "zstd"].map(cold))], &["- lz4, zstd: cold\n"]);
}

#[test]
fn the_page_draws_each_system_and_takes_no_markup_from_its_input() {
    let mut tiny = contest("tiny", Metric::MibPerS, &[&[0.0], &[5.0]]);
    tiny.workload.name = "<b>&".into();
    for outcome in tiny.outcomes.values_mut() {
        let curve = [(50.0, 0.2), (99.0, 3.0)].map(|(percent, ms)| Percentile { percent, ms });
        outcome.percentiles.insert(Latency::Reply, curve.into());
    }
    let page = html::page(&Report::of(&[run([tiny])]).unwrap());
    assert_eq!(page.matches("<polyline").count(), 4, "two plots of two systems");
    assert!(page.contains("<h3>&lt;b&gt;&amp;</h3>"));
    for unwanted in ["<b>", "NaN", "inf", "src=", "href=", "url("] {
        assert!(!page.contains(unwanted), "{unwanted}");
    }
}

#[test]
fn the_headline_plot_is_to_scale_and_words_a_loss_as_one() {
    let runs = [run([contest("tiny", CPU, &[&[8.0], &[2.0]])])];
    let report = Report::of(&runs).unwrap();
    let svg = Bars::CPU.draw(&report, true).unwrap();
    for part in ["width=\"220.0\"", "width=\"55.0\"", "4.0× more", "<style>"] {
        assert!(svg.contains(part), "no {part} in {svg}");
    }
    assert_eq!(Bars::THROUGHPUT.draw(&report, true), None);
}
