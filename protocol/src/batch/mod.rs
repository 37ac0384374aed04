//! Record batches (magic 2): the unit that is produced, stored and fetched.

mod builder;
mod compression;
mod header;
mod inspection;
mod marker;
mod record;
mod rules;
mod thinned;
mod validate;
mod varint;

use bytes::{Buf, Bytes};

pub use builder::BatchBuilder;
pub use compression::Compression;
pub use header::BatchHeader;
pub use marker::Marker;
pub use record::{BatchRecords, Header, Headers, Record, RecordIter};
pub use rules::{BatchRules, Rejection};
pub use thinned::Survivors;
pub use validate::validate;

/// A batch with its header apart, so that offset and epoch are stamped without copying the records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub header: BatchHeader,
    /// The bytes after the header: the records, compressed as the header says.
    pub body: Bytes,
}

impl Batch {
    /// Takes the first batch of `bytes`, if all of it is there. The checksum is not verified.
    pub fn parse(mut bytes: Bytes) -> Option<Self> {
        let header = BatchHeader::parse(&bytes)?;
        (header.size() <= bytes.len()).then(|| {
            bytes.truncate(header.size());
            bytes.advance(BatchHeader::LEN);
            Self { header, body: bytes }
        })
    }

    /// Inflates the records if they are compressed.
    pub fn records(&self, max_inflated_bytes: usize) -> Result<BatchRecords, BatchError> {
        let bytes = match self.header.compression().ok_or(BatchError::UnknownCodec)? {
            Compression::None => self.body.clone(),
            codec => compression::inflate_whole(codec, &self.body, max_inflated_bytes)?.into(),
        };
        Ok(BatchRecords { header: self.header, bytes })
    }

    /// Copies header and body into one buffer.
    pub fn to_bytes(&self) -> Bytes {
        [&self.header.to_bytes()[..], &self.body].concat().into()
    }

    /// Sets length and checksum to match the rest. Neither covers the base offset or leader epoch.
    pub fn seal(&mut self) {
        self.header.seal(&self.body);
    }
}

/// Why the records of a batch cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the batch names a compression codec that does not exist")]
    UnknownCodec,
    #[error("the batch's records are not a valid {0} stream")]
    BadCompression(Compression),
    #[error("the batch inflates to more than {0} bytes; send smaller batches")]
    InflatesTooFar(usize),
    #[error("a record's fields do not add up to its length")]
    MalformedRecord,
    #[error("the batch ends before its last record does")]
    MissingRecords,
    #[error("the batch goes on after its last record")]
    SurplusBytes,
}
