//! The language that cases are written in. `docs/parity.md` describes it.

mod macros;
mod step;
mod values;

use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result, bail};

pub use self::macros::Macros;
pub use self::step::{Action, Request, Sending, Step};
pub use self::values::{SECOND_PORT, Variables, find};

pub struct Case {
    pub name: String,
    /// The case runs once for each served version of each of these.
    pub subjects: Vec<(String, RangeInclusive<i16>)>,
    pub steps: Vec<Step>,
}

/// The cases of all the files in a folder, in the order of their names.
pub fn load(dir: &Path) -> Result<(Macros, Vec<Case>)> {
    let entries = fs::read_dir(dir).with_context(|| format!("cannot read {}", dir.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    let (mut macros, mut cases) = (Macros::default(), Vec::new());
    for path in paths {
        let parsed = parse_file(&fs::read_to_string(&path)?, &mut macros);
        cases.extend(parsed.with_context(|| format!("in {}", path.display()))?);
    }
    Ok((macros, cases))
}

pub fn parse_steps(text: &str, macros: &Macros) -> Result<Vec<Step>> {
    let parse = |line: &str| Step::parse(line).with_context(|| format!("in `{line}`"));
    macros.expand(text)?.lines().map(str::trim).filter(|it| !it.is_empty()).map(parse).collect()
}

fn parse_file(text: &str, macros: &mut Macros) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for (heading, body) in sections(text)? {
        match heading.split_once(' ') {
            Some(("macro", name)) => macros.define(name, body.trim_end())?,
            Some(("case", rest)) => {
                let (name, subjects) = rest.split_once(':').unwrap_or((rest, ""));
                let subjects = subjects.split_whitespace().map(subject).collect::<Result<_>>()?;
                let steps = parse_steps(&body, macros)?;
                cases.push(Case { name: name.to_owned(), subjects, steps });
            }
            _ => bail!("`{heading}` is neither a case nor a macro"),
        }
    }
    Ok(cases)
}

/// Each line at the margin with those under it. A deeper indent continues the line before.
fn sections(text: &str) -> Result<Vec<(&str, String)>> {
    let mut sections: Vec<(&str, String)> = Vec::new();
    for line in text.lines().filter(|it| !it.trim().is_empty() && !it.trim().starts_with('#')) {
        let indent = line.len() - line.trim_start().len();
        if indent == 0 {
            sections.push((line, String::new()));
            continue;
        }
        let (_, body) = sections.last_mut().context("the first line is indented")?;
        if !body.is_empty() {
            body.push(if indent > 2 { ' ' } else { '\n' });
        }
        body.push_str(line.trim());
    }
    Ok(sections)
}

/// Like `Fetch`, `Fetch@7..` or `Fetch@..12`; both ends count.
fn subject(word: &str) -> Result<(String, RangeInclusive<i16>)> {
    let (api, range) = word.split_once('@').unwrap_or((word, ".."));
    let (first, last) = range.split_once("..").unwrap_or((range, range));
    let bound = |text: &str, default: i16| if text.is_empty() { Ok(default) } else { text.parse() };
    Ok((api.to_owned(), bound(first, 0)?..=bound(last, i16::MAX)?))
}
