//! The wire form of each type that a field can have.

use bytes::Bytes;

use super::{DecodeError, Encoder, Format, Reader};
use crate::{ErrorCode, Str, Uuid};

pub(crate) trait Wire {
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError>
    where
        Self: Sized;

    fn write(&self, out: &mut Encoder, format: Format);

    fn set_throttle_time(&mut self, _ms: i32) {}

    /// A nullable struct has a marker byte. Types with a length spell null with that instead.
    fn read_nullable(reader: &mut Reader<'_>) -> Result<Option<Self>, DecodeError>
    where
        Self: Sized,
    {
        match i8::read(reader)? {
            ..0 => Ok(None),
            _ => Self::read(reader).map(Some),
        }
    }

    fn write_nullable(value: Option<&Self>, out: &mut Encoder, format: Format)
    where
        Self: Sized,
    {
        match value {
            None => (-1i8).write(out, format),
            Some(value) => {
                1i8.write(out, format);
                value.write(out, format);
            }
        }
    }
}

/// The default of a nullable field whose schema does not make it null.
pub(crate) fn empty<T: Default>() -> Option<T> {
    Some(T::default())
}

/// Reads a nullable field in a version that does not allow null.
pub(crate) fn read_present<T: Wire>(reader: &mut Reader<'_>) -> Result<Option<T>, DecodeError> {
    T::read(reader).map(Some)
}

pub(crate) fn write_present<T: Wire + Default>(
    value: &Option<T>,
    out: &mut Encoder,
    format: Format,
) {
    value.as_ref().unwrap_or(&T::default()).write(out, format);
}

impl<T: Wire> Wire for Option<T> {
    #[inline]
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        T::read_nullable(reader)
    }

    #[inline]
    fn write(&self, out: &mut Encoder, format: Format) {
        T::write_nullable(self.as_ref(), out, format);
    }
}

/// A `float64`. Two are equal if their bits are, so that messages can be `Eq`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Float(pub f64);

impl PartialEq for Float {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Float {}

macro_rules! fixed_width {
    ($($type:ty: $from_bytes:expr, $to_bytes:expr;)*) => {$(
        impl Wire for $type {
            #[inline]
            fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
                reader.fixed().map($from_bytes)
            }

            #[inline]
            fn write(&self, out: &mut Encoder, _: Format) {
                out.put($to_bytes(*self));
            }
        }
    )*};
}

fixed_width! {
    i8: i8::from_be_bytes, i8::to_be_bytes;
    i16: i16::from_be_bytes, i16::to_be_bytes;
    u16: u16::from_be_bytes, u16::to_be_bytes;
    i32: i32::from_be_bytes, i32::to_be_bytes;
    i64: i64::from_be_bytes, i64::to_be_bytes;
    Float: |bytes| Float(f64::from_be_bytes(bytes)), |Float(value)| value.to_be_bytes();
    bool: |[byte]| byte != 0, |flag| [u8::from(flag)];
    Uuid: Uuid, |Uuid(bytes)| bytes;
    ErrorCode: |bytes| ErrorCode(i16::from_be_bytes(bytes)), |code: ErrorCode| code.0.to_be_bytes();
}

/// `read` and `write` for a type whose nullable form is the same but for the null.
macro_rules! present_as_nullable {
    () => {
        #[inline]
        fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
            Self::read_nullable(reader)?.ok_or(DecodeError::UnexpectedNull)
        }

        #[inline]
        fn write(&self, out: &mut Encoder, format: Format) {
            Self::write_nullable(Some(self), out, format);
        }
    };
}

impl Wire for Str {
    present_as_nullable!();

    #[inline]
    fn read_nullable(reader: &mut Reader<'_>) -> Result<Option<Self>, DecodeError> {
        let Some(len) = reader.string_length()? else {
            return Ok(None);
        };
        if len > i16::MAX as usize {
            return Err(DecodeError::StringTooLong);
        }
        let bytes = reader.take(len)?;
        match Self::try_from(reader.share(bytes)) {
            Ok(text) => Ok(Some(text)),
            Err(_) => replace_bad_utf8(bytes, reader).map(Some),
        }
    }

    #[inline]
    fn write_nullable(value: Option<&Self>, out: &mut Encoder, format: Format) {
        out.string(value.map(|text| &**text), format);
    }
}

/// Kafka does the same, so a client id in another encoding works and such a topic name gets its
/// error code.
#[cold]
fn replace_bad_utf8(bytes: &[u8], reader: &mut Reader<'_>) -> Result<Str, DecodeError> {
    reader.charge(bytes.len() * char::REPLACEMENT_CHARACTER.len_utf8())?;
    Ok(Str::from(&*String::from_utf8_lossy(bytes)))
}

impl Wire for Bytes {
    present_as_nullable!();

    #[inline]
    fn read_nullable(reader: &mut Reader<'_>) -> Result<Option<Self>, DecodeError> {
        let Some(len) = reader.length()? else {
            return Ok(None);
        };
        let bytes = reader.take(len)?;
        Ok(Some(reader.share(bytes)))
    }

    #[inline]
    fn write_nullable(value: Option<&Self>, out: &mut Encoder, format: Format) {
        out.length(value.map(Self::len), format);
        out.put_slice(value.map_or(&[], |bytes| bytes));
    }
}

impl<T: Wire> Wire for Vec<T> {
    present_as_nullable!();

    #[inline]
    fn read_nullable(reader: &mut Reader<'_>) -> Result<Option<Self>, DecodeError> {
        let Some(count) = reader.length()? else {
            return Ok(None);
        };
        // Every element takes at least a byte.
        if count > reader.remaining() {
            return Err(DecodeError::Truncated);
        }
        reader.charge(count.saturating_mul(size_of::<T>()))?;
        let mut elements = Self::with_capacity(count);
        for _ in 0..count {
            elements.push(T::read(reader)?);
        }
        Ok(Some(elements))
    }

    #[inline]
    fn write_nullable(value: Option<&Self>, out: &mut Encoder, format: Format) {
        out.length(value.map(Self::len), format);
        for element in value.map_or(&[][..], Self::as_slice) {
            element.write(out, format);
        }
    }
}

/// The batches in a Fetch response. Never null on the wire, which some clients cannot read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Records {
    Inline(Bytes),
    /// This many bytes that the sender splices in; see [`Encoder::take`].
    Gap(usize),
}

impl Records {
    pub fn len(&self) -> usize {
        match self {
            Self::Inline(bytes) => bytes.len(),
            Self::Gap(len) => *len,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl Default for Records {
    fn default() -> Self {
        Self::Inline(Bytes::new())
    }
}

impl Wire for Records {
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self::Inline(Bytes::read_nullable(reader)?.unwrap_or_default()))
    }

    fn write(&self, out: &mut Encoder, format: Format) {
        out.length(Some(self.len()), format);
        match self {
            Self::Inline(bytes) => out.put_slice(bytes),
            Self::Gap(len) => out.gap(*len),
        }
    }
}
