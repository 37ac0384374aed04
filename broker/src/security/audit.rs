//! The audit log: what was denied, and to whom.

use std::{cell::Cell, fmt, rc::Rc, time::Duration};

use crate::platform::{Instant, Io};

/// On each core. The rest is only counted, so that a flood cannot keep a core writing.
const LINES_PER_WINDOW: u64 = 200;
const WINDOW: Duration = Duration::from_secs(2);
const MAX_QUOTED_BYTES: usize = 256;

pub(crate) struct Audit {
    io: Io,
    window: Rc<Window>,
}

#[derive(Default)]
struct Window {
    ends_at: Cell<Instant>,
    events: Cell<u64>,
    left_out: Cell<u64>,
}

impl Audit {
    pub(crate) fn new(io: Io) -> Self {
        Self { io, window: Rc::default() }
    }

    /// Text that a peer chose belongs in [`Quoted`].
    pub(crate) fn note(&self, line: fmt::Arguments<'_>) {
        let window = &self.window;
        if window.admits(self.io.now()) {
            tracing::info!(target: "audit", "{line}");
        } else if window.left_out.replace(window.left_out.get() + 1) == 0 {
            let (window, ended) = (window.clone(), self.io.sleep_until(window.ends_at.get()));
            self.io.spawn(async move {
                ended.await;
                let count = window.left_out.take();
                tracing::info!(target: "audit", "left out {count} line(s) that came too fast");
            });
        }
    }
}

impl Window {
    fn admits(&self, now: Instant) -> bool {
        if now >= self.ends_at.get() {
            self.ends_at.set(now + WINDOW);
            self.events.set(0);
        }
        self.events.replace(self.events.get() + 1) < LINES_PER_WINDOW
    }
}

/// Shows text in quotes, on one line, and cut to a bounded length.
pub(crate) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = &self.0[..self.0.floor_char_boundary(MAX_QUOTED_BYTES)];
        write!(f, "{shown:?}{}", if shown.len() < self.0.len() { "..." } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_admits_its_share_and_the_next_starts_afresh() {
        let (window, start) = (Window::default(), Instant::from_nanos(5));
        let admitted = |now| (0..1000).filter(|_| window.admits(now)).count() as u64;

        assert_eq!(admitted(start), LINES_PER_WINDOW);
        assert_eq!(admitted(start + WINDOW / 2), 0);
        assert_eq!(admitted(start + WINDOW), LINES_PER_WINDOW);
    }

    #[test]
    fn quoted_text_cannot_end_its_quotes_or_its_line_and_is_cut_between_characters() {
        assert_eq!(Quoted("a\" b\n\x1b[0m").to_string(), r#""a\" b\n\u{1b}[0m""#);
        assert_eq!(Quoted(&"€".repeat(9000)).to_string(), format!("\"{}\"...", "€".repeat(85)));
    }
}
