//! The keys and values of the records in Kafka's internal topics.

pub mod consumer_protocol;
pub mod groups;
pub mod transactions;

use bytes::Bytes;

use crate::{DecodeError, Encoder};

/// A struct behind a 16-bit prefix: for a value its version, and for a key its kind.
pub trait Prefixed: Sized {
    /// The prefix that Kafka 4.1 writes.
    const PREFIX: i16;

    fn decode(bytes: &Bytes) -> Result<Self, DecodeError>;

    fn encode_as(&self, out: &mut Encoder, prefix: i16);

    fn encode(&self, out: &mut Encoder) {
        self.encode_as(out, Self::PREFIX);
    }
}

pub fn prefix_of(bytes: &[u8]) -> Result<i16, DecodeError> {
    bytes.first_chunk().map(|prefix| i16::from_be_bytes(*prefix)).ok_or(DecodeError::Truncated)
}

/// A row is `Struct: prefixes that are read, the one that is written, the first flexible one;`.
macro_rules! prefixed {
    ($($name:ident: $read:pat, $written:literal, $first_flexible:expr;)*) => {$(
        impl $crate::records::Prefixed for $name {
            const PREFIX: i16 = $written;

            fn decode(bytes: &bytes::Bytes) -> Result<Self, $crate::DecodeError> {
                let version = $crate::records::prefix_of(bytes)?;
                if !matches!(version, $read) {
                    return Err($crate::DecodeError::UnsupportedVersion(version));
                }
                let format = $crate::records::format(version, $first_flexible);
                let mut reader = $crate::codec::Reader::new(bytes, format);
                reader.take(size_of::<i16>())?;
                $crate::codec::Wire::read(&mut reader)
            }

            fn encode_as(&self, out: &mut $crate::Encoder, prefix: i16) {
                out.put(prefix.to_be_bytes());
                let format = $crate::records::format(prefix, $first_flexible);
                $crate::codec::Wire::write(self, out, format);
            }
        }
    )*};
}

use prefixed;

fn format(version: i16, first_flexible: Option<i16>) -> crate::codec::Format {
    crate::codec::Format { version, flexible: first_flexible.is_some_and(|first| version >= first) }
}
