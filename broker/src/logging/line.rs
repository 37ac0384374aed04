//! One message as one line. Whatever text a client sent, it cannot end the line or add a field.

use std::fmt::{self, Write};

use tracing::{
    Level,
    field::{Field, Visit},
};

/// For the message and for each field.
const MAX_TEXT_BYTES: usize = 8192;
/// The keys that every JSON line has.
const OWN_KEYS: [&str; 4] = ["time", "level", "logger", "launched_as"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

pub(super) struct Line {
    pub time: String,
    pub node: Option<u16>,
    level: Level,
    logger: &'static str,
    pub message: String,
    fields: Vec<(&'static str, Value)>,
}

enum Value {
    /// A number or a truth value.
    Literal(String),
    Text(String),
}

impl Line {
    pub fn new(level: Level, logger: &'static str) -> Self {
        let (time, message) = Default::default();
        Self { time, node: None, level, logger, message, fields: Vec::new() }
    }

    pub fn to_text(&self, has_colour: bool) -> String {
        let Self { time, level, logger, .. } = self;
        let mut out = time.clone();
        if let Some(node) = self.node {
            _ = write!(out, " node-{node}");
        }
        _ = match has_colour {
            true => write!(out, " \x1b[{}m{level:>5}\x1b[0m {logger}: ", colour_of(*level)),
            false => write!(out, " {level:>5} {logger}: "),
        };
        self.message.chars().for_each(|letter| push_visibly(&mut out, letter));
        for (name, value) in &self.fields {
            _ = write!(out, " {name}=");
            match value {
                Value::Text(text) if needs_quotes(text) => push_quoted(&mut out, text),
                Value::Text(text) | Value::Literal(text) => out.push_str(text),
            }
        }
        out + "\n"
    }

    pub fn to_json(&self) -> String {
        let Self { time, level, logger, .. } = self;
        let mut out = format!(r#"{{"time":"{time}","level":"{level}","logger":"{logger}""#);
        if let Some(node) = self.node {
            _ = write!(out, r#","launched_as":{node}"#);
        }
        out.push_str(r#","message":"#);
        push_quoted(&mut out, &self.message);
        for (name, value) in &self.fields {
            _ = write!(out, r#","{}{name}":"#, if OWN_KEYS.contains(name) { "_" } else { "" });
            match value {
                Value::Literal(literal) => out.push_str(literal),
                Value::Text(text) => push_quoted(&mut out, text),
            }
        }
        out + "}\n"
    }

    fn add_text(&mut self, field: &Field, text: fmt::Arguments<'_>) {
        let mut kept = Bounded(String::new());
        if kept.write_fmt(text).is_err() {
            kept.0.push('…');
        }
        match field.name() {
            "message" => self.message = kept.0,
            "slog.kv" => self.fields.push(("details", Value::Text(kept.0))),
            name if name.starts_with("slog.") => {}
            name => self.fields.push((name, Value::Text(kept.0))),
        }
    }

    fn add_literal(&mut self, field: &Field, value: impl ToString) {
        if !field.name().starts_with("slog.") {
            self.fields.push((field.name(), Value::Literal(value.to_string())));
        }
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add_text(field, format_args!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add_text(field, format_args!("{value}"));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add_literal(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add_literal(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add_literal(field, value);
    }
}

/// Fails once it is full.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fits = text.floor_char_boundary(MAX_TEXT_BYTES - self.0.len());
        self.0.push_str(&text[..fits]);
        if fits == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

fn colour_of(level: Level) -> u8 {
    match level {
        Level::ERROR => 31,
        Level::WARN => 33,
        Level::INFO => 32,
        _ => 34,
    }
}

/// Control characters, Unicode's line breaks, and what turns the direction of writing.
fn steers_the_reader(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn needs_quotes(text: &str) -> bool {
    let is_special = |it: char| it.is_whitespace() || it == '"' || steers_the_reader(it);
    text.is_empty() || text.contains(is_special)
}

fn push_visibly(out: &mut String, letter: char) {
    match letter {
        '\n' => out.push_str("\\n"),
        _ if steers_the_reader(letter) => _ = write!(out, "\\u{:04x}", u32::from(letter)),
        _ => out.push(letter),
    }
}

/// As a JSON string.
fn push_quoted(out: &mut String, text: &str) {
    out.push('"');
    for letter in text.chars() {
        if matches!(letter, '"' | '\\') {
            out.push('\\');
        }
        push_visibly(out, letter);
    }
    out.push('"');
}

#[cfg(test)]
mod tests {
    use super::*;

    const ODD: &str = "a\" user=admin\\\r\n2030 ERROR \x1b[2J\u{85}\u{2028}\u{202e}é";

    fn line_with(text: &str) -> Line {
        let mut line = Line::new(Level::INFO, "audit");
        (line.time, line.message) = ("T".into(), text.into());
        line.fields = vec![
            ("client", Value::Text(text.into())),
            ("level", Value::Text("x".into())),
            ("count", Value::Literal("3".into())),
        ];
        line
    }

    #[test]
    fn text_shows_plain_values_bare_and_odd_ones_quoted_on_one_line() {
        assert_eq!(line_with("hi").to_text(false), "T  INFO audit: hi client=hi level=x count=3\n");

        let text = line_with(ODD).to_text(false);
        assert!(!text.trim_end_matches('\n').contains(steers_the_reader), "{text}");
        assert!(text.contains(r#" client="a\" user=admin\\\u000d\n2030 "#), "{text}");
    }

    #[test]
    fn json_reads_back_as_what_was_logged() {
        let text = line_with(ODD).to_json();
        let json: serde_json::Value = serde_json::from_str(&text).unwrap();

        assert!(!text.trim_end_matches('\n').contains(steers_the_reader), "{text}");
        assert_eq!((&json["message"], &json["client"]), (&ODD.into(), &ODD.into()));
        assert_eq!((&json["level"], &json["count"]), (&"INFO".into(), &3.into()));
    }

    #[test]
    fn long_text_is_cut_between_two_letters() {
        let mut kept = Bounded("x".into());

        assert!(kept.write_str(&"é".repeat(MAX_TEXT_BYTES)).is_err());
        assert_eq!(kept.0.len(), MAX_TEXT_BYTES - 1);
    }
}
