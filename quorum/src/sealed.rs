//! rkyv data behind a checksum and a version tag: `crc32c: u32, version: u16, rkyv bytes`.
//!
//! Numbers are little-endian. The checksum covers the version and the data.

use corelane_protocol::crc32c;
use rkyv::{
    Archive, Deserialize, Serialize,
    api::high::{HighDeserializer, HighSerializer, HighValidator},
    bytecheck::CheckBytes,
    rancor,
    ser::allocator::ArenaHandle,
    util::AlignedVec,
};

use crate::Levels;

/// The lowest format level at which the data can be read.
const VERSION: u16 = 1;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("its checksum does not match")]
    Checksum,
    #[error("it has format version {0}, which needs a newer release of Corelane")]
    Version(u16),
    #[error("it has format level {found}, but this release knows {known}")]
    Level { found: u16, known: Levels },
    #[error("its content is invalid: {0}")]
    Invalid(String),
}

impl FormatError {
    /// Whether the data is sound, for all that is known, and another release can read it.
    pub fn needs_other_release(&self) -> bool {
        matches!(self, Self::Version(_) | Self::Level { .. })
    }
}

pub fn seal<T>(value: &T) -> Vec<u8>
where
    T: for<'a> Serialize<HighSerializer<AlignedVec, ArenaHandle<'a>, rancor::Error>>,
{
    let data = rkyv::to_bytes(value).expect("metadata stays below rkyv's limit of 2 GiB");
    let mut sealed = [&[0; 4][..], &VERSION.to_le_bytes(), &data].concat();
    let crc = crc32c(&sealed[4..]);
    sealed[..4].copy_from_slice(&crc.to_le_bytes());
    sealed
}

/// Checks the checksum, the version and the structure, in that order.
pub fn unseal<T>(sealed: &[u8]) -> Result<T, FormatError>
where
    T: Archive,
    T::Archived: for<'a> CheckBytes<HighValidator<'a, rancor::Error>>
        + Deserialize<T, HighDeserializer<rancor::Error>>,
{
    let (crc, covered) = sealed.split_first_chunk().ok_or(FormatError::Checksum)?;
    let (version, data) = covered.split_first_chunk().ok_or(FormatError::Checksum)?;
    if u32::from_le_bytes(*crc) != crc32c(covered) {
        return Err(FormatError::Checksum);
    }
    match u16::from_le_bytes(*version) {
        VERSION => rkyv::from_bytes(data)
            .map_err(|error: rancor::Error| FormatError::Invalid(error.to_string())),
        other => Err(FormatError::Version(other)),
    }
}
