//! The fixed 61 bytes at the start of every batch.

use super::Compression;
use crate::{LeaderEpoch, Offset, crc32c, crc32c_append};

pub(super) const MAGIC: i8 = 2;
pub(super) const MAGIC_AT: usize = 16;
/// The base offset and the length itself, which `batch_length` does not count.
pub(super) const LENGTH_END: usize = 12;
/// The checksum covers everything after itself.
const CRC_END: usize = 21;

pub(super) const CODEC_BITS: i16 = 0x07;
pub(super) const LOG_APPEND_TIME_BIT: i16 = 0x08;
pub(super) const TRANSACTIONAL_BIT: i16 = 0x10;
pub(super) const CONTROL_BIT: i16 = 0x20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    pub base_offset: Offset,
    /// The bytes that follow this field. `size` gives the whole batch.
    pub batch_length: i32,
    pub leader_epoch: LeaderEpoch,
    pub magic: i8,
    pub crc: u32,
    pub attributes: i16,
    pub last_offset_delta: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub record_count: i32,
}

impl BatchHeader {
    pub const LEN: usize = 61;

    /// `None` if `bytes` is too short, the magic is not 2, or the length is below a header's.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes: &[u8; Self::LEN] = bytes.first_chunk()?;
        let header = Self {
            base_offset: Offset(i64::from_be_bytes(field(bytes, 0))),
            batch_length: i32::from_be_bytes(field(bytes, 8)),
            leader_epoch: LeaderEpoch(i32::from_be_bytes(field(bytes, 12))),
            magic: i8::from_be_bytes(field(bytes, 16)),
            crc: u32::from_be_bytes(field(bytes, 17)),
            attributes: i16::from_be_bytes(field(bytes, 21)),
            last_offset_delta: i32::from_be_bytes(field(bytes, 23)),
            base_timestamp: i64::from_be_bytes(field(bytes, 27)),
            max_timestamp: i64::from_be_bytes(field(bytes, 35)),
            producer_id: i64::from_be_bytes(field(bytes, 43)),
            producer_epoch: i16::from_be_bytes(field(bytes, 51)),
            base_sequence: i32::from_be_bytes(field(bytes, 53)),
            record_count: i32::from_be_bytes(field(bytes, 57)),
        };
        let holds_a_header = header.batch_length >= (Self::LEN - LENGTH_END) as i32;
        (header.magic == MAGIC && holds_a_header).then_some(header)
    }

    /// The magic of a batch of a later format, and the header that it has if it is laid out as ours.
    pub fn parse_newer(bytes: &[u8]) -> Option<(u8, Self)> {
        let mut bytes: [u8; Self::LEN] = *bytes.first_chunk()?;
        let magic = std::mem::replace(&mut bytes[MAGIC_AT], MAGIC as u8);
        Some((magic, Self::parse(&bytes).filter(|_| magic as i8 > MAGIC)?))
    }

    #[inline]
    pub fn to_bytes(&self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        let mut put = |at: usize, field: &[u8]| bytes[at..at + field.len()].copy_from_slice(field);
        put(0, &self.base_offset.0.to_be_bytes());
        put(8, &self.batch_length.to_be_bytes());
        put(12, &self.leader_epoch.0.to_be_bytes());
        put(16, &self.magic.to_be_bytes());
        put(17, &self.crc.to_be_bytes());
        put(21, &self.attributes.to_be_bytes());
        put(23, &self.last_offset_delta.to_be_bytes());
        put(27, &self.base_timestamp.to_be_bytes());
        put(35, &self.max_timestamp.to_be_bytes());
        put(43, &self.producer_id.to_be_bytes());
        put(51, &self.producer_epoch.to_be_bytes());
        put(53, &self.base_sequence.to_be_bytes());
        put(57, &self.record_count.to_be_bytes());
        bytes
    }

    /// The bytes of the whole batch, header included.
    #[inline]
    pub fn size(&self) -> usize {
        self.batch_length.max(0) as usize + LENGTH_END
    }

    #[inline]
    pub fn last_offset(&self) -> Offset {
        self.base_offset + i64::from(self.last_offset_delta)
    }

    #[inline]
    pub fn next_offset(&self) -> Offset {
        self.last_offset() + 1
    }

    /// Sequences wrap from `i32::MAX` to 0. A batch without them gives -1.
    #[inline]
    pub fn last_sequence(&self) -> i32 {
        match self.base_sequence {
            ..0 => -1,
            base => base.wrapping_add(self.last_offset_delta) & i32::MAX,
        }
    }

    /// `None` if the attributes name no known codec.
    #[inline]
    pub fn compression(&self) -> Option<Compression> {
        Compression::ALL.get((self.attributes & CODEC_BITS) as usize).copied()
    }

    #[inline]
    pub fn has_producer_id(&self) -> bool {
        self.producer_id >= 0
    }

    #[inline]
    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL_BIT != 0
    }

    #[inline]
    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL_BIT != 0
    }

    /// Whether `max_timestamp` is the broker's time and stands for every record's.
    #[inline]
    pub fn has_log_append_time(&self) -> bool {
        self.attributes & LOG_APPEND_TIME_BIT != 0
    }

    /// Checks the batch at the start of `whole_batch`; false if some of it is missing.
    #[inline]
    pub fn crc_matches(&self, whole_batch: &[u8]) -> bool {
        whole_batch.get(CRC_END..self.size()).is_some_and(|covered| crc32c(covered) == self.crc)
    }

    pub(super) fn seal(&mut self, body: &[u8]) {
        let length = Self::LEN - LENGTH_END + body.len();
        self.batch_length = i32::try_from(length).unwrap_or(i32::MAX);
        self.crc = self.crc_of(body);
    }

    /// The checksum that this header must carry in front of `body`.
    pub fn crc_of(&self, body: &[u8]) -> u32 {
        crc32c_append(crc32c(&self.to_bytes()[CRC_END..]), body)
    }
}

#[inline(always)]
fn field<const N: usize>(header: &[u8; BatchHeader::LEN], at: usize) -> [u8; N] {
    std::array::from_fn(|index| header[at + index])
}
