//! Reads the totals that Kafka's perf tools print.

use crate::figures::{Figures, Metric};

#[derive(Debug, PartialEq)]
pub struct Totals {
    pub records: u64,
    pub figures: Figures,
}

/// The producer's last line, where each number stands before its unit.
pub fn of_producer(output: &str) -> Option<Totals> {
    let line = output.lines().rfind(|line| line.ends_with("99.9th."))?;
    let before = |unit: &str| line.split_once(unit)?.0.rsplit([' ', '(']).next();
    let units = [
        (Metric::RecordsPerS, " records/sec"),
        (Metric::MibPerS, " MB/sec"),
        (Metric::ReplyP50Ms, " ms 50th"),
        (Metric::ReplyP99Ms, " ms 99th"),
        (Metric::ReplyP999Ms, " ms 99.9th"),
    ];
    let figure = |(metric, unit)| Some((metric, before(unit)?.parse().ok()?));
    Some(Totals {
        records: before(" records sent")?.parse().ok()?,
        figures: units.into_iter().map(figure).collect::<Option<_>>()?,
    })
}

/// The consumer's table of one row. The rates leave out the time it took to join the group.
pub fn of_consumer(output: &str) -> Option<Totals> {
    let headings = output.lines().find(|line| line.starts_with("start.time"))?;
    let row = output.lines().last()?;
    let cell = |name| Some(headings.split(", ").zip(row.split(", ")).find(|it| it.0 == name)?.1);
    let columns = [(Metric::MibPerS, "fetch.MB.sec"), (Metric::RecordsPerS, "fetch.nMsg.sec")];
    let figure = |(metric, name)| Some((metric, cell(name)?.parse().ok()?));
    Some(Totals {
        records: cell("data.consumed.in.nMsg")?.parse().ok()?,
        figures: columns.into_iter().map(figure).collect::<Option<_>>()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_producers_totals_are_taken_and_its_progress_lines_are_not() {
        let progress = "9 records sent, 1.8 records/sec (0.01 MB/sec), 4.0 ms avg latency, \
                        9.0 ms max latency.\n";
        let totals = "500 records sent, 2048.5 records/sec (2.00 MB/sec), 3.10 ms avg latency, \
                      41.00 ms max latency, 2 ms 50th, 8 ms 95th, 17 ms 99th, 40 ms 99.9th.\n";
        assert_eq!(of_producer(progress), None);
        let Totals { records, figures } = of_producer(&[progress, totals].concat()).unwrap();
        assert_eq!(records, 500);
        assert_eq!(figures.into_values().collect::<Vec<_>>(), [2.0, 2048.5, 2.0, 17.0, 40.0]);
    }

    #[test]
    fn the_consumers_row_is_read_by_its_headings() {
        let headings = "start.time, end.time, data.consumed.in.MB, MB.sec, data.consumed.in.nMsg, \
                        nMsg.sec, rebalance.time.ms, fetch.time.ms, fetch.MB.sec, fetch.nMsg.sec\n";
        let row = "WARNING: late\n2026-01-01 10:00:00:000, 2026-01-01 10:00:02:000, \
                   8.0000, 4.0000, 8192, 4096.0000, 1000, 1000, 8.0000, 8192.5000\n";
        assert_eq!(of_consumer(headings), None);
        let figures = Figures::from([(Metric::MibPerS, 8.0), (Metric::RecordsPerS, 8192.5)]);
        assert_eq!(of_consumer(&[headings, row].concat()), Some(Totals { records: 8192, figures }));
    }
}
