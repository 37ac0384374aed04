//! The envelope of our small files: a format version, the content, and a checksum of both.

use std::path::Path;

use bytes::{Buf, BufMut, Bytes, TryGetError};
use corelane_protocol::{Uuid, crc32c};

use crate::{PartitionId, StorageError};

const VERSION: u16 = 1;

pub(crate) type Decoded<T> = Result<T, TryGetError>;

pub(crate) fn seal(write: impl FnOnce(&mut Vec<u8>)) -> Bytes {
    let mut out = VERSION.to_be_bytes().to_vec();
    write(&mut out);
    out.put_u32(crc32c(&out));
    out.into()
}

pub(crate) fn unseal<T>(
    path: &Path,
    file: &[u8],
    read: impl FnOnce(&mut &[u8]) -> Decoded<T>,
) -> Result<T, StorageError> {
    let too_short = || StorageError::damaged(path, "it ends early");
    let (mut content, crc) = file.split_last_chunk().ok_or_else(too_short)?;
    if crc32c(content) != u32::from_be_bytes(*crc) {
        return Err(StorageError::damaged(path, "its checksum is wrong"));
    }
    match content.try_get_u16().map_err(|_| too_short())? {
        version if version > VERSION => {
            Err(StorageError::NewerFormat { path: path.to_owned(), version })
        }
        _ => read(&mut content).map_err(|_| too_short()),
    }
}

pub(crate) fn put_partition(out: &mut impl BufMut, id: PartitionId) {
    out.put_slice(&id.topic.0);
    out.put_i32(id.index);
}

pub(crate) fn get_partition(input: &mut impl Buf) -> Decoded<PartitionId> {
    let topic = Uuid(input.try_get_u128()?.to_be_bytes());
    Ok(PartitionId { topic, index: input.try_get_i32()? })
}

/// Reads a count, then that many items. Memory grows with the items found, not with the count.
pub(crate) fn get_list<T, List: FromIterator<T>>(
    input: &mut &[u8],
    mut item: impl FnMut(&mut &[u8]) -> Decoded<T>,
) -> Decoded<List> {
    (0..input.try_get_u32()?).map(|_| item(input)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(file: &[u8]) -> Result<u32, StorageError> {
        unseal(Path::new("f"), file, |input| input.try_get_u32())
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_noticed() {
        let file = seal(|out| out.put_u32(7));
        assert_eq!(open(&file).unwrap(), 7);
        for at in 0..file.len() {
            let mut flipped = file.to_vec();
            flipped[at] ^= 1;
            assert!(matches!(open(&flipped), Err(StorageError::Damaged { .. })));
            assert!(matches!(open(&file[..at]), Err(StorageError::Damaged { .. })));
        }
    }

    #[test]
    fn a_newer_version_is_refused_by_number() {
        let mut file = vec![0, 2, 0, 0, 0, 7];
        file.put_u32(crc32c(&file));
        assert!(matches!(open(&file), Err(StorageError::NewerFormat { version: 2, .. })));
    }
}
