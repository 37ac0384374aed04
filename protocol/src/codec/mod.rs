//! Turns messages into bytes and back. `declare` derives both directions from one declaration.

mod declare;
mod encoder;
mod reader;
mod wire;

use std::ops::RangeInclusive;

use bytes::Bytes;

pub(crate) use declare::{api, layout, schema};
pub use encoder::{Encoder, Gap};
pub(crate) use reader::Reader;
pub use wire::{Float, Records};
pub(crate) use wire::{Wire, empty, read_present, write_present};

use crate::ApiKey;

/// The body of a request or response.
pub trait Message: Default {
    /// Strings and records in the result are slices of `body`. As in Kafka, bytes after the last
    /// field and unknown tagged fields are ignored.
    fn decode(body: Bytes, version: i16) -> Result<Self, DecodeError>;

    /// Leaves out the fields that `version` lacks, writes an empty value for a null that it does
    /// not allow, and cuts strings to the 32767 bytes that the protocol carries.
    fn encode(&self, out: &mut Encoder, version: i16);

    /// Does nothing in a message without `throttle_time_ms`.
    fn set_throttle_time(&mut self, _ms: i32) {}
}

pub trait Request: Message {
    const KEY: ApiKey;
    /// The versions that Kafka 4.1 serves.
    const VERSIONS: RangeInclusive<i16>;
    const FIRST_FLEXIBLE: i16;
    type Response: Message;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the message ends before one of its fields does")]
    Truncated,
    #[error("a variable-length integer is longer than five bytes")]
    BadVarint,
    #[error("a field that may not be null is null")]
    UnexpectedNull,
    #[error("a string is longer than 32767 bytes")]
    StringTooLong,
    #[error("the message has too many elements for its size; split it into several")]
    TooManyElements,
    #[error("version {0} of this message is not supported")]
    UnsupportedVersion(i16),
}

/// How one message is laid out.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub version: i16,
    /// Lengths are varints, and every struct ends with tagged fields.
    pub flexible: bool,
}

impl Format {
    #[inline]
    pub fn of(key: ApiKey, version: i16) -> Self {
        Self { version, flexible: version >= key.first_flexible() }
    }
}

#[inline]
pub(crate) fn decode_body<R: Request, M: Wire>(
    body: &Bytes,
    version: i16,
) -> Result<M, DecodeError> {
    if !R::VERSIONS.contains(&version) {
        return Err(DecodeError::UnsupportedVersion(version));
    }
    M::read(&mut Reader::new(body, Format::of(R::KEY, version)))
}
