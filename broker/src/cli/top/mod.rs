//! `corelane top`: a live view of one node, from its metrics.

#![expect(clippy::disallowed_methods, reason = "it is a client, and runs on no core")]

mod draw;
mod page;
mod summary;

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use ratatui::{
    DefaultTerminal, Terminal,
    backend::TestBackend,
    crossterm::event::{self, Event, KeyCode, KeyModifiers},
};

use self::{
    page::{FetchError, Page},
    summary::Summary,
};
use crate::config::Address;

const KEY_POLL: Duration = Duration::from_millis(100);
const PRINTED_SIZE: (u16, u16) = (110, 24);

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// The node's admin.listener
    #[arg(default_value = "127.0.0.1:9644", value_name = "HOST:PORT", value_parser = parse_address)]
    address: Address,
    /// Seconds between two updates
    #[arg(long, default_value = "1", value_name = "SECONDS", value_parser = parse_interval)]
    interval: Duration,
    /// Print one screen as plain text, as happens anyway without a terminal
    #[arg(long)]
    once: bool,
}

#[derive(Debug, thiserror::Error)]
enum TopError {
    #[error(transparent)]
    Fetch(#[from] FetchError),
    #[error("cannot use the terminal: {0}")]
    Terminal(#[from] io::Error),
}

pub(super) fn main(arguments: Arguments) -> ExitCode {
    let Err(error) = run(arguments) else { return ExitCode::SUCCESS };
    _ = writeln!(io::stderr(), "error: {error}");
    ExitCode::FAILURE
}

fn run(arguments: Arguments) -> Result<(), TopError> {
    let Arguments { address, interval, once } = arguments;
    let mut watch = Watch { last: (Page::fetch(&address)?, Instant::now()), address, interval };
    if once || !io::stdout().is_terminal() {
        return print(&watch.next()?, &watch.address.to_string());
    }
    let (first, address) =
        (Summary::of(&watch.last.0, &watch.last.0, interval), watch.address.to_string());
    // A node that does not answer must not keep the keys from working.
    let (sender, updates) = mpsc::sync_channel(1);
    thread::spawn(move || while sender.send(watch.next()).is_ok() {});
    let outcome = show(&mut ratatui::try_init()?, first, &address, &updates);
    ratatui::restore();
    Ok(outcome?)
}

struct Watch {
    address: Address,
    interval: Duration,
    last: (Page, Instant),
}

impl Watch {
    fn next(&mut self) -> Result<Summary, FetchError> {
        thread::sleep(self.interval);
        let now = (Page::fetch(&self.address)?, Instant::now());
        let (before, then) = std::mem::replace(&mut self.last, now);
        Ok(Summary::of(&before, &self.last.0, self.last.1 - then))
    }
}

fn show(
    terminal: &mut DefaultTerminal,
    mut summary: Summary,
    address: &str,
    updates: &mpsc::Receiver<Result<Summary, FetchError>>,
) -> io::Result<()> {
    let mut problem = None;
    loop {
        let footer = problem.as_deref().map_or(Ok("q quits"), Err);
        terminal.draw(|frame| draw::screen(frame, &summary, address, footer))?;
        loop {
            if event::poll(KEY_POLL)? {
                match event::read()? {
                    Event::Key(key) if quits(key.code, key.modifiers) => return Ok(()),
                    _ => break,
                }
            }
            match updates.try_recv() {
                Ok(Ok(newer)) => (summary, problem) = (newer, None),
                Ok(Err(error)) => problem = Some(error.to_string()),
                Err(_) => continue,
            }
            break;
        }
    }
}

fn quits(key: KeyCode, modifiers: KeyModifiers) -> bool {
    matches!(key, KeyCode::Char('q') | KeyCode::Esc)
        || (key == KeyCode::Char('c') && modifiers.contains(KeyModifiers::CONTROL))
}

fn print(summary: &Summary, address: &str) -> Result<(), TopError> {
    let (width, height) = PRINTED_SIZE;
    let height = height + summary.cores.len() as u16;
    let text = as_text(summary, address, width, height);
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn as_text(summary: &Summary, address: &str, width: u16, height: u16) -> String {
    let Ok(mut terminal) = Terminal::new(TestBackend::new(width, height));
    let Ok(drawn) = terminal.draw(|frame| draw::screen(frame, summary, address, Ok("")));
    let lines = drawn.buffer.content.chunks(width.max(1).into()).map(|cells| {
        let line: String = cells.iter().map(|cell| cell.symbol()).collect();
        line.trim_end().to_owned() + "\n"
    });
    lines.collect()
}

fn parse_address(text: &str) -> Result<Address, &'static str> {
    let text = text.trim_start_matches("http://").trim_end_matches('/');
    let address = Address::parse(text).filter(|address| !address.host.is_empty());
    address.ok_or("write it as host:port, like 127.0.0.1:9644")
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.1..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("it must be a number from 0.1 to 3600")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(count: u32) -> Page {
        Page::parse(&format!(
            "corelane_node_info{{node=\"3\",roles=\"broker\"}} 1\n\
             corelane_core_busy_seconds_total{{core=\"0\"}} {count}\n\
             corelane_partition_info{{topic=\"cold\",partition=\"0\",core=\"0\",role=\"leader\"}} 1\n\
             corelane_partition_info{{topic=\"hot\",partition=\"4\",core=\"0\",role=\"leader\"}} 1\n\
             corelane_partition_bytes_in_total{{topic=\"cold\",partition=\"0\"}} 99000000\n\
             corelane_partition_bytes_in_total{{topic=\"hot\",partition=\"4\"}} {count}000000\n\
             corelane_group_lag_records{{group=\"a\\\"\\n\x1b[2J\",topic=\"hot\"}} 1500\n"
        ))
    }

    fn summary() -> Summary {
        Summary::of(&page(1), &page(4), Duration::from_secs(4))
    }

    #[test]
    fn the_screen_shows_rates_with_the_hottest_partition_first_and_no_control_characters() {
        let screen = as_text(&summary(), "here", 110, 24);

        for part in ["node 3", "75%", "750 kB", "1.5 k", "a\"??[2J"] {
            assert!(screen.contains(part), "`{part}` is missing from:\n{screen}");
        }
        assert!(screen.find("hot-4").unwrap() < screen.find("cold-0").unwrap(), "{screen}");
    }

    #[test]
    fn a_tiny_terminal_shows_what_fits() {
        for (width, height) in [(1, 1), (2, 30), (200, 2), (30, 8)] {
            assert_eq!(
                as_text(&summary(), "here", width, height).lines().count(),
                usize::from(height)
            );
        }
    }
}
