//! Prometheus's text format.

use std::fmt::{self, Display, Write};

pub(super) type Labels<'a> = [(&'a str, &'a dyn Display)];

#[derive(Default)]
pub(super) struct Text(pub String);

/// A metric that has been announced, and whose samples follow.
pub(super) struct Family<'a> {
    out: &'a mut String,
    name: String,
}

impl Text {
    pub fn gauge(&mut self, name: &str, help: &str) -> Family<'_> {
        self.family("gauge", name, help)
    }

    pub fn counter(&mut self, name: &str, help: &str) -> Family<'_> {
        self.family("counter", name, help)
    }

    /// The metrics of the process have the names that all exporters give them.
    pub fn family(&mut self, kind: &str, name: &str, help: &str) -> Family<'_> {
        let prefix = if name.starts_with("process_") { "" } else { "corelane_" };
        let name = format!("{prefix}{name}");
        _ = writeln!(self.0, "# HELP {name} {}\n# TYPE {name} {kind}", help.trim());
        Family { out: &mut self.0, name }
    }

    /// A counter if its name ends in `_total`, and else a gauge.
    pub fn metric(&mut self, name: &str, help: &str) -> Family<'_> {
        if name.ends_with("_total") { self.counter(name, help) } else { self.gauge(name, help) }
    }
}

impl Family<'_> {
    pub fn set(&mut self, value: impl Display) {
        self.add(&[], value);
    }

    pub fn add(&mut self, labels: &Labels<'_>, value: impl Display) {
        self.add_part("", labels, value);
    }

    /// For the `_bucket`, `_sum` and `_count` of a histogram.
    pub fn add_part(&mut self, suffix: &str, labels: &Labels<'_>, value: impl Display) {
        self.out.extend([&self.name, suffix]);
        for (place, (label, text)) in labels.iter().enumerate() {
            self.out.extend([if place == 0 { "{" } else { "," }, label, "=\""]);
            _ = write!(Escaping(self.out), "{text}");
            self.out.push('"');
        }
        _ = writeln!(self.out, "{} {value}", if labels.is_empty() { "" } else { "}" });
    }
}

struct Escaping<'a>(&'a mut String);

impl Write for Escaping<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for letter in text.chars() {
            match letter {
                '\n' => self.0.push_str("\\n"),
                '\\' | '"' => self.0.extend(['\\', letter]),
                _ => self.0.push(letter),
            }
        }
        Ok(())
    }
}
