//! From a tree of fields to bytes.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::schema::{Field, Kind};
use super::{Schemas, batch, put_int, put_varint};

/// Of the messages that travel within another's bytes, such as a consumer's subscription.
const EMBEDDED_VERSION: i16 = 3;

pub(super) fn message(all: &Schemas, name: &str, version: i16, body: &Value) -> Result<Vec<u8>> {
    let message = all.message(name)?;
    let encoder = Encoder { all, version, is_flexible: message.flexible.contains(&version) };
    let mut out = Vec::new();
    encoder.fields(&mut out, &message.fields, body)?;
    Ok(out)
}

struct Encoder<'a> {
    all: &'a Schemas,
    version: i16,
    is_flexible: bool,
}

impl Encoder<'_> {
    fn fields(&self, out: &mut Vec<u8>, fields: &[Field], given: &Value) -> Result<()> {
        let given = given.as_object().context("expected fields in braces")?;
        for name in given.keys() {
            ensure!(fields.iter().any(|field| field.name == *name), "no field is called {name}");
        }
        let (mut tag_count, mut tags) = (0, Vec::new());
        for field in fields.iter().filter(|field| field.versions.contains(&self.version)) {
            let value = given.get(&field.name).unwrap_or(&field.default);
            let mut bytes = Vec::new();
            if matches!(field.kind, Kind::Struct(_)) && field.nullable.contains(&self.version) {
                put_int(&mut bytes, 1, if value.is_null() { -1 } else { 1 });
            }
            self.value(&mut bytes, &field.kind, value).with_context(|| field.name.clone())?;
            match field.tag {
                None => out.extend(bytes),
                Some(_) if !given.contains_key(&field.name) => {}
                Some(tag) => {
                    tag_count += 1;
                    put_varint(&mut tags, tag);
                    put_varint(&mut tags, bytes.len() as u64);
                    tags.extend(bytes);
                }
            }
        }
        if self.is_flexible {
            put_varint(out, tag_count);
            out.extend(tags);
        }
        Ok(())
    }

    fn value(&self, out: &mut Vec<u8>, kind: &Kind, value: &Value) -> Result<()> {
        let integer = || value.as_i64().context("expected an integer");
        match (kind, value) {
            (Kind::Bool, Value::Bool(flag)) => out.push(u8::from(*flag)),
            (Kind::Int(width), _) => put_int(out, *width, integer()?),
            (Kind::Port, _) => put_int(out, 2, integer()?),
            (Kind::Float, _) => out.extend(value.as_f64().context("no number")?.to_be_bytes()),
            (Kind::Uuid, Value::String(hex)) => {
                out.extend(u128::from_str_radix(hex, 16)?.to_be_bytes());
            }
            (Kind::Text, Value::Null) => self.length(out, 2, -1),
            (Kind::Bytes | Kind::Records | Kind::List(_), Value::Null) => self.length(out, 4, -1),
            (Kind::Text, Value::String(text)) => self.sized(out, 2, text.as_bytes()),
            (Kind::Bytes | Kind::Records, Value::String(text)) => {
                self.sized(out, 4, text.as_bytes())
            }
            (Kind::Bytes, Value::Object(one)) => {
                let (name, body) = one.iter().next().context("expected a message's name")?;
                let body = message(self.all, name, EMBEDDED_VERSION, body)?;
                self.sized(out, 4, &[&EMBEDDED_VERSION.to_be_bytes(), &body[..]].concat());
            }
            (Kind::Records, _) => self.sized(out, 4, &batch::encode(value)?),
            (Kind::List(element), Value::Array(items)) => {
                self.length(out, 4, items.len() as i64);
                items.iter().try_for_each(|item| self.value(out, element, item))?;
            }
            (Kind::Struct(_), Value::Null) => {}
            (Kind::Struct(fields), _) => self.fields(out, fields, value)?,
            _ => bail!("{value} is of the wrong type"),
        }
        Ok(())
    }

    fn length(&self, out: &mut Vec<u8>, width: usize, length: i64) {
        match self.is_flexible {
            true => put_varint(out, (length + 1) as u64),
            false => put_int(out, width, length),
        }
    }

    fn sized(&self, out: &mut Vec<u8>, width: usize, bytes: &[u8]) {
        self.length(out, width, bytes.len() as i64);
        out.extend(bytes);
    }
}
