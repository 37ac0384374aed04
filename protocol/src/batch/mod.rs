//! Record batches (magic 2): the unit that is produced, stored and fetched.

mod compression;
mod header;
mod rules;

use bytes::Bytes;

pub use compression::Compression;
pub use header::BatchHeader;
pub use rules::{BatchRules, Rejection};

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
            bytes::Buf::advance(&mut bytes, BatchHeader::LEN);
            Self { header, body: bytes }
        })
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
