//! The format of the file that holds a member's state.
//!
//! ```text
//! file   = "corelane-raft", version: u16, frame(Stored), frame(Append)*
//! frame  = length: u32, synced: u64, header crc32c: u32, sealed data of that length
//! ```
//!
//! The first frame, which holds the snapshot, is complete before the file gets its name. So taking
//! a snapshot and truncating the log are one rename.
//!
//! `synced` is how much of the file was known to be durable when the frame was written. That tells
//! a torn tail from damage: a bad frame is damage if a later frame vouches for it.

use corelane_protocol::{crc32c, crc32c_append};

use crate::{Append, FormatError, Stored, seal, unseal};

const MAGIC: &[u8] = b"corelane-raft";
const VERSION: u16 = 1;
const FIRST_FRAME: usize = MAGIC.len() + 2;
const HEADER_LEN: usize = 16;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the data at byte {position} cannot be read, as {cause}")]
pub struct Damage {
    pub position: u64,
    pub cause: FormatError,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Recovered {
    pub stored: Stored,
    /// Where the appended frames begin.
    pub base_bytes: u64,
    /// Whatever follows this many bytes is a torn tail, to be cut.
    pub valid_bytes: u64,
}

/// The content of a new file.
pub fn encode(stored: &Stored) -> Vec<u8> {
    [MAGIC, &VERSION.to_le_bytes(), &frame(FIRST_FRAME as u64, 0, &seal(stored))].concat()
}

/// The frame to write at `position`, when the first `synced_bytes` of the file are durable.
pub fn encode_append(append: &Append, position: u64, synced_bytes: u64) -> Vec<u8> {
    frame(position, synced_bytes, &seal(append))
}

pub fn recover(file: &[u8]) -> Result<Recovered, Damage> {
    let damage = |position: usize, cause| Damage { position: position as u64, cause };
    let version = file.strip_prefix(MAGIC).and_then(|rest| rest.first_chunk().copied());
    match version.map(u16::from_le_bytes) {
        Some(VERSION) => {}
        Some(other) => return Err(damage(0, FormatError::Version(other))),
        None => return Err(damage(0, FormatError::Invalid("it is no metadata log".to_owned()))),
    }
    let base = data_at(file, FIRST_FRAME).map_err(|cause| damage(FIRST_FRAME, cause))?;
    let mut stored: Stored = unseal(base).map_err(|cause| damage(FIRST_FRAME, cause))?;
    stored.check().map_err(|cause| damage(FIRST_FRAME, cause))?;
    let base_bytes = FIRST_FRAME + HEADER_LEN + base.len();

    let mut position = base_bytes;
    while position < file.len() {
        let appended = data_at(file, position)
            .and_then(|data| stored.append(unseal(data)?).map(|()| data.len()));
        match appended {
            Ok(length) => position += HEADER_LEN + length,
            Err(FormatError::Checksum) if !is_vouched_for(file, position) => break,
            Err(cause) => return Err(damage(position, cause)),
        }
    }
    stored.check().map_err(|cause| damage(base_bytes, cause))?;
    Ok(Recovered { stored, base_bytes: base_bytes as u64, valid_bytes: position as u64 })
}

fn frame(position: u64, synced_bytes: u64, sealed: &[u8]) -> Vec<u8> {
    let length = u32::try_from(sealed.len()).expect("sealed data stays below 2 GiB");
    let fields = [&length.to_le_bytes()[..], &synced_bytes.to_le_bytes()].concat();
    [&fields[..], &header_crc(position, &fields).to_le_bytes(), sealed].concat()
}

/// Covers the position too, so that a copy of a header elsewhere in the file does not pass.
fn header_crc(position: u64, fields: &[u8]) -> u32 {
    crc32c_append(crc32c(&position.to_le_bytes()), fields)
}

struct Header {
    length: usize,
    synced_bytes: u64,
}

fn header_at(file: &[u8], position: usize) -> Option<Header> {
    let (fields, crc) = file.get(position..position + HEADER_LEN)?.split_last_chunk()?;
    let header = Header {
        length: u32::from_le_bytes(*fields.first_chunk()?) as usize,
        synced_bytes: u64::from_le_bytes(*fields.last_chunk()?),
    };
    let is_valid = header.synced_bytes <= position as u64
        && u32::from_le_bytes(*crc) == header_crc(position as u64, fields);
    is_valid.then_some(header)
}

fn data_at(file: &[u8], position: usize) -> Result<&[u8], FormatError> {
    let header = header_at(file, position).ok_or(FormatError::Checksum)?;
    file[position + HEADER_LEN..].get(..header.length).ok_or(FormatError::Checksum)
}

/// Whether a later frame says that the bytes at `position` had been synced.
fn is_vouched_for(file: &[u8], position: usize) -> bool {
    let mut later = (position + 1..file.len()).filter_map(|at| header_at(file, at));
    later.any(|header| header.synced_bytes > position as u64)
}
