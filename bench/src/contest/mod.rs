//! Takes several systems through one workload: each warms up, and then they alternate in rounds.

mod jit;
mod lane;
mod standby;
#[cfg(test)]
mod tests;
mod warm_up;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::lane::Lane;
pub use self::warm_up::WarmUp;
use crate::figures::{Metric, median};
use crate::progress;
use crate::results::{Contest, Outcome, Role};
use crate::rounds::Rounds;
use crate::usage::Processes;
use crate::workload::Workload;

/// A system that is warm flat out has little left to learn at a lower rate.
const AFTER_FLAT_OUT: WarmUp = WarmUp::UntilFlatFor(1);
/// However short the time is. With fewer, a median would not withstand one outlier.
const LEAST_ROUNDS: usize = 3;

/// One system, connected to the workload unless that failed.
pub struct Entrant<'a> {
    pub role: Role,
    pub label: String,
    pub session: Result<Box<dyn Rounds + 'a>>,
    pub processes: Processes,
    pub warm_up: WarmUp,
    /// Whether its threads may be moved to other CPUs, or to a lower priority.
    pub is_ours: bool,
}

#[derive(Clone, Copy)]
pub struct Rules {
    pub rounds: usize,
    /// For each stage of an adaptive warm-up.
    pub warm_up_limit: Duration,
    /// For the whole contest. Rounds beyond the least give way first, and then the warm-up.
    pub allowance: Duration,
}

/// A failure is part of the result. That of a yardstick leaves the others to go on.
pub fn hold(workload: &Workload, entrants: Vec<Entrant<'_>>, rules: Rules) -> Contest {
    let mut lanes: Vec<_> = entrants.into_iter().map(|it| Lane::new(it, workload)).collect();
    // The first one sets a rate that is a share of the peak.
    lanes.sort_by_key(|lane| lane.entrant.role != Role::Baseline);
    let (started, caveats) = (Instant::now(), Vec::new());
    let mut field = Field { lanes, workload, rules, rate: workload.rate, started, caveats };
    let is_complete = field.warm_up().and_then(|()| field.measure()).is_some();

    let Field { lanes, rate, caveats, .. } = field;
    let mut contest = Contest { workload: workload.clone(), rate, caveats, ..Contest::default() };
    for mut lane in lanes {
        let role = lane.entrant.role;
        lane.attempt(|lane| lane.session()?.close());
        if let Err(failure) = &lane.entrant.session {
            contest.failures.insert(role, format!("{failure:#}"));
        } else if is_complete {
            contest.caveats.extend(lane.caveats(rate));
            contest.outcomes.insert(role, lane.into_outcome());
        }
    }
    relate_to_yardsticks(&mut contest.outcomes);
    contest.seconds = started.elapsed().as_secs_f64();
    contest
}

/// Gives the subject the ratios of each turn. Four cores are no system of their own in the results.
fn relate_to_yardsticks(outcomes: &mut BTreeMap<Role, Outcome>) {
    let costs = |role| -> Vec<_> {
        let rounds = outcomes.get(&role).into_iter().flat_map(|outcome| &outcome.rounds);
        rounds.map(|round| round.get(&Metric::BrokerCpuSPerGib).copied()).collect()
    };
    let [one, bare, four] = [Role::Subject, Role::Floor, Role::FourCores].map(costs);
    let Some(subject) = outcomes.get_mut(&Role::Subject) else { return };
    for (turn, round) in subject.rounds.iter_mut().enumerate() {
        for (metric, over, under) in
            [(Metric::CpuOverBareLoop, &one, &bare), (Metric::FourCoresOverOne, &four, &one)]
        {
            let ratio = || Some((*over.get(turn)?)? / (*under.get(turn)?)?);
            round.extend(ratio().filter(|ratio| ratio.is_finite()).map(|ratio| (metric, ratio)));
        }
    }
    subject.median = median(&subject.rounds);
    outcomes.remove(&Role::FourCores);
}

/// Each step gives `None` once a failure has ended the contest.
struct Field<'a> {
    lanes: Vec<Lane<'a>>,
    workload: &'a Workload,
    rules: Rules,
    rate: Option<u32>,
    started: Instant,
    caveats: Vec<String>,
}

impl<'a> Field<'a> {
    fn step(&mut self, nth: usize, act: impl FnOnce(&mut Lane<'a>) -> Result<()>) -> Option<()> {
        let is_alone = self.lanes.len() == 1;
        let lane = &mut self.lanes[nth];
        lane.attempt(act);
        (lane.entrant.session.is_ok() || (lane.entrant.role.is_yardstick() && !is_alone))
            .then_some(())
    }

    fn least_rounds(&self) -> usize {
        if self.workload.kind.kills_a_node() { 1 } else { self.rules.rounds.min(LEAST_ROUNDS) }
    }

    fn has_time_for(&self, turns: usize) -> bool {
        let turn: Duration = self.lanes.iter().map(|lane| lane.last_round_time).sum();
        self.started.elapsed() + turn.mul_f64(turns as f64) < self.rules.allowance
    }

    fn warm_up(&mut self) -> Option<()> {
        let (workload, rules, started) = (self.workload, self.rules, self.started);
        let rounds_to_come = (self.lanes.len() * (self.least_rounds() + 1)) as f64;
        let has_time = |stage: Duration, round: Duration| {
            stage < rules.warm_up_limit
                && started.elapsed() + round.mul_f64(rounds_to_come) < rules.allowance
        };
        // No one warms up in vain because another could not connect.
        (0..self.lanes.len()).try_for_each(|nth| self.step(nth, |_| Ok(())))?;
        for nth in 0..self.lanes.len() {
            let mut rate = self.rate;
            self.step(nth, |lane| {
                let mut rule = lane.entrant.warm_up;
                // At a low rate, a JVM would take minutes to find and compile its hot paths.
                if rule.is_adaptive() && workload.is_paced() && workload.backlog_mib == 0 {
                    lane.warm_up(rule, None, has_time)?;
                    rule = AFTER_FLAT_OUT;
                }
                if let Some(share) = workload.peak_share.filter(|_| rate.is_none()) {
                    rate = Some(((lane.peak()? * share) as u32).max(1));
                }
                lane.warm_up(rule, rate, has_time)
            })?;
            self.rate = rate;
        }
        Some(())
    }

    /// Turns that turn out to have been warm-up are taken again, but no more than `rounds` of them
    /// for a compiler, and all of them once for a cost that fell.
    fn measure(&mut self) -> Option<()> {
        let (wanted, least) = (self.rules.rounds, self.least_rounds());
        let (mut kept, mut spare_turns, mut may_start_over) = (0, wanted, true);
        while kept < wanted && (kept < least || self.has_time_for(1)) {
            self.turn(kept)?;
            let is_compiling = self.lanes.iter().any(Lane::is_still_compiling);
            if is_compiling && spare_turns > 0 && self.has_time_for(wanted - kept) {
                progress::note("A JIT compiler was at work, so that turn counts as warm-up");
                spare_turns -= 1;
            } else {
                kept += 1;
            }
            self.lanes.iter_mut().for_each(|lane| lane.keep_measured(kept));
            let has_fallen = kept == wanted && self.lanes.iter().any(Lane::fell_late);
            if has_fallen && may_start_over && self.has_time_for(least) {
                progress::note("The cost fell again, so those turns count as warm-up");
                (kept, may_start_over) = (0, false);
                self.lanes.iter_mut().for_each(|lane| lane.keep_measured(0));
            }
        }
        if kept < wanted {
            self.caveats.push(format!("the time limit left room for {kept} of {wanted} rounds"));
        }
        Some(())
    }

    /// One round of each system. The order flips each time, so that a drift favours none.
    fn turn(&mut self, turn: usize) -> Option<()> {
        let (count, rate) = (self.lanes.len(), self.rate);
        let title = format!("round {}/{}", turn + 1, self.rules.rounds);
        for place in 0..count {
            let nth = if turn.is_multiple_of(2) { place } else { count - 1 - place };
            let others = self.lanes.iter().enumerate().filter(|&(other, _)| other != nth);
            let idle = others.flat_map(|(_, lane)| lane.entrant.processes.0.iter().copied());
            let idle = Processes(idle.collect());
            // Flat out, the waiting ones would get no CPU at all, and lose their quorum.
            let is_delicate = rate.is_some() && self.lanes[nth].entrant.is_ours;
            let stands_by = is_delicate && !idle.0.is_empty() && self.can_stand_by();
            self.step(nth, |lane| {
                let mut round = || lane.measure(&title, rate, &idle);
                if stands_by { standby::during(&idle, round) } else { round() }
            })?;
        }
        Some(())
    }

    fn can_stand_by(&mut self) -> bool {
        let caveat = standby::NOT_ALLOWED.to_owned();
        if !standby::is_allowed() && !self.caveats.contains(&caveat) {
            self.caveats.push(caveat);
        }
        standby::is_allowed()
    }
}
