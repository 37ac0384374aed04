//! Contests between systems whose costs are scripted.

use std::cell::RefCell;

use anyhow::Context;

use super::lane::cost;
use super::*;
use crate::figures::Figures;

type Log = RefCell<Vec<(Role, Option<u32>)>>;
const RULES: Rules = Rules { rounds: 3, warm_up_limit: Duration::MAX, allowance: Duration::MAX };

/// Gives one of `costs` in each round and fails after the last. It peaks at `1000 / cost`.
struct Scripted<'a> {
    role: Role,
    costs: std::slice::Iter<'a, f64>,
    log: &'a Log,
}

impl Rounds for Scripted<'_> {
    fn round(&mut self, _: &str, rate: Option<u32>) -> Result<Figures> {
        self.log.borrow_mut().push((self.role, rate));
        let cost = *self.costs.next().context("a record was lost")?;
        let reached = rate.map_or(f64::MAX, f64::from).min(1000.0 / cost);
        Ok(Figures::from([(Metric::BrokerCpuSPerGib, cost), (Metric::RequestsPerS, reached)]))
    }

    fn records_checked(&self) -> u64 {
        0
    }
}

fn entrant<'a>(role: Role, warm_up: WarmUp, costs: &'a [f64], log: &'a Log) -> Entrant<'a> {
    let session = Box::new(Scripted { role, costs: costs.iter(), log });
    let (label, processes) = (format!("{role:?}"), Processes::default());
    Entrant { role, label, session: Ok(session), processes, warm_up, is_ours: false }
}

fn cold<'a>(role: Role, costs: &'a [f64], log: &'a Log) -> Entrant<'a> {
    entrant(role, WarmUp::Rounds(0), costs, log)
}

#[test]
fn the_systems_alternate_and_swap_places_each_turn() {
    let log = Log::default();
    let entrants = [Role::Subject, Role::Baseline].map(|role| cold(role, &[1.0; 3], &log));
    hold(&Workload::default(), entrants.into(), RULES);
    let order: Vec<_> = log.take().iter().map(|(role, _)| *role == Role::Subject).collect();
    assert_eq!(order, [false, true, true, false, false, true]);
}

#[test]
fn all_are_offered_the_same_share_of_the_baselines_peak_and_one_that_lags_is_named() {
    let log = Log::default();
    let entrants = vec![
        cold(Role::Subject, &[10.0; 3], &log),
        cold(Role::Baseline, &[4.0, 2.0, 1.0, 2.0, 2.0, 2.0], &log),
    ];
    let workload = Workload { peak_share: Some(0.5), ..Workload::default() };
    let contest = hold(&workload, entrants, RULES);
    let rates: Vec<_> = log.take().iter().map(|&(_, rate)| rate).collect();
    assert_eq!(rates, [vec![None; 3], vec![Some(250); 6]].concat());
    assert_eq!(contest.caveats, ["Subject answered only 100 of 250 requests a second"]);
}

#[test]
fn a_cost_that_falls_after_the_warm_up_has_every_system_measured_again() {
    let log = Log::default();
    let falling = [9.0, 9.0, 9.0, 5.0, 5.0, 3.0, 3.0, 3.0];
    let entrants = vec![
        cold(Role::Subject, &[7.0, 7.0, 7.0, 1.0, 1.0, 1.0], &log),
        entrant(Role::Baseline, WarmUp::UntilFlatFor(1), &falling, &log),
    ];
    let outcomes = hold(&Workload::default(), entrants, RULES).outcomes;
    let costs: Vec<_> = outcomes.values().map(|it| cost(&it.median)).collect();
    assert_eq!(costs, [1.0, 3.0]);
}

#[test]
fn a_warm_up_that_is_cut_short_says_so() {
    let log = Log::default();
    let entrants = vec![entrant(Role::Baseline, WarmUp::UntilFlatFor(9), &[1.0; 4], &log)];
    let rules = Rules { warm_up_limit: Duration::ZERO, ..RULES };
    let contest = hold(&Workload::default(), entrants, rules);
    assert_eq!(contest.caveats, ["Baseline's warm-up was cut short"]);
}

#[test]
fn a_failure_of_the_bare_loop_leaves_figures_but_one_of_a_rival_does_not() {
    for (failing, figures_left) in [(Role::Floor, 2), (Role::Subject, 0)] {
        let log = Log::default();
        let entrants = [Role::Subject, Role::Baseline, Role::Floor]
            .map(|role| cold(role, if role == failing { &[1.0] } else { &[1.0; 3] }, &log));
        let contest = hold(&Workload::default(), entrants.into(), RULES);
        assert_eq!(contest.failures, [(failing, "a record was lost".to_owned())].into());
        assert_eq!(contest.outcomes.len(), figures_left);
    }
}

#[test]
fn without_time_the_least_rounds_are_still_measured_and_each_cut_is_named() {
    let log = Log::default();
    let falling = [9.0, 5.0, 5.0, 5.0];
    let entrants = vec![entrant(Role::Baseline, WarmUp::UntilFlatFor(9), &falling, &log)];
    let rules = Rules { rounds: 9, allowance: Duration::ZERO, ..RULES };
    let contest = hold(&Workload::default(), entrants, rules);
    assert_eq!(contest.outcomes[&Role::Baseline].rounds.len(), 3);
    let expected = [
        "the time limit left room for 3 of 9 rounds",
        "Baseline's warm-up was cut short",
        "Baseline's cost was still falling",
    ];
    assert_eq!(contest.caveats, expected);
}

#[test]
fn the_bare_loop_and_four_cores_are_compared_with_the_subject_within_each_turn() {
    let log = Log::default();
    let entrants = vec![
        cold(Role::Subject, &[2.0, 4.0, 8.0], &log),
        cold(Role::Floor, &[4.0, 1.0, 16.0], &log),
        cold(Role::FourCores, &[3.0, 5.0, 8.0], &log),
    ];
    let outcomes = hold(&Workload::default(), entrants, RULES).outcomes;
    let median = &outcomes[&Role::Subject].median;
    assert_eq!((median[&Metric::CpuOverBareLoop], median[&Metric::FourCoresOverOne]), (0.5, 1.25));
    assert!(outcomes.keys().eq(&[Role::Subject, Role::Floor]));
}
