//! A report as one page that needs no other file.

use super::plots::{self, Bars, escape};
use super::rows::{Report, Section};
use super::text::{Selection, columns_for, select};
use crate::figures::Latency;
use crate::results::{Contest, Role};

const PAGE_STYLE: &str = include_str!("page.css");

const METHOD: [&str; 5] = [
    "Each system warms up. Then they take turns, one round each, in an order that flips every turn. \
     All stay running; what the waiting ones use is among each workload's figures.",
    "A figure is the median of the rounds, ± half their range. \"Times better\" is the ratio of two \
     medians, with the lowest and highest ratio within a turn. The percentile plots pool all rounds.",
    "CPU is the user and system time of the brokers' processes, until they are quiet again after the \
     load. A GiB is whole batches as stored, counted once however many replicas there are.",
    "Latency counts from the time that a request was due, so at a fixed rate a stall counts against \
     all that it holds up. Flat out, it mostly shows the length of the queue.",
    "The generator reads its records back, and a lost, duplicated or reordered one fails the workload.",
];
const FLOOR: &str = "The bare loop is no broker. It receives, checksums and writes the same bytes, \
                     and sends them back with sendfile.";

pub fn page(report: &Report<'_>) -> String {
    let rivals = report.labels.iter().filter(|(role, _)| !role.is_yardstick());
    let title = escape(&rivals.map(|(_, &label)| label).collect::<Vec<_>>().join(" against "));
    let mut body = format!("<h1>{title}</h1>\n<p>{}</p>\n", escape(&report.verdicts().join(" ")));
    let bars = |bars: Bars| bars.draw(report, false).map(|svg| scrolling(&svg));
    body.extend(bars(Bars::CPU));
    body += "<h2>Key figures</h2>\n";
    body += &table(report, &select(report, Section::key_rows));
    body += &list(report.remarks());
    body.extend(bars(Bars::THROUGHPUT).map(|plot| format!("<h2>Throughput</h2>\n{plot}")));
    body += "<h2>Workloads</h2>\n";
    body.extend(report.sections.iter().filter_map(|it| Some(workload(report, it, it.contest?))));
    body += "<h2>Method</h2>\n";
    body += &list(METHOD.into_iter().chain(report.labels.get(&Role::Floor).map(|_| FLOOR)));
    body += "<h2>Hardware and settings</h2>\n";
    body += &list(report.describe_conditions());
    for (&(nodes, role), cluster) in &report.clusters {
        let summary = format!("{} as a cluster of {nodes}", report.label(role));
        body += &folded(&summary, &format!("<pre>{}</pre>", escape(&cluster.settings.join("\n"))));
    }
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}</title>\n<style>\n{PAGE_STYLE}{}</style>\n</head>\n<body>\n{body}</body>\n</html>\n",
        plots::STYLE
    )
}

fn workload(report: &Report<'_>, section: &Section<'_>, contest: &Contest) -> String {
    let pace = match contest.rate {
        Some(rate) => format!("{rate} requests a second"),
        None => "flat out".to_owned(),
    };
    let about = [&*contest.workload.description, &pace].into_iter().filter(|it| !it.is_empty());
    let about = escape(&about.collect::<Vec<_>>().join(" · "));
    let heading = format!("<h3>{}</h3>\n<p>{about}</p>\n", escape(&section.name));
    if section.rows.is_empty() {
        return heading + "<p>It failed, and has no figures.</p>\n";
    }
    let plots: String = ([Latency::EndToEnd, Latency::Reply, Latency::Commit].into_iter())
        .filter_map(|latency| plots::percentiles(report, contest, latency))
        .chain(plots::throughput_by_round(report, contest))
        .collect();
    let figures = table(report, &vec![(&section.name, section.rows.iter().collect())]);
    format!("{heading}<div class=\"plots\">\n{plots}</div>\n{}", folded("Every figure", &figures))
}

fn table(report: &Report<'_>, selection: &Selection<'_>) -> String {
    let cell = |tag: &str, text: &str| format!("<{tag}>{}</{tag}>", escape(text));
    let columns = columns_for(report, selection);
    let headings: String = columns.headings().iter().map(|text| cell("th", text)).collect();
    let mut html = format!("<table>\n<thead><tr>{headings}</tr></thead>\n");
    for (name, rows) in selection {
        html += "<tbody>\n";
        for (nth, row) in rows.iter().enumerate() {
            let class =
                row.is_met().map_or("plain", |is_met| if is_met { "met" } else { "missed" });
            let name = cell("th", if nth == 0 { name } else { "" });
            let cells: String = columns.cells(row).iter().map(|text| cell("td", text)).collect();
            html += &format!("<tr class=\"{class}\">{name}{cells}</tr>\n");
        }
        html += "</tbody>\n";
    }
    scrolling(&(html + "</table>\n"))
}

fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let item = |text: &str| format!("<li>{}</li>\n", escape(text));
    format!("<ul>\n{}</ul>\n", items.into_iter().map(|it| item(it.as_ref())).collect::<String>())
}

fn folded(summary: &str, html: &str) -> String {
    format!("<details><summary>{}</summary>\n{html}</details>\n", escape(summary))
}

fn scrolling(html: &str) -> String {
    format!("<div class=\"scrolls\">\n{html}</div>\n")
}
