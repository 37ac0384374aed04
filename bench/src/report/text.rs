//! A report's tables: their cells, and their forms for a terminal and for Markdown.

use super::rows::{Goal, Report, Row, Section};
use super::{Table, number};
use crate::figures::{Metric, Spread};
use crate::results::Role;

/// Which columns a table has, and what goes in them.
pub struct Columns<'a> {
    report: &'a Report<'a>,
    roles: Vec<Role>,
    has_ratios: bool,
    has_goals: bool,
}

impl<'a> Columns<'a> {
    /// Leaves out the columns that would be empty in all of `rows`.
    pub fn new<'r>(report: &'a Report<'a>, rows: impl IntoIterator<Item = &'r Row>) -> Self {
        let rows: Vec<_> = rows.into_iter().collect();
        let is_used = |role: &Role| rows.iter().any(|row| row.values.contains_key(role));
        Self {
            report,
            roles: report.labels.keys().copied().filter(is_used).collect(),
            has_ratios: rows.iter().any(|row| row.ratio.is_some()),
            has_goals: rows.iter().any(|row| row.is_met().is_some()),
        }
    }

    pub fn headings(&self) -> Vec<&'a str> {
        (["Workload", "Figure"].into_iter())
            .chain(self.roles.iter().map(|&role| self.report.label(role)))
            .chain(self.has_ratios.then_some("Times better"))
            .chain(self.has_goals.then_some("Target"))
            .collect()
    }

    /// All but the workload's name. The last one is the verdict, if the row has one.
    pub fn cells(&self, row: &Row) -> Vec<String> {
        let value = |role| row.values.get(role).map(with_deviation).unwrap_or_default();
        ([row.metric.label().to_owned()].into_iter())
            .chain(self.roles.iter().map(value))
            .chain(self.has_ratios.then(|| row.ratio.as_ref().map(with_range).unwrap_or_default()))
            .chain(self.has_goals.then(|| verdict(row).unwrap_or_default()))
            .collect()
    }
}

/// The median, and half the range of the rounds as a share of it.
fn with_deviation(spread: &Spread) -> String {
    let percent = 50.0 * (spread.highest - spread.lowest) / spread.median;
    match percent > 0.0 && percent.is_finite() {
        true => format!("{} ±{percent:.0}%", number(spread.median)),
        false => number(spread.median),
    }
}

fn with_range(spread: &Spread) -> String {
    let [median, lowest, highest] = [spread.median, spread.lowest, spread.highest].map(number);
    if lowest == highest { median } else { format!("{median} ({lowest}–{highest})") }
}

pub fn verdict(row: &Row) -> Option<String> {
    let word = if row.is_met()? { "met" } else { "MISSED" };
    Some(match row.goal? {
        Goal::TimesBetter(target) => format!("{target}: {word}"),
        Goal::AtMost(limit) => format!("at most {limit}: {word}"),
    })
}

/// The rows that a table shows of each section.
pub type Selection<'a> = Vec<(&'a str, Vec<&'a Row>)>;

pub fn select<'a>(
    report: &'a Report<'a>,
    rows: impl Fn(&'a Section<'a>) -> Vec<&'a Row>,
) -> Selection<'a> {
    let all = report.sections.iter().map(|section| (&*section.name, rows(section)));
    all.filter(|(_, rows)| !rows.is_empty()).collect()
}

pub fn columns_for<'a>(report: &'a Report<'a>, selection: &Selection<'_>) -> Columns<'a> {
    Columns::new(report, selection.iter().flat_map(|(_, rows)| rows).copied())
}

pub fn terminal(report: &Report<'_>) -> String {
    let selection = select(report, |section| section.rows.iter().collect());
    let columns = columns_for(report, &selection);
    let mut table = Table::new(&columns.headings());
    for (name, rows) in &selection {
        table.section(name, rows.iter().map(|row| columns.cells(row)));
    }
    let [head, foot] =
        [report.describe_conditions(), [report.remarks(), report.verdicts()].concat()];
    format!("{}\n\n{table}\n{}\n", head.join("\n"), foot.join("\n"))
}

/// With `every_figure`, one table of all. Otherwise the key figures, then throughput and memory.
pub fn markdown(report: &Report<'_>, every_figure: bool) -> String {
    let list = |lines: Vec<String>| lines.iter().map(|line| format!("- {line}\n")).collect();
    let tables = match every_figure {
        true => vec![select(report, |section| section.rows.iter().collect())],
        false => vec![
            select(report, Section::key_rows),
            select(report, |section| {
                let rows = [Metric::MibPerS, Metric::LoadedMib].map(|metric| section.row(metric));
                let is_shown_above =
                    |row: &Row| section.key_rows().iter().any(|it| it.metric == row.metric);
                rows.into_iter().flatten().filter(|row| !is_shown_above(row)).collect()
            }),
        ],
    };
    let tables = tables.iter().filter(|it| !it.is_empty()).map(|it| markdown_table(report, it));
    let parts: Vec<String> = ([list(report.describe_conditions())].into_iter())
        .chain(tables)
        .chain([list([report.verdicts(), report.remarks()].concat())])
        .collect();
    parts.join("\n")
}

fn markdown_table(report: &Report<'_>, selection: &Selection<'_>) -> String {
    let line = |cells: Vec<String>| {
        let cells: Vec<_> = cells.iter().map(|cell| cell.replace('|', "\\|")).collect();
        format!("| {} |\n", cells.join(" | ").replace(": MISSED", ": **missed**"))
    };
    let columns = columns_for(report, selection);
    let headings = columns.headings();
    let mut text = line(headings.iter().map(|&heading| heading.to_owned()).collect());
    text += &format!("{}|\n", "|---".repeat(headings.len()));
    for (name, rows) in selection {
        for (nth, row) in rows.iter().enumerate() {
            let is_workload = report.contests().any(|contest| contest.workload.name == *name);
            let name = match (nth, is_workload) {
                (0, true) => format!("`{name}`"),
                (0, false) => (*name).to_owned(),
                _ => String::new(),
            };
            text += &line([vec![name], columns.cells(row)].concat());
        }
    }
    text
}
