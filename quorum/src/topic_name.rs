//! Kafka's rules for topic names.

use corelane_protocol::ErrorCode;

use crate::Refusal;

const MAX_LEN: usize = 249;

/// Kafka keeps this name for its own metadata log.
pub const RESERVED: &str = "__cluster_metadata";

/// Whether clients should treat the topic as the broker's own.
pub fn is_internal(name: &str) -> bool {
    matches!(name, "__consumer_offsets" | "__transaction_state" | "__share_group_state")
}

pub fn check(name: &str) -> Result<(), Refusal> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-');
    let fault = match name {
        "" => "A topic name cannot be empty.",
        "." | ".." => "A topic cannot be named '.' or '..'.",
        _ if name.len() > MAX_LEN => "A topic name can have at most 249 characters.",
        _ if !name.bytes().all(is_allowed) => {
            "A topic name can contain only ASCII letters, digits, '.', '_' and '-'."
        }
        _ => return Ok(()),
    };
    Err(Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, fault))
}

/// Metric names spell `.` as `_`, so two topics must differ in more than that.
pub(crate) fn collision_key(name: &str) -> Option<String> {
    name.contains(['.', '_']).then(|| name.replace('.', "_"))
}
