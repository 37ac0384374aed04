//! The systems' figures side by side, held against the targets.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use crate::figures::{Figures, Metric, Spread};
use crate::results::{Conditions, Contest, Results, Role, Started};

/// How many times better than Kafka one node of Corelane aims to be.
const AT_REST_TARGETS: [(Metric, f64); 2] = [(Metric::StartUpMs, 20.0), (Metric::IdleMib, 10.0)];
const LOADED_MEMORY_TARGET: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    TimesBetter(f64),
    /// For the subject's own figure.
    AtMost(f64),
}

#[derive(Clone, Debug)]
pub struct Row {
    pub metric: Metric,
    pub values: BTreeMap<Role, Spread>,
    /// The ratio of the medians, above 1 where the subject is better, and that of single turns.
    pub ratio: Option<Spread>,
    pub goal: Option<Goal>,
}

impl Row {
    fn new(metric: Metric, rounds: &BTreeMap<Role, &[Figures]>) -> Self {
        let series = |role| {
            let rounds = rounds.get(&role).copied().unwrap_or_default();
            rounds.iter().map(move |round| round.get(&metric).copied())
        };
        let spread = |&role: &Role| Some((role, Spread::of(series(role).flatten())?));
        let values: BTreeMap<_, _> = rounds.keys().filter_map(spread).collect();
        let turns = series(Role::Subject).zip(series(Role::Baseline));
        let turns = Spread::of(turns.filter_map(|(ours, theirs)| metric.advantage(ours?, theirs?)));
        let ratio = turns.and_then(|turns| {
            let [ours, theirs] = [Role::Subject, Role::Baseline].map(|role| values[&role].median);
            Some(Spread { median: metric.advantage(ours, theirs)?, ..turns })
        });
        Self { metric, values, ratio, goal: None }
    }

    /// `None` without a goal, or without the figures to judge it by.
    pub fn is_met(&self) -> Option<bool> {
        match self.goal? {
            Goal::TimesBetter(target) => Some(self.ratio?.median >= target),
            Goal::AtMost(limit) => Some(self.values.get(&Role::Subject)?.median <= limit),
        }
    }
}

pub struct Section<'a> {
    pub name: String,
    pub rows: Vec<Row>,
    /// `None` for the figures of a cluster as a whole.
    pub contest: Option<&'a Contest>,
    /// The figures that have a goal but were not measured.
    unmeasured: Vec<Metric>,
}

impl<'a> Section<'a> {
    fn of_contest(contest: &'a Contest, with_goals: bool) -> Self {
        let rounds = contest.outcomes.iter().map(|(&role, outcome)| (role, &outcome.rounds[..]));
        let mut rows = rows(&rounds.collect());
        for row in rows.iter_mut().filter(|_| with_goals) {
            let target = contest.workload.targets.get(&row.metric).copied().map(Goal::TimesBetter);
            row.goal =
                target.or(contest.workload.limits.get(&row.metric).copied().map(Goal::AtMost));
        }
        let goals = contest.workload.targets.keys().chain(contest.workload.limits.keys()).copied();
        let is_judged = with_goals && !rows.is_empty();
        let unmeasured = goals.filter(|&it| is_judged && rows.iter().all(|row| row.metric != it));
        let unmeasured = unmeasured.collect();
        Self { name: contest.workload.name.clone(), rows, contest: Some(contest), unmeasured }
    }

    fn at_rest(nodes: usize, results: &Results) -> Self {
        let clusters = results.clusters.iter().filter(|it| it.nodes == nodes);
        let rounds = clusters.map(|it| (it.role, std::slice::from_ref(&it.at_rest)));
        let mut rows = rows(&rounds.collect());
        for row in rows.iter_mut().filter(|_| nodes == 1 && results.conditions.have_targets()) {
            let target = AT_REST_TARGETS.iter().find(|(metric, _)| *metric == row.metric);
            row.goal = target.map(|&(_, target)| Goal::TimesBetter(target));
        }
        let name = if nodes == 1 { "1 node".to_owned() } else { format!("{nodes} nodes") };
        Self { name, rows, contest: None, unmeasured: Vec::new() }
    }

    /// The target for memory holds for every workload that has one of its own, so the worst counts.
    fn worst_memory(sections: &[Self]) -> Option<Self> {
        let judged = sections.iter().filter(|it| it.rows.iter().any(|row| row.goal.is_some()));
        let candidates = judged.filter_map(|section| {
            let row = section.row(Metric::LoadedMib)?;
            Some((row.ratio?.median, row, &section.name))
        });
        let (_, row, name) = candidates.min_by(|a, b| a.0.total_cmp(&b.0))?;
        let row = Row { goal: Some(Goal::TimesBetter(LOADED_MEMORY_TARGET)), ..row.clone() };
        Some(Self {
            name: format!("at worst ({name})"),
            rows: vec![row],
            contest: None,
            unmeasured: Vec::new(),
        })
    }

    pub fn row(&self, metric: Metric) -> Option<&Row> {
        self.rows.iter().find(|row| row.metric == metric)
    }

    /// The rows with a goal, or else those that say the most.
    pub fn key_rows(&self) -> Vec<&Row> {
        let judged: Vec<_> = self.rows.iter().filter(|row| row.goal.is_some()).collect();
        let is_key = |row: &&Row| self.contest.is_none() || row.metric.is_headline();
        if judged.is_empty() { self.rows.iter().filter(is_key).collect() } else { judged }
    }
}

fn rows(rounds: &BTreeMap<Role, &[Figures]>) -> Vec<Row> {
    let metrics: BTreeSet<_> = rounds.values().copied().flatten().flat_map(Figures::keys).collect();
    metrics.into_iter().map(|&metric| Row::new(metric, rounds)).collect()
}

/// One or several runs. A ratio never spans runs: a workload's last run replaces its earlier ones.
pub struct Report<'a> {
    pub labels: BTreeMap<Role, &'a str>,
    pub sections: Vec<Section<'a>>,
    /// Each with the names of the workloads that were measured under it.
    pub conditions: Vec<(&'a Conditions, Vec<&'a str>)>,
    pub clusters: BTreeMap<(usize, Role), &'a Started>,
}

impl<'a> Report<'a> {
    pub fn of(runs: &'a [Results]) -> Result<Self> {
        let mut labels = BTreeMap::new();
        let mut latest: Vec<(&Contest, &Conditions)> = Vec::new();
        let (mut at_rest, mut clusters) = (BTreeMap::new(), BTreeMap::new());
        for run in runs {
            for (&role, system) in &run.conditions.systems {
                let (old, new) = (*labels.entry(role).or_insert(&*system.label), &system.label);
                ensure!(old == new, "one run has {old} where another has {new}; report them apart");
            }
            for contest in &run.workloads {
                let entry = (contest, &run.conditions);
                match latest.iter_mut().find(|(old, _)| old.workload.name == contest.workload.name)
                {
                    Some(old) => *old = entry,
                    None => latest.push(entry),
                }
            }
            for cluster in &run.clusters {
                at_rest.insert(cluster.nodes, run);
                clusters.insert((cluster.nodes, cluster.role), cluster);
            }
        }
        let (mut sections, mut conditions) = (Vec::new(), Vec::<(_, Vec<_>)>::new());
        for (contest, own) in latest {
            sections.push(Section::of_contest(contest, own.have_targets()));
            match conditions.iter_mut().find(|(known, _)| *known == own) {
                Some((_, names)) => names.push(&*contest.workload.name),
                None => conditions.push((own, vec![&*contest.workload.name])),
            }
        }
        sections.extend(Section::worst_memory(&sections));
        sections.extend(at_rest.into_iter().map(|(nodes, run)| Section::at_rest(nodes, run)));
        Ok(Self { labels, sections, conditions, clusters })
    }

    pub fn label(&self, role: Role) -> &str {
        self.labels.get(&role).copied().unwrap_or("unnamed")
    }

    pub fn contests(&self) -> impl Iterator<Item = &'a Contest> {
        self.sections.iter().filter_map(|section| section.contest)
    }

    /// Whether the targets were met and the records were right.
    pub fn verdicts(&self) -> Vec<String> {
        let rows = self.sections.iter().flat_map(|section| &section.rows);
        let judged: Vec<_> = rows.filter_map(Row::is_met).collect();
        let met = judged.iter().filter(|&&is_met| is_met).count();
        let outcomes = self.contests().flat_map(|contest| contest.outcomes.values());
        let records = outcomes.fold(0, |sum, it| it.records_checked.saturating_add(sum));
        let failed = self.contests().filter(|contest| !contest.failures.is_empty()).count();
        let records = match failed {
            0 => format!("{records} records read back: none lost, duplicated or out of order."),
            _ => format!("{failed} of {} workloads FAILED.", self.contests().count()),
        };
        let targets =
            (!judged.is_empty()).then(|| format!("{met} of {} targets met.", judged.len()));
        targets.into_iter().chain([records]).collect()
    }

    /// Failures and caveats, each once and with the names of its workloads.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks: Vec<(String, Vec<&str>)> = Vec::new();
        for section in &self.sections {
            let Some(Contest { workload, failures, caveats, .. }) = section.contest else {
                continue;
            };
            let failed = |(&role, why)| format!("{} FAILED: {why}", self.label(role));
            let unmeasured = section.unmeasured.iter();
            let all = (failures.iter().map(failed))
                .chain(caveats.iter().chain(&workload.notes).cloned())
                .chain(unmeasured.map(|it| format!("no figure for its target on {}", it.label())));
            for remark in all {
                match remarks.iter_mut().find(|(known, _)| *known == remark) {
                    Some((_, names)) => names.push(section.name.as_str()),
                    None => remarks.push((remark, vec![section.name.as_str()])),
                }
            }
        }
        remarks.iter().map(|(remark, names)| format!("{}: {remark}", names.join(", "))).collect()
    }

    /// The lines that describe the conditions, under the names of their workloads if they differ.
    pub fn describe_conditions(&self) -> Vec<String> {
        let describe = |(conditions, names): &(&Conditions, Vec<&str>)| {
            let heading = (self.conditions.len() > 1).then(|| format!("For {}:", names.join(", ")));
            heading.into_iter().chain(conditions.describe())
        };
        self.conditions.iter().flat_map(describe).collect()
    }
}
