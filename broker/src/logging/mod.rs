//! The process's log: which messages pass, how they are written, and where they go.
//!
//! Messages under the target `audit` are the audit log.

mod levels;
mod line;
mod sink;

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    env,
    io::{self, IsTerminal},
    panic,
    path::Path,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use tracing::{Event, Metadata, Subscriber, level_filters::LevelFilter, span};
use tracing_subscriber::fmt::{
    format::Writer,
    time::{FormatTime, SystemTime},
};

pub(crate) use self::{levels::LevelError, line::Format};
use self::{
    levels::{AUDIT, Levels},
    line::Line,
    sink::Sink,
};

static LEVELS: Levels = Levels::new();
static OUTPUTS: OnceLock<Outputs> = OnceLock::new();

struct Outputs {
    stderr: Sink,
    audit: OnceLock<Sink>,
    is_json: AtomicBool,
    has_colour: bool,
    node: Option<u16>,
}

/// Sends the log to stderr. `node` goes on each line, for nodes that share a terminal.
pub(crate) fn start(level: tracing::Level, format: Format, node: Option<u16>) {
    LEVELS.start_at(level);
    let colour_is_welcome = env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let outputs = OUTPUTS.get_or_init(|| Outputs {
        stderr: Sink::stderr(),
        audit: OnceLock::new(),
        is_json: AtomicBool::new(format == Format::Json),
        has_colour: colour_is_welcome && io::stderr().is_terminal(),
        node,
    });
    tracing::subscriber::set_global_default(outputs).expect("the log is started once");
    panic::set_hook(Box::new(|panic| {
        tracing::error!("thread {} {panic}", thread::current().name().unwrap_or("without a name"));
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            backtrace.to_string().lines().for_each(|frame| tracing::error!("{frame}"));
        }
        flush();
    }));
}

pub(crate) fn set_format(format: Format) {
    if let Some(outputs) = OUTPUTS.get() {
        outputs.is_json.store(format == Format::Json, Relaxed);
    }
}

/// From now on the audit log goes to the end of this file, and no longer to stderr.
pub(crate) fn audit_to(path: &Path) -> io::Result<()> {
    let sink = Sink::append_to(path)?;
    if let Some(outputs) = OUTPUTS.get() {
        _ = outputs.audit.set(sink);
    }
    Ok(())
}

/// Waits, but not for long, until the lines so far are written.
pub(crate) fn flush() {
    if let Some(outputs) = OUTPUTS.get() {
        outputs.audit.get().into_iter().chain([&outputs.stderr]).for_each(Sink::flush);
    }
}

/// Each logger with the level that applies to it, in Kafka's spelling.
pub(crate) fn loggers() -> Vec<(&'static str, &'static str)> {
    LEVELS.list()
}

/// Whether [`set_level`] would accept this.
pub(crate) fn check_change(logger: &str, level: Option<&str>) -> Result<(), LevelError> {
    Levels::new().set(logger, level)
}

/// `None` makes the logger follow `root` again.
pub(crate) fn set_level(logger: &str, level: Option<&str>) -> Result<(), LevelError> {
    LEVELS.set(logger, level)?;
    // Each place that logs remembers whether it is on, so that one that is off costs nothing.
    tracing::callsite::rebuild_interest_cache();
    Ok(())
}

impl Outputs {
    fn render(&self, mut line: Line, has_colour: bool) -> String {
        _ = SystemTime.format_time(&mut Writer::new(&mut line.time));
        line.node = self.node;
        if self.is_json.load(Relaxed) { line.to_json() } else { line.to_text(has_colour) }
    }
}

impl Subscriber for &'static Outputs {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= LEVELS.filter_for(metadata.target())
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LEVELS.most_verbose())
    }

    fn event(&self, event: &Event<'_>) {
        let logger = levels::logger_of(event.metadata().target());
        let (sink, has_colour) = match self.audit.get().filter(|_| logger == AUDIT) {
            Some(file) => (file, false),
            None => (&self.stderr, self.has_colour),
        };
        let mut line = Line::new(*event.metadata().level(), logger);
        event.record(&mut line);
        sink.write(&self.render(line, has_colour), |dropped| {
            let mut notice = Line::new(tracing::Level::WARN, logger);
            notice.message = format!("{dropped} lines were dropped, since the log was not read");
            self.render(notice, has_colour)
        });
    }

    // Spans are never enabled.
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
