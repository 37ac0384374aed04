//! Plots as SVG. Their colours come from [`STYLE`], and follow the reader's light or dark theme.

use std::collections::BTreeMap;

use super::number;
use super::rows::{Report, Row};
use crate::figures::{Figures, Latency, Metric};
use crate::results::{Contest, Role};

pub const STYLE: &str = include_str!("plots.css");

const MARGIN: f64 = 20.0;
const GRID_WIDTH: f64 = 900.0;
const GRID_COLUMNS: usize = 3;
const GRID_TOP: f64 = 66.0;
const CELL_GAP: f64 = 28.0;
const BAR_PITCH: f64 = 14.0;
/// Room for the figure after the longest bar.
const FIGURE_WIDTH: f64 = 48.0;
const LINES_SIZE: (f64, f64) = (305.0, 230.0);
/// Left, right, bottom and top of the area inside the axes.
const LINES_AREA: [f64; 4] = [52.0, 281.0, 202.0, 56.0];

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn class_of(role: Role) -> &'static str {
    match role {
        Role::Subject | Role::FourCores => "subject",
        Role::Baseline => "baseline",
        Role::Floor => "floor",
    }
}

/// The elements of one picture.
#[derive(Default)]
struct Canvas(String);

impl Canvas {
    fn text(&mut self, class: &str, (x, y): (f64, f64), text: &str) {
        let text = escape(text);
        self.0 += &format!("<text class=\"{class}\" x=\"{x:.1}\" y=\"{y:.1}\">{text}</text>\n");
    }

    fn bar(&mut self, role: Role, (x, y): (f64, f64), width: f64) {
        self.0 += &format!(
            "<rect class=\"{}\" x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"10\" rx=\"1\"/>\n",
            class_of(role)
        );
    }

    fn path(&mut self, class: &str, steps: &str) {
        self.0 += &format!("<path class=\"{class}\" d=\"{steps}\"/>\n");
    }

    fn legend(&mut self, report: &Report<'_>, roles: impl Iterator<Item = Role>, at: (f64, f64)) {
        let (mut x, y) = at;
        for role in roles {
            self.bar(role, (x, y - 9.0), 10.0);
            self.text("label", (x + 15.0, y), report.label(role));
            x += 30.0 + 6.8 * report.label(role).chars().count() as f64;
        }
    }

    /// It brings its own background, so that it can be read on a page of any colour.
    fn finish(self, title: &str, (width, height): (f64, f64), style: Option<&str>) -> String {
        let style = style.map(|style| format!("<style>\n{style}</style>\n")).unwrap_or_default();
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"plot\" role=\"img\" \
             width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\">\n\
             <title>{}</title>\n{style}\
             <rect class=\"paper\" x=\"0.5\" y=\"0.5\" width=\"{}\" height=\"{}\" rx=\"6\"/>\n{}</svg>\n",
            escape(title),
            width - 1.0,
            height - 1.0,
            self.0
        )
    }
}

/// A figure that is drawn as bars, for each workload that runs flat out.
#[derive(Clone, Copy)]
pub struct Bars {
    metric: Metric,
    title: &'static str,
    /// What follows the ratio where the subject is better, and where it is worse.
    words: [&'static str; 2],
}

impl Bars {
    pub const CPU: Self = Self {
        metric: Metric::BrokerCpuSPerGib,
        title: "Broker CPU, seconds for each GiB (shorter is better)",
        words: ["less", "more"],
    };
    pub const THROUGHPUT: Self = Self {
        metric: Metric::MibPerS,
        title: "Throughput, MiB/s (longer is better)",
        words: ["faster", "slower"],
    };

    /// `None` if no workload has the figure. A picture that stands alone carries its style.
    pub fn draw(self, report: &Report<'_>, stands_alone: bool) -> Option<String> {
        let flat_out =
            report.sections.iter().filter(|it| it.contest.is_some_and(|it| it.rate.is_none()));
        let cells: Vec<_> =
            flat_out.filter_map(|it| Some((&it.name, it.row(self.metric)?))).collect();
        let most_bars = cells.iter().map(|(_, row)| row.values.len()).max()?;
        let pitch_x = (GRID_WIDTH - 2.0 * MARGIN + CELL_GAP) / GRID_COLUMNS as f64;
        let pitch_y = 36.0 + BAR_PITCH * most_bars as f64;

        let mut canvas = Canvas::default();
        canvas.text("title", (MARGIN, 30.0), self.title);
        let is_drawn = |role: &Role| cells.iter().any(|(_, row)| row.values.contains_key(role));
        canvas.legend(report, report.labels.keys().copied().filter(is_drawn), (MARGIN, 52.0));
        let key = "Medians; a whisker spans the rounds. Each workload has its own scale.";
        canvas.text("small end", (GRID_WIDTH - MARGIN, 52.0), key);
        for (nth, (name, row)) in cells.iter().enumerate() {
            let x = MARGIN + pitch_x * (nth % GRID_COLUMNS) as f64;
            let y = GRID_TOP + pitch_y * (nth / GRID_COLUMNS) as f64;
            self.draw_cell(&mut canvas, name, row, (x, y), pitch_x - CELL_GAP);
        }
        let mut y = GRID_TOP + pitch_y * cells.len().div_ceil(GRID_COLUMNS) as f64;
        if let Some((conditions, _)) = report.conditions.first().filter(|_| stands_alone) {
            for line in conditions.describe().iter().take(3) {
                y += 14.0;
                canvas.text("small", (MARGIN, y), line);
            }
        }
        Some(canvas.finish(self.title, (GRID_WIDTH, y + 14.0), stands_alone.then_some(STYLE)))
    }

    fn draw_cell(self, canvas: &mut Canvas, name: &str, row: &Row, (x, y): (f64, f64), width: f64) {
        canvas.path("rule", &format!("M{x:.1} {y:.1}h{width:.1}"));
        canvas.text("name", (x, y + 18.0), name);
        if let Some(ratio) = row.ratio.map(|ratio| ratio.median) {
            let (times, word) = (ratio.max(ratio.recip()), self.words[usize::from(ratio < 1.0)]);
            canvas.text("name end", (x + width, y + 18.0), &format!("{times:.1}× {word}"));
        }
        let highest = row.values.values().map(|it| it.highest).fold(f64::MIN_POSITIVE, f64::max);
        let length = |value: f64| value / highest * (width - FIGURE_WIDTH);
        for (nth, (&role, spread)) in row.values.iter().enumerate() {
            let y = y + 26.0 + BAR_PITCH * nth as f64;
            canvas.bar(role, (x, y), length(spread.median));
            let (from, to) = (x + length(spread.lowest), x + length(spread.highest));
            if to > from {
                let steps = format!("M{from:.1} {:.1}v6m0 -3H{to:.1}m0 -3v6", y + 2.0);
                canvas.path("whisker", &steps);
            }
            canvas.text("label", (to + 5.0, y + 9.5), &number(spread.median));
        }
    }
}

/// The labelled positions along an axis, from its start to its end. There are two at least.
struct Axis(Vec<(f64, String)>);

impl Axis {
    fn place(&self, value: f64, (from, to): (f64, f64)) -> f64 {
        let (start, end) = (self.0[0].0, self.0[self.0.len() - 1].0);
        from + (to - from) * (value - start) / (end - start)
    }

    /// Whole powers of ten around `exponents`.
    fn decades(exponents: impl Iterator<Item = f64> + Clone) -> Self {
        let lowest = exponents.clone().fold(f64::MAX, f64::min).floor() as i32;
        let highest = (exponents.fold(f64::MIN, f64::max).ceil() as i32).max(lowest + 1);
        let tick = |power: i32| {
            (power.into(), format!("{:.*}", (-power).max(0) as usize, 10f64.powi(power)))
        };
        Self((lowest..=highest).map(tick).collect())
    }

    /// From zero, in at most five round steps.
    fn up_to(highest: f64) -> Self {
        let highest = highest.max(1.0);
        let unit = 10f64.powf((highest / 5.0).log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|factor| factor * unit);
        let step = steps.into_iter().find(|step| step * 5.0 >= highest).unwrap_or(10.0 * unit);
        let values = (0..=(highest / step).ceil() as u32).map(|nth| f64::from(nth) * step);
        Self(values.map(|value| (value, format!("{value:.*}", usize::from(step < 1.0)))).collect())
    }
}

type Series = BTreeMap<Role, Vec<(f64, f64)>>;

fn lines(report: &Report<'_>, title: &str, series: &Series, (across, up): (Axis, Axis)) -> String {
    let [left, right, bottom, top] = LINES_AREA;
    let mut canvas = Canvas::default();
    canvas.text("name", (12.0, 21.0), title);
    canvas.legend(report, series.keys().copied(), (12.0, 40.0));
    for (value, label) in &up.0 {
        let y = up.place(*value, (bottom, top));
        canvas.path("rule", &format!("M{left} {y:.1}H{right}"));
        canvas.text("small end", (left - 6.0, y + 4.0), label);
    }
    for (value, label) in &across.0 {
        let x = across.place(*value, (left, right));
        canvas.path("rule", &format!("M{x:.1} {top}V{bottom}"));
        canvas.text("small middle", (x, bottom + 16.0), label);
    }
    for (&role, points) in series.iter().rev() {
        let place = |&(x, y)| (across.place(x, (left, right)), up.place(y, (bottom, top)));
        let (mut corners, mut dots) = (String::new(), String::new());
        for (x, y) in points.iter().map(place) {
            corners += &format!("{x:.1},{y:.1} ");
            dots += &format!("<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"1.8\"/>");
        }
        let class = class_of(role);
        canvas.0 += &format!("<g class=\"{class}\"><polyline points=\"{corners}\"/>{dots}</g>\n");
    }
    canvas.finish(title, LINES_SIZE, None)
}

/// Both axes are logarithmic: each further nine of the percentile takes the same room.
pub fn percentiles(report: &Report<'_>, contest: &Contest, latency: Latency) -> Option<String> {
    let nines = |percent: f64| -(1.0 - percent / 100.0).log10();
    let curves = contest.outcomes.iter().filter_map(|(&role, outcome)| {
        let points = outcome.percentiles.get(&latency)?.iter();
        let points = points.map(|point| (nines(point.percent), point.ms.log10()));
        Some((role, points.filter(|(x, y)| x.is_finite() && y.is_finite()).collect()))
    });
    let series: Series = curves.collect();
    let furthest = series.values().flatten().map(|point| point.0).reduce(f64::max)?;
    let ticks = [50.0, 90.0, 99.0, 99.9, 99.99, 99.999].map(|it| (nines(it), format!("p{it}")));
    let needed = 1 + ticks.iter().filter(|(at, _)| *at < furthest - 1e-6).count().max(1);
    let across = Axis(ticks.into_iter().take(needed).collect());
    let up = Axis::decades(series.values().flatten().map(|point| point.1));
    Some(lines(report, &format!("{} by percentile, ms", latency.label()), &series, (across, up)))
}

/// Shows how steady each system was.
pub fn throughput_by_round(report: &Report<'_>, contest: &Contest) -> Option<String> {
    let first = contest.outcomes.values().next()?;
    let metric = [Metric::MibPerS, Metric::CommitsPerS]
        .into_iter()
        .find(|it| first.median.contains_key(it))?;
    let points = |rounds: &[Figures]| {
        let numbered = (1..).map(f64::from).zip(rounds);
        numbered.filter_map(|(nth, round)| Some((nth, *round.get(&metric)?))).collect()
    };
    let series: Series =
        contest.outcomes.iter().map(|(&role, it)| (role, points(&it.rounds))).collect();
    let highest = series.values().flatten().map(|point| point.1).reduce(f64::max)?;
    let last = first.rounds.len().max(2);
    let step = last.div_ceil(10);
    let across = (1..last + step).step_by(step).map(|nth| (nth as f64, nth.to_string()));
    let title = format!("Throughput by round, {}", metric.label());
    Some(lines(report, &title, &series, (Axis(across.collect()), Axis::up_to(highest))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis) -> String {
        axis.0.iter().map(|(_, label)| label.as_str()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn an_axis_covers_its_values_in_round_steps() {
        assert_eq!(labels(&Axis::up_to(730.0)), "0 200 400 600 800");
        assert_eq!(labels(&Axis::up_to(0.0)), "0.0 0.2 0.4 0.6 0.8 1.0");
        assert_eq!(
            labels(&Axis::decades([0.05f64, 12.0].map(f64::log10).into_iter())),
            "0.01 0.1 1 10 100"
        );
        assert_eq!(labels(&Axis::decades([0.0].into_iter())), "1 10");
    }

    #[test]
    fn a_larger_value_is_drawn_higher_up() {
        assert_eq!(Axis::up_to(100.0).place(25.0, (200.0, 100.0)), 175.0);
    }
}
