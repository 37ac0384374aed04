//! Results as tables, plots and files.

pub mod command;
mod html;
mod plots;
mod rows;
#[cfg(test)]
mod tests;
mod text;

use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;

pub use self::command::Recorder;
use crate::figures::{Figures, Metric};

/// Rows of cells. The first two columns are names, and the rest are numbers.
pub struct Table(Vec<Vec<String>>);

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        Self(vec![headings.iter().map(|&heading| heading.to_owned()).collect()])
    }

    /// Adds rows under one `name`, which takes the first column.
    pub fn section(&mut self, name: &str, rows: impl IntoIterator<Item = Vec<String>>) {
        self.0.push(Vec::new());
        let names = std::iter::once(name).chain(std::iter::repeat(""));
        self.0.extend(names.zip(rows).map(|(name, row)| [vec![name.to_owned()], row].concat()));
    }
}

impl std::fmt::Display for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let width = |column: usize| {
            let cells = self.0.iter().filter_map(|row| row.get(column));
            cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
        };
        for row in &self.0 {
            let pad = |(column, cell): (usize, &String)| match column {
                0 | 1 => format!("{cell:<0$}", width(column)),
                _ => format!("{cell:>0$}", width(column)),
            };
            let cells: Vec<_> = row.iter().enumerate().map(pad).collect();
            writeln!(f, "{}", cells.join("  ").trim_end())?;
        }
        Ok(())
    }
}

/// At least three significant digits.
pub fn number(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&bound| value < bound).count();
    format!("{value:.decimals$}")
}

pub fn one_line(figures: &Figures) -> String {
    let shown = [
        (Metric::MibPerS, "MiB/s"),
        (Metric::RequestsPerS, "requests/s"),
        (Metric::BrokerCpuSPerGib, "CPU-s/GiB"),
        (Metric::ReplyP99Ms, "ms p99"),
        (Metric::CommitsPerS, "commits/s"),
        (Metric::BrokerCpuUsPerCommit, "CPU-µs/commit"),
        (Metric::CommitP50Ms, "ms p50"),
        (Metric::ClassicSettlingMs, "ms classic"),
        (Metric::ConsumerSettlingMs, "ms KIP-848"),
        (Metric::BrokerCpuMsPerSettling, "CPU-ms/group"),
        (Metric::CompilerPercent, "% JIT"),
        (Metric::ResumeMs, "ms until writes resumed"),
    ];
    let part = |(metric, unit)| Some(format!("{} {unit}", number(*figures.get(&metric)?)));
    shown.into_iter().filter_map(part).collect::<Vec<_>>().join(", ")
}

pub fn write_json(path: &Path, results: &impl Serialize) -> Result<()> {
    write_file(path, &(serde_json::to_string_pretty(results)? + "\n"))
}

fn write_file(path: &Path, text: &str) -> Result<()> {
    std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
