//! Messages as trees of fields. Their layouts are Kafka's own, so none of Corelane's code is trusted.

mod batch;
mod decode;
mod encode;
mod schema;

use anyhow::{Result, ensure};
use kafka_protocol::messages::{ApiKey, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable};
use serde_json::Value;

pub use self::schema::Schemas;

pub const ZERO_UUID: &str = "00000000000000000000000000000000";
const UNSUPPORTED_VERSION: [u8; 2] = 35_i16.to_be_bytes();

impl Schemas {
    /// A request without its size. Fields that the version lacks are left out.
    pub fn encode_request(
        &self,
        api: &str,
        version: i16,
        id: i32,
        body: &Value,
    ) -> Result<Vec<u8>> {
        let key = self.key_of(api)?;
        let header = RequestHeader::default()
            .with_request_api_key(key as i16)
            .with_request_api_version(version)
            .with_correlation_id(id)
            .with_client_id(Some("parity".into()));
        let mut frame = Vec::new();
        header.encode(&mut frame, key.request_header_version(version))?;
        frame.extend(encode::message(self, &format!("{api}Request"), version, body)?);
        Ok(frame)
    }

    pub fn decode_reply(
        &self,
        api: &str,
        version: i16,
        id: i32,
        mut frame: &[u8],
    ) -> Result<Value> {
        let key = self.key_of(api)?;
        let header = ResponseHeader::decode(&mut frame, key.response_header_version(version))?;
        ensure!(header.correlation_id == id, "a reply out of turn");
        let is_refusal = key == ApiKey::ApiVersions && frame.starts_with(&UNSUPPORTED_VERSION);
        let version = if is_refusal { 0 } else { version };
        decode::message(self.message(&format!("{api}Response"))?, version, frame)
    }
}

/// The errors anywhere in a reply. What stands in for a reply, such as "closed", is one too.
pub fn errors(reply: &Value) -> Vec<&str> {
    fn within(value: &Value) -> Vec<&str> {
        match value {
            Value::Array(items) => items.iter().flat_map(within).collect(),
            Value::Object(fields) => (fields.iter())
                .flat_map(|(name, value)| match value.as_str() {
                    Some(code) if name.ends_with("error_code") && code != "NONE" => vec![code],
                    _ => within(value),
                })
                .collect(),
            _ => Vec::new(),
        }
    }
    reply.as_str().map_or_else(|| within(reply), |stand_in| vec![stand_in])
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    let mut last = 'A';
    for letter in name.chars() {
        if letter.is_uppercase() && !last.is_uppercase() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
        last = letter;
    }
    snake
}

fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn put_int(out: &mut Vec<u8>, width: usize, value: i64) {
    out.extend(&value.to_be_bytes()[8 - width..]);
}
