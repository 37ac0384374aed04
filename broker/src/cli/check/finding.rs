//! One line of the report.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Level {
    Fine,
    /// The node starts, but is slower or less safe than it could be.
    Warning,
    /// The node would not start, or take no records.
    Error,
}

#[derive(Debug)]
pub(super) struct Finding {
    pub level: Level,
    fact: String,
    /// Empty if `fact` names it already.
    fix: String,
}

impl Finding {
    pub fn fine(fact: impl ToString) -> Self {
        Self { level: Level::Fine, fact: fact.to_string(), fix: String::new() }
    }

    pub fn warning(fact: impl ToString, fix: impl ToString) -> Self {
        Self { level: Level::Warning, fact: fact.to_string(), fix: fix.to_string() }
    }

    pub fn error(fact: impl ToString, fix: impl ToString) -> Self {
        Self { level: Level::Error, ..Self::warning(fact, fix) }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = match self.level {
            Level::Fine => "ok",
            Level::Warning => "warning",
            Level::Error => "error",
        };
        writeln!(f, "  {label:8} {}", self.fact)?;
        if self.fix.is_empty() { Ok(()) } else { writeln!(f, "  {:8} fix: {}", "", self.fix) }
    }
}

/// In the largest binary unit that leaves a whole part.
pub(super) fn size(bytes: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) if bytes.is_multiple_of(1 << shift) => {
            format!("{} {unit}", bytes >> shift)
        }
        Some((shift, unit)) => format!("{:.1} {unit}", bytes as f64 / (1u64 << shift) as f64),
        None => format!("{bytes} bytes"),
    }
}
