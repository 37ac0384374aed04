//! Text substitution: `name(first | second)` becomes the macro's body, with `%1` and `%2` filled in.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

#[derive(Default)]
pub struct Macros(BTreeMap<String, String>);

impl Macros {
    /// The body may use the macros defined so far, so none can call itself.
    pub(super) fn define(&mut self, name: &str, body: &str) -> Result<()> {
        let body = self.expand(body)?;
        ensure!(self.0.insert(name.to_owned(), body).is_none(), "{name} is defined twice");
        Ok(())
    }

    pub(super) fn expand(&self, mut text: &str) -> Result<String> {
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once('(') {
            let start = before.trim_end_matches(|it: char| it.is_alphanumeric() || it == '_');
            let name = &before[start.len()..];
            let Some(body) = self.0.get(name) else {
                expanded.extend([before, "("]);
                text = after;
                continue;
            };
            let end = closing(after).with_context(|| format!("`{name}(` is never closed"))?;
            let arguments = self.expand(&after[..end])?;
            let arguments: Vec<_> = arguments.split('|').map(str::trim).collect();
            expanded.extend([start, &fill(body, &arguments)]);
            text = &after[end + 1..];
        }
        Ok(expanded + text)
    }
}

fn fill(body: &str, arguments: &[&str]) -> String {
    let mut pieces = body.split('%');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.bytes().next() {
            Some(digit @ b'1'..=b'9') => {
                filled.extend([
                    *arguments.get(usize::from(digit - b'1')).unwrap_or(&""),
                    &piece[1..],
                ]);
            }
            _ => filled.extend(["%", piece]),
        }
    }
    filled
}

fn closing(text: &str) -> Option<usize> {
    let mut depth = 1;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth == 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_nest_and_missing_arguments_are_empty() {
        let mut macros = Macros::default();
        macros.define("pair", "[%1, %2]").unwrap();
        assert_eq!(macros.expand("x(pair(pair(a | b)))").unwrap(), "x([[a, b], ])");
    }
}
