//! From bytes to a tree of fields, as strictly as the Java client reads them.

use anyhow::{Context, Result, bail, ensure};
use kafka_protocol::ResponseError;
use serde_json::{Map, Value};

use super::schema::{Field, Kind, Message};
use super::{batch, snake_case};

pub(super) fn message(message: &Message, version: i16, bytes: &[u8]) -> Result<Value> {
    let decoder = Decoder { version, is_flexible: message.flexible.contains(&version) };
    let mut input = Input(bytes);
    let tree = decoder.fields(&mut input, &message.fields)?;
    ensure!(input.0.is_empty(), "bytes are left over");
    Ok(tree)
}

pub(super) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).context("it ends early")
    }

    pub fn int(&mut self, width: usize) -> Result<i64> {
        let bytes = self.take(width)?;
        Ok(bytes[1..].iter().fold(i64::from(bytes[0] as i8), |sum, &it| sum << 8 | i64::from(it)))
    }

    fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..35).step_by(7) {
            let byte = self.take(1)?[0];
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        bail!("a varint is too long")
    }
}

struct Decoder {
    version: i16,
    is_flexible: bool,
}

impl Decoder {
    fn fields(&self, input: &mut Input, fields: &[Field]) -> Result<Value> {
        let present = || fields.iter().filter(|field| field.versions.contains(&self.version));
        let mut tree = Map::new();
        for field in present() {
            let value = match field.tag {
                Some(_) => field.default.clone(),
                None => self.field(input, field)?,
            };
            tree.insert(field.name.clone(), value);
        }
        for _ in 0..if self.is_flexible { input.varint()? } else { 0 } {
            let (tag, size) = (input.varint()?, input.varint()?);
            let mut inner = Input(input.take(size as usize)?);
            match present().find(|field| field.tag == Some(tag)) {
                Some(field) => tree.insert(field.name.clone(), self.field(&mut inner, field)?),
                None => {
                    tree.insert(format!("tag_{tag}"), inner.0.escape_ascii().to_string().into())
                }
            };
        }
        for (_, value) in tree.iter_mut().filter(|(name, _)| name.ends_with("error_code")) {
            let error = value.as_i64().and_then(|code| ResponseError::try_from_code(code as i16));
            let name = error.map_or("None".to_owned(), |error| format!("{error:?}"));
            *value = snake_case(&name).to_uppercase().into();
        }
        Ok(tree.into())
    }

    fn field(&self, input: &mut Input, field: &Field) -> Result<Value> {
        let is_nullable = field.nullable.contains(&self.version);
        if is_nullable && matches!(field.kind, Kind::Struct(_)) && input.int(1)? < 0 {
            return Ok(Value::Null);
        }
        let value = self.value(input, &field.kind).with_context(|| field.name.clone())?;
        ensure!(is_nullable || !value.is_null(), "{} is null", field.name);
        Ok(value)
    }

    fn value(&self, input: &mut Input, kind: &Kind) -> Result<Value> {
        Ok(match kind {
            Kind::Bool => (input.int(1)? != 0).into(),
            Kind::Int(width) => input.int(*width)?.into(),
            Kind::Port => (input.int(2)? as u16).into(),
            Kind::Float => f64::from_bits(input.int(8)? as u64).into(),
            Kind::Uuid => format!("{:016x}{:016x}", input.int(8)?, input.int(8)?).into(),
            Kind::Text => self.sized(input, 2)?.map(str::from_utf8).transpose()?.into(),
            Kind::Bytes => self.sized(input, 4)?.map(|it| it.escape_ascii().to_string()).into(),
            Kind::Records => self.sized(input, 4)?.map(batch::decode).transpose()?.into(),
            Kind::List(element) => match self.length(input, 4)? {
                Some(count) => {
                    (0..count).map(|_| self.value(input, element)).collect::<Result<_>>()?
                }
                None => Value::Null,
            },
            Kind::Struct(fields) => self.fields(input, fields)?,
        })
    }

    fn length(&self, input: &mut Input, width: usize) -> Result<Option<usize>> {
        let length =
            if self.is_flexible { input.varint()? as i64 - 1 } else { input.int(width)? };
        Ok(length.try_into().ok())
    }

    fn sized<'a>(&self, input: &mut Input<'a>, width: usize) -> Result<Option<&'a [u8]>> {
        self.length(input, width)?.map(|length| input.take(length)).transpose()
    }
}
