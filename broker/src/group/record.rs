//! The changes that are stored, and their form as Kafka's records. `None` is a tombstone.

use bytes::Bytes;
use corelane_protocol::{
    DecodeError, Encoder, Str,
    records::{Prefixed, groups::*, prefix_of},
};

/// The only version that has an expiry time.
const VERSION_WITH_EXPIRY: i16 = 1;
const OLDEST_OFFSET_KEY: i16 = 0;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub(super) group: Str,
    pub(super) change: Change,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Change {
    Offset { topic: Str, partition: i32, value: Option<OffsetCommitValue> },
    Classic(Option<GroupMetadataValue>),
    Consumer(ConsumerChange),
}

/// The strings are a member's id, or a regular expression.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum ConsumerChange {
    Epoch(Option<ConsumerGroupMetadataValue>),
    TargetEpoch(Option<ConsumerGroupTargetAssignmentMetadataValue>),
    Member(Str, Option<Box<ConsumerGroupMemberMetadataValue>>),
    Target(Str, Option<ConsumerGroupTargetAssignmentMemberValue>),
    Current(Str, Option<ConsumerGroupCurrentMemberAssignmentValue>),
    Regex(Str, Option<ConsumerGroupRegularExpressionValue>),
}

impl ConsumerChange {
    pub fn is_tombstone(&self) -> bool {
        use ConsumerChange::*;
        matches!(
            self,
            Epoch(None)
                | TargetEpoch(None)
                | Member(_, None)
                | Target(_, None)
                | Current(_, None)
                | Regex(_, None)
        )
    }

    fn encode(&self, group_id: Str, out: Halves<'_>) {
        match self {
            Self::Epoch(value) => put(out, ConsumerGroupMetadataKey { group_id }, value.as_ref()),
            Self::TargetEpoch(value) => {
                put(out, ConsumerGroupTargetAssignmentMetadataKey { group_id }, value.as_ref());
            }
            Self::Member(id, value) => {
                let key = ConsumerGroupMemberMetadataKey { group_id, member_id: id.clone() };
                put(out, key, value.as_deref());
            }
            Self::Target(id, value) => {
                let key =
                    ConsumerGroupTargetAssignmentMemberKey { group_id, member_id: id.clone() };
                put(out, key, value.as_ref());
            }
            Self::Current(id, value) => {
                let member_id = id.clone();
                let key = ConsumerGroupCurrentMemberAssignmentKey { group_id, member_id };
                put(out, key, value.as_ref());
            }
            Self::Regex(regex, value) => {
                let regular_expression = regex.clone();
                let key = ConsumerGroupRegularExpressionKey { group_id, regular_expression };
                put(out, key, value.as_ref());
            }
        }
    }
}

impl Record {
    pub(super) fn encode(&self, key_out: &mut Encoder, value_out: &mut Encoder) {
        let group = self.group.clone();
        match &self.change {
            Change::Offset { topic, partition, value } => {
                OffsetCommitKey { group, topic: topic.clone(), partition: *partition }
                    .encode(key_out);
                match value {
                    Some(value) if value.expire_timestamp == -1 => value.encode(value_out),
                    Some(value) => value.encode_as(value_out, VERSION_WITH_EXPIRY),
                    None => {}
                }
            }
            Change::Classic(value) => {
                put((key_out, value_out), GroupMetadataKey { group }, value.as_ref());
            }
            Change::Consumer(change) => change.encode(group, (key_out, value_out)),
        }
    }

    pub(super) fn decode(key: &Bytes, value: Option<&Bytes>) -> Result<Self, DecodeError> {
        use ConsumerChange::*;
        let (group, change) = match prefix_of(key)? {
            OLDEST_OFFSET_KEY | OffsetCommitKey::PREFIX => {
                let (OffsetCommitKey { group, topic, partition }, value) = take(key, value)?;
                return Ok(Self { group, change: Change::Offset { topic, partition, value } });
            }
            GroupMetadataKey::PREFIX => {
                let (GroupMetadataKey { group }, value) = take(key, value)?;
                return Ok(Self { group, change: Change::Classic(value) });
            }
            ConsumerGroupMetadataKey::PREFIX => {
                let (key, value): (ConsumerGroupMetadataKey, _) = take(key, value)?;
                (key.group_id, Epoch(value))
            }
            ConsumerGroupTargetAssignmentMetadataKey::PREFIX => {
                let (key, value): (ConsumerGroupTargetAssignmentMetadataKey, _) = take(key, value)?;
                (key.group_id, TargetEpoch(value))
            }
            ConsumerGroupMemberMetadataKey::PREFIX => {
                let (key, value): (ConsumerGroupMemberMetadataKey, _) = take(key, value)?;
                (key.group_id, Member(key.member_id, value.map(Box::new)))
            }
            ConsumerGroupTargetAssignmentMemberKey::PREFIX => {
                let (key, value): (ConsumerGroupTargetAssignmentMemberKey, _) = take(key, value)?;
                (key.group_id, Target(key.member_id, value))
            }
            ConsumerGroupCurrentMemberAssignmentKey::PREFIX => {
                let (key, value): (ConsumerGroupCurrentMemberAssignmentKey, _) = take(key, value)?;
                (key.group_id, Current(key.member_id, value))
            }
            ConsumerGroupRegularExpressionKey::PREFIX => {
                let (key, value): (ConsumerGroupRegularExpressionKey, _) = take(key, value)?;
                (key.group_id, Regex(key.regular_expression, value))
            }
            unknown => return Err(DecodeError::UnsupportedVersion(unknown)),
        };
        Ok(Self { group, change: Change::Consumer(change) })
    }
}

/// Where a key goes, and where its value does.
type Halves<'a> = (&'a mut Encoder, &'a mut Encoder);

fn put((key_out, value_out): Halves<'_>, key: impl Prefixed, value: Option<&impl Prefixed>) {
    key.encode(key_out);
    value.inspect(|value| value.encode(value_out));
}

fn take<K: Prefixed, V: Prefixed>(
    key: &Bytes,
    value: Option<&Bytes>,
) -> Result<(K, Option<V>), DecodeError> {
    Ok((K::decode(key)?, value.map(V::decode).transpose()?))
}
