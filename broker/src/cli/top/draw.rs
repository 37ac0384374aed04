//! Lays a summary out on the screen.

use ratatui::{
    Frame,
    layout::{
        Constraint::{self, Fill, Length},
        Layout, Rect,
    },
    style::{Color, Stylize},
    text::{Line, Span},
    widgets::{Block, Cell, Padding, Row, Table},
};

use super::summary::Summary;

/// A table's borders and its heading.
const TABLE_FRAME: u16 = 3;
const BAR_CELLS: usize = 20;
/// On a narrower screen, latency and lag are one above the other.
const SIDE_BY_SIDE_FROM: u16 = 100;

/// The footer is a hint, or else a problem.
pub(super) fn screen(
    frame: &mut Frame,
    summary: &Summary,
    address: &str,
    footer: Result<&str, &str>,
) {
    let area = frame.area();
    let is_wide = area.width >= SIDE_BY_SIDE_FROM;
    let for_cores = (summary.cores.len().min(1000) as u16 + TABLE_FRAME).min(area.height / 2);
    let heights =
        [Length(2), Length(for_cores), Fill(1), Fill(if is_wide { 1 } else { 2 }), Length(1)];
    let [header, cores, partitions, rest, last_line] = Layout::vertical(heights).areas(area);
    let [apis, lags] = match is_wide {
        true => Layout::horizontal([Fill(6), Fill(5)]).areas(rest),
        false => Layout::vertical([Fill(1); 2]).areas(rest),
    };
    draw_header(frame, header, summary, address);
    draw_cores(frame, cores, summary);
    draw_partitions(frame, partitions, summary);
    draw_apis(frame, apis, summary);
    draw_lags(frame, lags, summary);
    frame.render_widget(footer.map_or_else(|problem| problem.red(), |hint| hint.dim()), last_line);
}

fn draw_header(frame: &mut Frame, area: Rect, summary: &Summary, address: &str) {
    let Summary { node, roles, .. } = summary;
    let [first, second] = Layout::vertical([Length(1); 2]).areas(area);
    let identity = Line::from(vec![
        format!(" node {node}").bold(),
        format!("  {roles}  {address}  ").into(),
        if summary.is_ready { "ready".green() } else { "not ready".red() },
        summary
            .controller
            .map_or("  no controller".red(), |id| format!("  controller {id}").into()),
    ]);
    let [bytes_in, bytes_out, memory] =
        [summary.bytes_in, summary.bytes_out, summary.memory_bytes].map(bytes);
    let load = Line::from(vec![
        format!(" in {bytes_in}/s  out {bytes_out}/s  memory {memory}  ").into(),
        summary.troubles.join(", ").red().bold(),
    ]);
    frame.render_widget(identity, first);
    frame.render_widget(load, second);
}

fn draw_cores(frame: &mut Frame, area: Rect, summary: &Summary) {
    let mut shown: Vec<_> = summary.cores.iter().collect();
    let all_fit = shown.len() <= area.height.saturating_sub(TABLE_FRAME).into();
    if !all_fit {
        shown.sort_by(|a, b| b.busy_share.total_cmp(&a.busy_share));
    }
    let rows = shown.into_iter().map(|core| {
        let or_blank = |value: Option<f64>, show: fn(f64) -> String| {
            right(value.map(show).unwrap_or_default())
        };
        vec![
            core.name.clone().into(),
            bar(core.busy_share).into(),
            right(percent(core.busy_share)),
            or_blank(core.hop_share, percent),
            or_blank(core.queue, count),
            right(count(core.stalls)),
            or_blank(core.memory_bytes, bytes),
            or_blank(core.partitions, count),
            or_blank(core.connections, count),
        ]
    });
    let names = [("core", Length(10)), ("", Fill(1))];
    let numbers = [
        ("busy", 5),
        ("hops", 5),
        ("queue", 6),
        ("stalls", 6),
        ("memory", 8),
        ("replicas", 8),
        ("conns", 6),
    ];
    let title = if all_fit { "Cores" } else { "Busiest cores" };
    frame.render_widget(table(title, &names, &numbers, rows), area);
}

fn draw_partitions(frame: &mut Frame, area: Rect, summary: &Summary) {
    let rows = summary.partitions.iter().map(|it| {
        vec![
            it.name.clone().into(),
            it.role.clone().into(),
            right(it.core.clone()),
            right(count(it.records_in)),
            right(bytes(it.bytes_in)),
            right(bytes(it.bytes_out)),
            right(bytes(it.size_bytes)),
        ]
    });
    let names = [("partition", Fill(1)), ("role", Length(8))];
    let numbers = [("core", 4), ("records/s", 10), ("in/s", 9), ("out/s", 9), ("size", 9)];
    frame.render_widget(table("Hottest partitions", &names, &numbers, rows), area);
}

fn draw_apis(frame: &mut Frame, area: Rect, summary: &Summary) {
    let rows = summary.apis.iter().map(|api| {
        let latencies = api.latencies.map(|it| right(it.map(duration).unwrap_or_default()));
        [api.name.clone().into(), right(count(api.rate))].into_iter().chain(latencies).collect()
    });
    let numbers = [("req/s", 7), ("p50", 7), ("p99", 7), ("max", 7)];
    frame.render_widget(table("Latency", &[("API", Fill(1))], &numbers, rows), area);
}

fn draw_lags(frame: &mut Frame, area: Rect, summary: &Summary) {
    let rows = summary.lags.iter().map(|lag| {
        let change = match lag.change {
            1.0.. => right(format!("+{}", count(lag.change))).yellow(),
            ..=-1.0 => right(format!("-{}", count(-lag.change))).green(),
            _ => Cell::default(),
        };
        vec![lag.group.clone().into(), lag.topic.clone().into(), right(count(lag.records)), change]
    });
    let names = [("group", Fill(1)), ("topic", Fill(1))];
    frame.render_widget(table("Consumer lag", &names, &[("lag", 7), ("per s", 8)], rows), area);
}

/// The columns of names come first, and those of numbers after them.
fn table<'a>(
    title: &str,
    names: &[(&'a str, Constraint)],
    numbers: &[(&'a str, u16)],
    rows: impl Iterator<Item = Vec<Cell<'a>>>,
) -> Table<'a> {
    let names = names.iter().map(|(heading, width)| (Cell::from(*heading), *width));
    let numbers = numbers.iter().map(|(heading, width)| (right(*heading), Length(*width)));
    let (headings, widths): (Vec<_>, Vec<_>) = names.chain(numbers).unzip();
    let block = Block::bordered().border_style(Color::DarkGray).padding(Padding::horizontal(1));
    Table::new(rows.map(Row::new), widths)
        .header(Row::new(headings).bold())
        .block(block.title(format!(" {title} ").cyan()))
}

fn right<'a>(text: impl Into<Line<'a>>) -> Cell<'a> {
    text.into().right_aligned().into()
}

fn bar(share: f64) -> Line<'static> {
    let filled = ((share * BAR_CELLS as f64).round() as usize).min(BAR_CELLS);
    let colour = match share {
        0.85.. => Color::Red,
        0.6.. => Color::Yellow,
        _ => Color::Green,
    };
    let (used, left) = ("█".repeat(filled), "·".repeat(BAR_CELLS - filled));
    Line::from(vec![Span::from(used).fg(colour), Span::from(left).dark_gray()])
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// At most three digits, with the unit that makes that so.
fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut step = 0;
    while value >= 999.5 && step + 1 < units.len() {
        (value, step) = (value / 1000.0, step + 1);
    }
    let decimals = usize::from(step > 0 && value < 99.95);
    format!("{value:.decimals$}{}", units[step])
}

fn count(value: f64) -> String {
    scaled(value, &["", " k", " M", " G", " T"])
}

fn bytes(value: f64) -> String {
    scaled(value, &[" B", " kB", " MB", " GB", " TB"])
}

fn duration(seconds: f64) -> String {
    scaled(seconds * 1e6, &[" µs", " ms", " s"])
}
