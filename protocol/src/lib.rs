//! Kafka's wire format: messages, record batches, error codes and ids.

mod api_key;
pub mod batch;
mod checksum;
mod codec;
mod error_code;
pub mod frame;
pub mod ids;
pub mod messages;
pub mod records;
#[cfg(test)]
mod testing;

pub use api_key::ApiKey;
pub use checksum::{crc32c, crc32c_append};
pub use codec::{DecodeError, Encoder, Float, Gap, Message, Records, Request};
pub use error_code::ErrorCode;
pub use frame::RequestHeader;
pub use ids::{BrokerId, LeaderEpoch, Offset, TopicId, Uuid};

/// Text that shares the bytes of the frame it arrived in. Copy what outlives the request, or it
/// keeps the whole frame in memory.
pub type Str = bytestring::ByteString;
