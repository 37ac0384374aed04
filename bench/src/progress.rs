//! The status line on standard error.

use std::fmt::Display;
use std::io::{IsTerminal, stderr};

const ERASE_LINE: &str = "\r\x1b[K";

/// Shows a passing state. Only a terminal gets these; the next line overwrites it.
pub fn status(text: impl Display) {
    if stderr().is_terminal() {
        eprint!("{ERASE_LINE}{text}");
    }
}

/// Prints a line that stays.
pub fn note(text: impl Display) {
    status("");
    eprintln!("{text}");
}
