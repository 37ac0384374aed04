//! One system's rounds of a workload.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use hdrhistogram::Histogram;

use super::Entrant;
use super::jit::Compilers;
use super::warm_up::{WarmUp, is_compiling};
use crate::figures::{Figures, Latency, Metric, median};
use crate::load::histogram;
use crate::results::{Outcome, Percentile};
use crate::rounds::Rounds;
use crate::usage::Processes;
use crate::workload::Workload;
use crate::{progress, report};

/// The baseline's peak is the median of its last rounds flat out.
const PEAK_ROUNDS: usize = 3;
/// A system that manages less of the offered rate than this has fallen behind.
const KEEPING_UP: f64 = 0.9;

struct Round {
    figures: Figures,
    latencies: Vec<(Latency, Histogram<u64>)>,
    was_compiling: bool,
}

/// An entrant, and what it has done so far.
pub struct Lane<'a> {
    pub entrant: Entrant<'a>,
    title: String,
    warm_up_rounds: Vec<Figures>,
    /// Those of the last stage of the warm-up.
    costs: Vec<f64>,
    measured: Vec<Round>,
    /// With all that is done off the clock.
    pub last_round_time: Duration,
    was_cut_short: bool,
}

impl<'a> Lane<'a> {
    pub fn new(entrant: Entrant<'a>, workload: &Workload) -> Self {
        Self {
            title: format!("{} {}", entrant.label, workload.name),
            entrant,
            warm_up_rounds: Vec::new(),
            costs: Vec::new(),
            measured: Vec::new(),
            last_round_time: Duration::ZERO,
            was_cut_short: false,
        }
    }

    /// The first failure takes the place of the session, which ends it.
    pub fn attempt(&mut self, act: impl FnOnce(&mut Self) -> Result<()>) {
        if self.entrant.session.is_ok()
            && let Err(failure) = act(self)
        {
            self.entrant.session = Err(failure);
        }
    }

    pub fn session(&mut self) -> Result<&mut Box<dyn Rounds + 'a>> {
        self.entrant.session.as_mut().map_err(|failure| anyhow!("{failure:#}"))
    }

    fn round(&mut self, title: &str, rate: Option<u32>) -> Result<Round> {
        let title = format!("{} {title}", self.title);
        progress::status(format_args!("{title}: running"));
        let (started, processes) = (Instant::now(), &self.entrant.processes.clone());
        let session = self.session()?;
        let compilers = Compilers::of(processes)?;
        let before = (compilers.cpu(), processes.cpu()?.unwrap_or_default());
        let mut figures = session.round(&title, rate)?;
        let compiler_cpu = compilers.cpu().saturating_sub(before.0);
        let broker_cpu = processes.cpu()?.unwrap_or_default() - before.1;
        if compilers.exist() {
            figures
                .insert(Metric::CompilerPercent, 100.0 * compiler_cpu.div_duration_f64(broker_cpu));
        }
        figures.retain(|_, value| value.is_finite());
        let latencies = session.take_latencies();
        session.make_way()?;
        self.last_round_time = started.elapsed();
        progress::note(format_args!("{title}: {}", report::one_line(&figures)));
        Ok(Round { figures, latencies, was_compiling: is_compiling(compiler_cpu, broker_cpu) })
    }

    fn warm_up_round(&mut self, rate: Option<u32>) -> Result<bool> {
        let round = self.round(&format!("warm-up {}", self.warm_up_rounds.len() + 1), rate)?;
        self.costs.push(cost(&round.figures));
        self.warm_up_rounds.push(round.figures);
        Ok(round.was_compiling)
    }

    /// `has_time` is told how long this stage and its last round took.
    pub fn warm_up(
        &mut self,
        rule: WarmUp,
        rate: Option<u32>,
        has_time: impl Fn(Duration, Duration) -> bool,
    ) -> Result<()> {
        let compilers = Compilers::of(&self.entrant.processes)?;
        let _hurried = self.entrant.is_ours.then(|| compilers.hurry()).transpose()?;
        let (started, mut was_compiling) = (Instant::now(), false);
        self.costs.clear();
        while (was_compiling && rule.is_adaptive()) || !rule.is_done(&self.costs) {
            let may_be_cut = rule.is_adaptive() && !self.costs.is_empty();
            if may_be_cut && !has_time(started.elapsed(), self.last_round_time) {
                self.was_cut_short = true;
                break;
            }
            was_compiling = self.warm_up_round(rate)?;
        }
        Ok(())
    }

    /// Requests a second. All rounds before this call must have been flat out.
    pub fn peak(&mut self) -> Result<f64> {
        while self.warm_up_rounds.len() < PEAK_ROUNDS {
            self.warm_up_round(None)?;
        }
        let last = median(&self.warm_up_rounds[self.warm_up_rounds.len() - PEAK_ROUNDS..]);
        reached_rate(&last).ok_or_else(|| anyhow!("this load has no rate to take a share of"))
    }

    pub fn measure(&mut self, title: &str, rate: Option<u32>, idle: &Processes) -> Result<()> {
        // If one of the idle processes has died, its own round will say so.
        let idle_cpu = || idle.cpu().ok().flatten();
        let (started, before) = (Instant::now(), idle_cpu());
        let mut round = self.round(title, rate)?;
        if let Some((after, before)) = idle_cpu().zip(before) {
            let share = after.saturating_sub(before).div_duration_f64(started.elapsed());
            round.figures.insert(Metric::IdleSystemsPercent, 100.0 * share);
        }
        self.measured.push(round);
        Ok(())
    }

    pub fn is_still_compiling(&self) -> bool {
        self.entrant.warm_up.is_adaptive()
            && self.measured.last().is_some_and(|it| it.was_compiling)
    }

    fn measured_figures(&self) -> Vec<Figures> {
        self.measured.iter().map(|round| round.figures.clone()).collect()
    }

    pub fn fell_late(&self) -> bool {
        self.entrant.warm_up.ended_too_soon(&self.costs, cost(&median(&self.measured_figures())))
    }

    /// The rounds after the first `count` become warm-up.
    pub fn keep_measured(&mut self, count: usize) {
        for round in self.measured.split_off(count.min(self.measured.len())) {
            self.costs.push(cost(&round.figures));
            self.warm_up_rounds.push(round.figures);
        }
    }

    /// What a reader should know of the measured rounds, which were offered `rate`.
    pub fn caveats(&self, rate: Option<u32>) -> Vec<String> {
        let label = &self.entrant.label;
        let compiling = self.measured.iter().filter(|round| round.was_compiling).count();
        let doubts = [
            (self.was_cut_short, "warm-up was cut short"),
            (2 * compiling > self.measured.len(), "JIT compiler was at work in most rounds"),
            (self.fell_late(), "cost was still falling"),
        ];
        let doubts = doubts.iter().filter(|it| it.0).map(|(_, what)| format!("{label}'s {what}"));
        let rates = rate.map(f64::from).zip(reached_rate(&median(&self.measured_figures())));
        let lag = rates.filter(|(offered, reached)| *reached < offered * KEEPING_UP);
        let lag = lag.map(|(offered, reached)| {
            format!("{label} answered only {reached:.0} of {offered} requests a second")
        });
        doubts.chain(lag).collect()
    }

    pub fn into_outcome(self) -> Outcome {
        let rounds = self.measured_figures();
        let mut pooled = BTreeMap::new();
        for (latency, times) in self.measured.iter().flat_map(|round| &round.latencies) {
            if !times.is_empty() {
                *pooled.entry(*latency).or_insert_with(histogram) += times;
            }
        }
        Outcome {
            median: median(&rounds),
            rounds,
            warm_up_rounds: self.warm_up_rounds,
            percentiles: pooled.iter().map(|(&of, times)| (of, Percentile::curve(times))).collect(),
            records_checked: self.entrant.session.map_or(0, |session| session.records_checked()),
        }
    }
}

fn reached_rate(figures: &Figures) -> Option<f64> {
    figures.get(&Metric::RequestsPerS).or(figures.get(&Metric::CommitsPerS)).copied()
}

/// The brokers' CPU for each unit of work, or the time if their processes are not known.
pub fn cost(figures: &Figures) -> f64 {
    let cpu = Metric::COSTS.iter().find_map(|metric| figures.get(metric).copied());
    cpu.or(reached_rate(figures).map(f64::recip)).unwrap_or(1.0)
}
