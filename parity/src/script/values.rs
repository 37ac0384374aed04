//! What a case remembers from one broker's replies, and puts into its later requests.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::Value;

/// That of the second node's controller listener, once it has started.
pub const SECOND_PORT: &str = "second_port";

#[derive(Default)]
pub struct Variables {
    /// What `~` stands for. It keeps the names of one run apart from those of the others.
    pub prefix: String,
    /// `None` where every reply that should have given a value was a refusal.
    values: BTreeMap<String, Option<Value>>,
}

impl Variables {
    /// `$missing` is the id of a topic that was never made.
    pub fn new(prefix: String, data_dir: String, controller_port: u16) -> Self {
        let values = [
            ("data_dir", Some(data_dir.into())),
            ("first_port", Some(controller_port.into())),
            (SECOND_PORT, None),
            ("missing", Some("abc1".into())),
        ];
        Self { prefix, values: values.map(|(name, value)| (name.to_owned(), value)).into() }
    }

    pub fn set(&mut self, name: &str, value: Value) {
        self.values.insert(name.to_owned(), Some(value));
    }

    /// Without a reply, or where it has null, the variable keeps its value.
    pub fn capture(&mut self, name: &str, source: &str, reply: Option<&Value>) -> Result<()> {
        self.values.entry(name.to_owned()).or_default();
        let value = match (reply, source.parse::<i64>()) {
            (None, _) => None,
            (_, Ok(number)) => Some(number.into()),
            _ if source.starts_with('$') => self.evaluate(source)?,
            (Some(reply), _) => find(reply, source),
        };
        if let Some(value) = value.filter(|value| !value.is_null()) {
            self.set(name, value);
        }
        Ok(())
    }

    /// A field whose variable has no value is left out, and so gets its default.
    pub fn fill(&self, template: &Value) -> Result<Option<Value>> {
        Ok(Some(match template {
            Value::String(text) if text.starts_with('$') => return self.evaluate(text),
            Value::String(text) => text.replace('~', &self.prefix).into(),
            Value::Array(items) => items
                .iter()
                .filter_map(|item| self.fill(item).transpose())
                .collect::<Result<_>>()?,
            Value::Object(fields) => {
                let mut filled = serde_json::Map::new();
                for (name, value) in fields {
                    filled.extend(self.fill(value)?.map(|value| (name.clone(), value)));
                }
                filled.into()
            }
            other => other.clone(),
        }))
    }

    /// Like `$epoch`, `$epoch+1` or `$epoch-1`.
    fn evaluate(&self, text: &str) -> Result<Option<Value>> {
        let (name, addend) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
        let value = self.values.get(&name[1..]).with_context(|| format!("{name} is never set"))?;
        if addend.is_empty() {
            return Ok(value.clone());
        }
        let addend: i64 = addend.parse()?;
        Ok(value.as_ref().and_then(Value::as_i64).map(|number| (number + addend).into()))
    }
}

/// Follows a path like `topics.0.name`. `#` is the length of a list.
pub fn find(tree: &Value, path: &str) -> Option<Value> {
    let pointer = |path: &str| tree.pointer(&format!("/{}", path.replace('.', "/")));
    match path.strip_suffix(".#") {
        Some(list) => Some(pointer(list)?.as_array()?.len().into()),
        None => pointer(path).cloned(),
    }
}
