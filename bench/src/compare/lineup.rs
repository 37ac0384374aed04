//! A cluster of each system, kept running side by side through all workloads of one size.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::failover;
use super::nodes::{Nodes, Setup};
use super::program::Program;
use crate::cli::{Common, Turns};
use crate::contest::{self, Entrant, WarmUp};
use crate::figures::{Figures, Metric};
use crate::report::Recorder;
use crate::results::{Contest, Role, Started};
use crate::usage::Processes;
use crate::workload::Workload;
use crate::{interrupt, measure, progress};

/// One system's place in the lineup.
struct Side<'a> {
    program: &'a Program,
    /// Started when it is first needed, and afresh after a failure.
    nodes: Option<Nodes<'a>>,
    has_run: bool,
}

pub struct Lineup<'a> {
    sides: Vec<Side<'a>>,
    setup: Setup<'a>,
    node_count: usize,
}

impl<'a> Lineup<'a> {
    pub fn new(programs: &'a [Program], setup: Setup<'a>, node_count: usize) -> Self {
        let sides = programs.iter().map(|program| Side { program, nodes: None, has_run: false });
        Self { sides: sides.collect(), setup, node_count }
    }

    pub fn run(
        &mut self,
        workload: &Workload,
        flags: (&Common, &Turns),
        allowance: Duration,
        to: &mut Recorder,
    ) -> Result<()> {
        let (started, mut failures) = (Instant::now(), BTreeMap::new());
        let absent =
            self.sides.iter_mut().filter(|it| it.nodes.is_none() && it.program.runs(workload));
        for side in absent {
            let role = side.program.role();
            let is_known = |it: &Started| (it.role, it.nodes) == (role, self.node_count);
            let is_wanted = !role.is_yardstick() && !to.results.clusters.iter().any(is_known);
            match side.start(&self.setup, self.node_count, is_wanted) {
                Ok(started) => to.results.clusters.extend(started),
                Err(error) => drop(failures.insert(role, format!("{error:#}"))),
            }
        }
        let mut contest = match failures.keys().all(|role| role.is_yardstick()) {
            true => self.hold(workload, flags, allowance.saturating_sub(started.elapsed())),
            false => Contest { workload: workload.clone(), ..Contest::default() },
        };
        interrupt::check()?;
        contest.failures.append(&mut failures);
        contest.seconds = started.elapsed().as_secs_f64();
        for side in
            self.sides.iter_mut().filter(|it| contest.failures.contains_key(&it.program.role()))
        {
            side.nodes.take().inspect(|nodes| progress::note(nodes.last_words()));
        }
        to.add(contest)
    }

    fn hold(
        &mut self,
        workload: &Workload,
        (common, turns): (&Common, &Turns),
        allowance: Duration,
    ) -> Contest {
        let started = Instant::now();
        let (plan, mut rules) = (turns.plan(common, workload), turns.rules(common, allowance));
        let sides = self.sides.iter_mut().filter(|side| side.program.runs(workload));
        let running = sides.filter_map(|side| {
            let is_fresh = !std::mem::replace(&mut side.has_run, true);
            Some((side.program, side.nodes.as_mut()?, is_fresh))
        });
        if workload.kind.kills_a_node() {
            rules.rounds = rules.rounds.min(failover::MAX_ROUNDS);
            let entrants = running.map(|(program, nodes, _)| Entrant {
                role: program.role(),
                label: program.label().to_owned(),
                session: Ok(failover::open(nodes, workload, plan)),
                processes: Processes::default(),
                warm_up: WarmUp::Rounds(0),
                is_ours: true,
            });
            return contest::hold(workload, entrants.collect(), rules);
        }
        let subjects = running.map(|(program, nodes, is_fresh)| {
            let warm_up = match program {
                Program::Kafka(_) => WarmUp::for_jvm(self.node_count, is_fresh),
                _ => WarmUp::Rounds(1),
            };
            (program.role(), nodes.subject_over(workload.tls), common.warm_up_or(warm_up))
        });
        let subjects: Vec<_> = subjects.collect();
        let without_group = Workload { group: None, ..workload.clone() };
        let load_of = |role| if role == Role::Floor { &without_group } else { workload };
        let entrants = subjects.iter().map(|(role, subject, warm_up)| Entrant {
            role: *role,
            label: subject.label.clone(),
            session: measure::open(subject, load_of(*role), plan),
            processes: subject.processes.clone(),
            warm_up: *warm_up,
            is_ours: true,
        });
        // Opening may fill a topic, which takes a while.
        let entrants = entrants.collect();
        rules.allowance = allowance.saturating_sub(started.elapsed());
        contest::hold(workload, entrants, rules)
    }
}

impl<'a> Side<'a> {
    /// Gives the figures at rest if they are wanted.
    fn start(
        &mut self,
        setup: &Setup<'a>,
        count: usize,
        is_wanted: bool,
    ) -> Result<Option<Started>> {
        progress::status(format_args!("{}: starting", self.program.label()));
        let has_tls = setup.has_tls && !self.program.role().is_yardstick();
        // A listener with TLS would add to the figures at rest, so they come from a start without.
        let first = Setup { has_tls: has_tls && !is_wanted, ..*setup };
        let (mut nodes, start_up) = launch(self.program, &first, count)?;
        let at_rest = is_wanted.then(|| at_rest(&nodes, start_up)).transpose()?;
        if first.has_tls != has_tls {
            drop(nodes);
            (nodes, _) = launch(self.program, setup, count)?;
        }
        let (role, settings) = (self.program.role(), nodes.settings()?);
        (self.nodes, self.has_run) = (Some(nodes), false);
        Ok(at_rest.map(|at_rest| Started { role, nodes: count, settings, at_rest }))
    }
}

fn launch<'a>(
    program: &'a Program,
    setup: &Setup<'a>,
    count: usize,
) -> Result<(Nodes<'a>, Duration)> {
    let mut nodes = Nodes::prepare(program, setup, count)?;
    let start_up = nodes.start().inspect_err(|_| progress::note(nodes.last_words()));
    Ok((nodes, start_up.context("it did not start")?))
}

fn at_rest(nodes: &Nodes<'_>, start_up: Duration) -> Result<Figures> {
    let processes = nodes.subject().processes;
    processes.wait_until_quiet(Duration::from_secs(5))?;
    let mut figures = Figures::from([(Metric::StartUpMs, start_up.as_secs_f64() * 1e3)]);
    figures.extend(processes.resident_mib()?.map(|mib| (Metric::IdleMib, mib)));
    Ok(figures)
}
