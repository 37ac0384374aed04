//! Prints a result as JSON, or as tables for people.

use std::io::{self, Write};

use serde_json::Value;

/// Fields in the order in which they are shown.
pub(super) struct Fields(pub Vec<(&'static str, Field)>);

pub(super) enum Field {
    One(Value),
    Table(Vec<Fields>),
}

/// `fields!("name" => value, ...)`, for values that JSON can hold.
macro_rules! fields {
    ($($name:literal => $value:expr),* $(,)?) => {
        $crate::cli::everyday::output::Fields(vec![
            $(($name, $crate::cli::everyday::output::Field::One(serde_json::json!($value)))),*
        ])
    };
}
pub(super) use fields;

impl Fields {
    pub(super) fn with_table(mut self, name: &'static str, rows: Vec<Fields>) -> Self {
        self.0.push((name, Field::Table(rows)));
        self
    }
}

impl Field {
    fn to_json(&self) -> Value {
        match self {
            Self::One(value) => value.clone(),
            Self::Table(rows) => rows.iter().map(to_json).collect(),
        }
    }
}

fn to_json(fields: &Fields) -> Value {
    fields.0.iter().map(|(name, field)| (*name, field.to_json())).collect()
}

pub(super) fn print(fields: &Fields, as_json: bool) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if as_json {
        return writeln!(out, "{:#}", to_json(fields));
    }
    let single = fields.0.iter().filter_map(|(name, field)| match field {
        Field::One(value) => Some(vec![format!("{}:", name.replace('_', " ")), cell(value)]),
        Field::Table(_) => None,
    });
    write!(out, "{}", aligned(&single.collect::<Vec<_>>()))?;
    for (_, field) in &fields.0 {
        if let Field::Table(rows) = field
            && !rows.is_empty()
        {
            write!(out, "\n{}", table(rows))?;
        }
    }
    Ok(())
}

pub(super) fn print_table(rows: &[Fields], as_json: bool) -> io::Result<()> {
    match as_json {
        true => writeln!(io::stdout(), "{:#}", rows.iter().map(to_json).collect::<Value>()),
        false => write!(io::stdout(), "{}", table(rows)),
    }
}

fn table(rows: &[Fields]) -> String {
    let title = |(name, _): &(&str, Field)| name.to_uppercase().replace('_', "-");
    let header = rows.first().map(|row| row.0.iter().map(title).collect());
    let body = rows.iter().map(|row| row.0.iter().map(|(_, it)| cell(&it.to_json())).collect());
    aligned(&header.into_iter().chain(body).collect::<Vec<_>>())
}

/// Clients choose some of this text, so it must not be able to steer the terminal.
fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => text.replace(char::is_control, "\u{fffd}"),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    };
    if text.is_empty() { "-".to_owned() } else { text }
}

fn aligned(rows: &[Vec<String>]) -> String {
    const WIDEST: usize = 256;
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).filter_map(width).collect();
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).map(|(text, width)| format!("{text:0$}  ", WIDEST.min(*width)));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}
