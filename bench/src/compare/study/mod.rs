//! `corelane-bench study`: Corelane against itself, with one thing changed.
//!
//! Each arm has a cluster of its own. They take their rounds in turn, so that a machine whose speed
//! drifts treats them alike.

mod acls;
mod catalogue;
mod chores;
mod skew;

use std::path::Path;

use anyhow::{Context, Result};
use clap::Args;
use serde::Serialize;

use self::catalogue::{Arm, Beside, Study, Theme};
use self::chores::Chores;
use super::Host;
use super::nodes::{Nodes, Program, Setup};
use crate::cli::Common;
use crate::figures::{Figures, Metric, median};
use crate::measure::{Run, Subject};
use crate::report::{self, Table, number};
use crate::{progress, rounds::Rounds};

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// What to study
    #[arg(value_name = "THEME", value_delimiter = ',', required = true)]
    themes: Vec<Theme>,
    #[command(flatten)]
    host: Host,
}

#[derive(Serialize)]
struct ArmResult {
    label: String,
    median: Figures,
    /// The median, over rounds, of each figure divided by the first arm's in the same round.
    over_first: Figures,
    rounds: Vec<Figures>,
}

pub fn run(options: &Options, common: &Common) -> Result<()> {
    let (program, parent_dir) = (options.host.corelane()?, options.host.enter()?);
    let mut table = Table::new(&["study", "", "figure", "median", "times the first", "limit"]);
    let mut all = Vec::new();
    for &theme in &options.themes {
        let study = Study::of(theme, &common.overrides)?;
        let results = measure(&study, (&program, &options.host, &parent_dir), common)
            .with_context(|| format!("the study of {theme} failed"))?;
        table.section(&theme.to_string(), rows(&study, &results));
        all.push(serde_json::json!({ "theme": theme.to_string(), "arms": results }));
    }
    println!("{}\n\n{table}", super::machine());
    let results = serde_json::json!({ "plan": common.plan(), "studies": all });
    common.json.as_ref().map_or(Ok(()), |path| report::write_json(path, &results))
}

fn measure(
    study: &Study,
    (program, host, parent_dir): (&Program, &Host, &Path),
    common: &Common,
) -> Result<Vec<ArmResult>> {
    let settings = study.arms.iter().map(|arm| [&host.broker_setting[..], &arm.settings].concat());
    let settings: Vec<_> = settings.collect();
    let mut clusters = Vec::new();
    for (arm, settings) in study.arms.iter().zip(&settings) {
        let setup = Setup { parent_dir, cpus: &host.broker_cpus, settings, has_tls: false };
        let mut nodes = Nodes::prepare(program, &setup, arm.workload.replicas)?;
        nodes.start().with_context(|| nodes.last_words())?;
        if let Beside::Acls(count) = arm.beside {
            acls::create(&nodes.subject(), count)?;
        }
        clusters.push(nodes);
    }
    let subjects: Vec<_> = clusters.iter().map(Nodes::subject).collect();
    let arms = study.arms.iter().zip(&subjects);
    let runs = arms.clone().map(|(arm, subject)| Run::new(subject, &arm.workload, common.plan()));
    let mut runs: Vec<_> = runs.collect::<Result<_>>()?;
    let mut rounds = vec![Vec::new(); runs.len()];
    for nth in 0..=common.plan().rounds {
        for (((arm, subject), run), rounds) in arms.clone().zip(&mut runs).zip(&mut rounds) {
            let title = format!("{} round {nth}", arm.label);
            let figures = round(&title, arm, subject, run)?;
            progress::note(format_args!("{title}: {}", report::one_line(&figures)));
            // Round 0 warms up.
            rounds.extend((nth > 0).then_some(figures));
        }
    }
    let results = study.arms.iter().zip(&rounds).map(|(arm, own)| ArmResult {
        label: arm.label.clone(),
        median: median(own),
        over_first: median(&own.iter().zip(&rounds[0]).map(ratios).collect::<Vec<_>>()),
        rounds: own.clone(),
    });
    Ok(results.collect())
}

fn round(title: &str, arm: &Arm, subject: &Subject, run: &mut Run<'_>) -> Result<Figures> {
    if let Beside::Skew = arm.beside {
        return skew::round(title, arm.workload.rate, subject, run);
    }
    let Beside::Chores { are_done } = arm.beside else {
        return run.round(title, arm.workload.rate);
    };
    let mut chores = Chores::pile_up(subject)?;
    let length = arm.workload.rate.map(|_| run.plan().round_time).unwrap_or_default();
    let mut figures =
        run.round_with(title, arm.workload.rate, || chores.begin(are_done, length))?;
    figures.insert(Metric::CleanedMib, chores.cleaned_mib()?);
    Ok(figures)
}

fn ratios((own, first): (&Figures, &Figures)) -> Figures {
    let ratio = |(metric, value): (&Metric, &f64)| {
        Some((*metric, value / first.get(metric).filter(|first| **first > 0.0)?))
    };
    own.iter().filter_map(ratio).collect()
}

fn rows(study: &Study, results: &[ArmResult]) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for metric in study.metrics {
        for (nth, arm) in results.iter().enumerate() {
            let ratio = arm.over_first.get(metric).copied().filter(|_| nth > 0);
            let limit =
                study.limit.filter(|_| *metric == study.metrics[0] && study.arms[nth].is_judged);
            let verdict = limit.zip(ratio).map(|(limit, ratio)| {
                format!("{limit}: {}", if ratio <= limit { "met" } else { "MISSED" })
            });
            let [value, ratio] = [arm.median.get(metric).copied(), ratio]
                .map(|it| it.map(number).unwrap_or_default());
            let (label, figure) = (arm.label.clone(), metric.label().to_owned());
            rows.push(vec![label, figure, value, ratio, verdict.unwrap_or_default()]);
        }
    }
    rows
}
