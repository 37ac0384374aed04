//! Both systems' figures side by side, held against the targets.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::figures::{Figures, Metric, Outcome};
use crate::report::{Table, number};

const SINGLE_NODE_TARGETS: [(Metric, f64); 2] =
    [(Metric::StartUpMs, 20.0), (Metric::IdleMib, 10.0)];

/// What one system did as a cluster of one size.
#[derive(Debug, Serialize)]
pub struct SystemRun {
    pub at_rest: Figures,
    pub workloads: Vec<Outcome>,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub nodes: usize,
    pub has_tls: bool,
    pub corelane: Option<SystemRun>,
    pub kafka: Option<SystemRun>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Row {
    section: String,
    metric: Metric,
    corelane: Option<f64>,
    kafka: Option<f64>,
    /// Above 1 where Corelane is better.
    ratio: Option<f64>,
    target: Option<f64>,
    met: Option<bool>,
}

impl Comparison {
    pub fn runs(&self) -> impl Iterator<Item = &SystemRun> {
        self.corelane.iter().chain(&self.kafka)
    }

    pub fn rows(&self, with_targets: bool) -> Vec<Row> {
        let systems = [self.corelane.as_ref(), self.kafka.as_ref()];
        let (section, targets) = match self.nodes {
            nodes if self.has_tls => (format!("{nodes} with TLS"), &[][..]),
            1 if with_targets => ("1 node".to_owned(), &SINGLE_NODE_TARGETS[..]),
            1 => ("1 node".to_owned(), &[][..]),
            nodes => (format!("{nodes} nodes"), &[][..]),
        };
        let mut all = rows(&section, systems.map(|run| Some(&run?.at_rest)), targets);
        for (nth, outcome) in self.runs().take(1).flat_map(|run| &run.workloads).enumerate() {
            let workload = &outcome.workload;
            let targets = workload.targets.clone().into_iter().filter(|_| with_targets);
            let targets: Vec<_> = targets.collect();
            let figures = systems.map(|run| Some(&run?.workloads.get(nth)?.median));
            all.extend(rows(&workload.name, figures, &targets));
        }
        all
    }
}

fn rows(section: &str, systems: [Option<&Figures>; 2], targets: &[(Metric, f64)]) -> Vec<Row> {
    let metrics: BTreeSet<_> = systems.into_iter().flatten().flat_map(Figures::keys).collect();
    let row = |&metric: &Metric| {
        let [corelane, kafka] = systems.map(|figures| figures?.get(&metric).copied());
        let ratio = corelane.zip(kafka).and_then(|(ours, theirs)| metric.advantage(ours, theirs));
        let target = targets.iter().find(|(of, _)| *of == metric).map(|&(_, target)| target);
        let met = ratio.zip(target).map(|(ratio, target)| ratio >= target);
        Row { section: section.to_owned(), metric, corelane, kafka, ratio, target, met }
    };
    metrics.into_iter().map(row).collect()
}

pub fn table(rows: &[Row]) -> Table {
    let mut table = Table::new(&["workload", "", "Corelane", "Kafka", "times better", "target"]);
    let cells = |row: &Row| {
        let verdict = match row.target.zip(row.met) {
            Some((target, true)) => format!("{target}: met"),
            Some((target, false)) => format!("{target}: MISSED"),
            None => String::new(),
        };
        let [corelane, kafka, ratio] =
            [row.corelane, row.kafka, row.ratio].map(|value| value.map(number).unwrap_or_default());
        vec![row.metric.label().to_owned(), corelane, kafka, ratio, verdict]
    };
    for section in rows.chunk_by(|a, b| a.section == b.section) {
        table.section(&section[0].section, section.iter().map(cells));
    }
    table
}

pub fn targets_line(rows: &[Row]) -> Option<String> {
    let judged: Vec<bool> = rows.iter().filter_map(|row| row.met).collect();
    let met = judged.iter().filter(|&&met| met).count();
    (!judged.is_empty()).then(|| format!("{met} of {} targets met.", judged.len()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::Workload;

    fn run(workload: &Workload, mib_per_s: f64, cpu: f64) -> Option<SystemRun> {
        let outcome = Outcome {
            workload: workload.clone(),
            median: Figures::from([(Metric::MibPerS, mib_per_s), (Metric::BrokerCpuSPerGib, cpu)]),
            rounds: Vec::new(),
            warm_up_rounds: Vec::new(),
            records_checked: 0,
        };
        Some(SystemRun { at_rest: Figures::new(), workloads: vec![outcome] })
    }

    fn compare(workload: &Workload, kafka_cpu: f64) -> Vec<Row> {
        let (corelane, kafka) = (run(workload, 200.0, 10.0), run(workload, 100.0, kafka_cpu));
        Comparison { nodes: 1, has_tls: false, corelane, kafka }.rows(true)
    }

    #[test]
    fn more_throughput_and_less_cpu_both_give_ratios_above_one() {
        let rows = compare(&Workload::named("tiny"), 60.0);
        assert_eq!(rows.iter().map(|row| row.ratio).collect::<Vec<_>>(), [Some(2.0), Some(6.0)]);
        assert_eq!(targets_line(&rows).unwrap(), "1 of 1 targets met.");
    }

    #[test]
    fn a_ratio_just_under_its_target_is_shown_as_missed() {
        let table = table(&compare(&Workload::named("tiny"), 59.99)).to_string();
        assert!(table.contains("6: MISSED"), "{table}");
    }

    #[test]
    fn a_changed_workload_is_held_against_no_target() {
        let changed = Workload { targets: Figures::new(), ..Workload::named("tiny") };
        assert_eq!(targets_line(&compare(&changed, 90.0)), None);
    }
}
