//! A type for each kind of number, so that one cannot be passed for another.

use std::fmt;
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $inner);

        impl $name {
            /// The wire spells "none" as a negative number.
            pub fn from_wire(raw: $inner) -> Option<Self> {
                (raw >= 0).then_some(Self(raw))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number! {
    /// A record's position in one partition's log.
    Offset(i64)
}
number! {
    /// Rises at each change of a partition's leader.
    LeaderEpoch(i32)
}
number! {
    /// A node's `node.id`.
    BrokerId(i32)
}

// Offsets come from clients and from damaged files, so their arithmetic saturates.
impl Add<i64> for Offset {
    type Output = Self;

    #[inline]
    fn add(self, records: i64) -> Self {
        Self(self.0.saturating_add(records))
    }
}

impl AddAssign<i64> for Offset {
    #[inline]
    fn add_assign(&mut self, records: i64) {
        *self = *self + records;
    }
}

impl Sub for Offset {
    type Output = i64;

    #[inline]
    fn sub(self, earlier: Self) -> i64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// The id of a cluster, topic or directory. Its text form is 22 characters of URL-safe base64.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uuid(pub [u8; 16]);

pub type TopicId = Uuid;

impl Uuid {
    /// Means "no id".
    pub const ZERO: Self = Self([0; 16]);
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&URL_SAFE_NO_PAD.encode(self.0))
    }
}

impl fmt::Debug for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Uuid({self})")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an id; an id is 16 bytes, written as 22 characters of URL-safe base64")]
pub struct ParseUuidError(String);

impl FromStr for Uuid {
    type Err = ParseUuidError;

    /// Like Java's decoder, takes padding and ignores the last character's four spare bits, which
    /// hand-written cluster ids often set.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
        const LENIENT: GeneralPurpose = GeneralPurpose::new(
            &base64::alphabet::URL_SAFE,
            GeneralPurposeConfig::new()
                .with_decode_allow_trailing_bits(true)
                .with_decode_padding_mode(DecodePaddingMode::Indifferent),
        );
        let bytes = LENIENT.decode(text).ok();
        bytes
            .and_then(|bytes| bytes.try_into().ok())
            .map(Self)
            .ok_or_else(|| ParseUuidError(text.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_written_and_read_as_url_safe_base64() {
        let id = Uuid((u128::MAX << 120 | 1).to_be_bytes());
        assert_eq!(id.to_string(), "_wAAAAAAAAAAAAAAAAAAAQ");
        assert_eq!("_wAAAAAAAAAAAAAAAAAAAQ".parse(), Ok(id));
    }

    #[test]
    fn padding_and_spare_bits_in_an_id_are_ignored() {
        assert_eq!("AAAAAAAAAAAAAAAAAAAAAA==".parse(), Ok(Uuid::ZERO));
        assert_eq!("AAAAAAAAAAAAAAAAAAAAAB".parse(), Ok(Uuid::ZERO));
    }

    #[test]
    fn text_of_another_length_or_alphabet_is_not_an_id() {
        for text in ["", "AAAA", "AAAAAAAAAAAAAAAAAAAAAAAA", "AAAAAAAAAA/AAAAAAAAAAA"] {
            assert!(text.parse::<Uuid>().is_err(), "{text}");
        }
    }
}
