//! What a target is, and how inputs are laid out. The broker includes this file for its targets.

use corelane_protocol::{batch::BatchHeader, crc32c};

const SEPARATOR: &[u8] = b"\xf5|\xf5";

pub struct Target {
    pub name: &'static str,
    /// Panics if a property does not hold.
    pub run: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// The most memory that one input may take at a time.
    pub max_mib: u64,
}

impl Target {
    /// The seeds, and every input that once failed.
    #[allow(clippy::disallowed_methods, reason = "this reads the repository, not a node's disk")]
    pub fn known_inputs(&self) -> Vec<Vec<u8>> {
        let folder = format!("{}/../fuzz/findings/{}", env!("CARGO_MANIFEST_DIR"), self.name);
        let files = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let mut paths: Vec<_> = files.map(|file| file.path()).collect();
        paths.sort();
        let findings = paths.iter().map(|path| std::fs::read(path).expect("a readable finding"));
        (self.seeds)().into_iter().chain(findings).collect()
    }
}

/// Several frames or files in one input. Unlike lengths, separators survive insertions.
pub(crate) fn parts(mut input: &[u8]) -> Vec<&[u8]> {
    let mut parts = Vec::new();
    while let Some(end) = input.windows(SEPARATOR.len()).position(|bytes| bytes == SEPARATOR) {
        parts.push(&input[..end]);
        input = &input[end + SEPARATOR.len()..];
    }
    parts.push(input);
    parts
}

pub(crate) fn joined(parts: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    Vec::from_iter(parts).join(SEPARATOR)
}

/// Gives whatever looks like a batch, anywhere in `bytes`, the right checksum. A checksum that
/// starts with 0xBAD is left alone, so that wrong ones are tried too.
pub(crate) fn mend_batches(bytes: &mut [u8]) {
    let mut at = 0;
    while at < bytes.len() {
        match BatchHeader::parse(&bytes[at..]).filter(|it| at + it.size() <= bytes.len()) {
            Some(header) if header.crc >> 20 != 0xBAD => {
                let crc = crc32c(&bytes[at + 21..at + header.size()]);
                bytes[at + 17..at + 21].copy_from_slice(&crc.to_be_bytes());
                at += header.size();
            }
            _ => at += 1,
        }
    }
}

/// Puts the right checksum before the version and data of one of the quorum's sealed values.
pub(crate) fn with_checksum(unchecked: &[u8]) -> Vec<u8> {
    [&crc32c(unchecked).to_le_bytes(), unchecked].concat()
}
