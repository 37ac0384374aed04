//! `corelane-bench report`, and the files and table that a run leaves behind.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::plots::Bars;
use super::rows::Report;
use super::{html, text, write_file, write_json};
use crate::results::{Contest, Results};
use crate::{interrupt, progress};

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// Results from --json. Of a workload that is in several, the last one counts
    #[arg(value_name = "JSON_FILE", required = true)]
    files: Vec<PathBuf>,
    /// Print every figure, rather than the key ones
    #[arg(long)]
    all: bool,
    /// Write a page with plots to this file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the headline plot to this file: CPU, or throughput if the CPU is not known
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let runs: Vec<_> = options.files.iter().map(|it| Results::read(it)).collect::<Result<_>>()?;
    let report = Report::of(&runs)?;
    if let Some(path) = &options.html {
        write_file(path, &html::page(&report))?;
    }
    if let Some(path) = &options.svg {
        let plot = Bars::CPU.draw(&report, true).or_else(|| Bars::THROUGHPUT.draw(&report, true));
        write_file(path, &plot.context("--svg needs a workload of records that runs flat out")?)?;
    }
    print!("{}", text::markdown(&report, options.all));
    Ok(())
}

/// Keeps the files of a run up to date, so that nothing is lost however it ends.
pub struct Recorder {
    pub results: Results,
    json: Option<PathBuf>,
    html: Option<PathBuf>,
}

impl Recorder {
    /// Writes the files at once, to find a bad path before the run rather than after it.
    pub fn start(results: Results, json: Option<PathBuf>, html: Option<PathBuf>) -> Result<Self> {
        let recorder = Self { results, json, html };
        recorder.save().map(|()| recorder)
    }

    /// An interrupted workload has not failed, and is left out.
    pub fn add(&mut self, contest: Contest) -> Result<()> {
        interrupt::check()?;
        let name = &contest.workload.name;
        for (role, why) in &contest.failures {
            let label = &self.results.conditions.systems[role].label;
            progress::note(format_args!("{label} {name} FAILED: {why}"));
        }
        progress::note(format_args!("{name} took {:.0} s", contest.seconds));
        self.results.workloads.push(contest);
        self.save()
    }

    /// Prints the table, and fails if a workload did. `ending` is how the run itself ended.
    pub fn finish(self, ending: Result<()>) -> Result<()> {
        let report = self.report()?;
        if report.contests().any(|contest| !contest.outcomes.is_empty()) {
            print!("{}", text::terminal(&report));
        }
        ending?;
        let failed = report.contests().filter(|contest| !contest.failures.is_empty());
        let failed: Vec<_> = failed.map(|contest| &*contest.workload.name).collect();
        ensure!(failed.is_empty(), "these workloads failed: {}", failed.join(", "));
        Ok(())
    }

    fn report(&self) -> Result<Report<'_>> {
        Report::of(std::slice::from_ref(&self.results))
    }

    fn save(&self) -> Result<()> {
        if let Some(path) = &self.json {
            write_json(path, &self.results)?;
        }
        self.html.as_ref().map_or(Ok(()), |path| write_file(path, &html::page(&self.report()?)))
    }
}
