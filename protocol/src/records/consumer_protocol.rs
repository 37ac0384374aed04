//! What the members of a classic group of type `consumer` put into its opaque bytes.

use bytes::Bytes;

use super::prefixed;
use crate::{Str, codec::layout};

// Later versions only add fields at the end.
prefixed! {
    ConsumerProtocolSubscription: 0.., 3, None;
    ConsumerProtocolAssignment: 0.., 3, None;
    SubscribedTopics: 0.., 0, None;
}

layout! {
    struct ConsumerProtocolSubscription {
        topics: Vec<Str>,
        user_data: Option<Bytes>,
        owned_partitions: Vec<TopicPartition> [1..],
        generation_id: i32 [2..] = -1,
        rack_id: Option<Str> [3..],
    }

    /// The start of a subscription. Some clients put their own version in front of the first layout.
    struct SubscribedTopics {
        topics: Vec<Str>,
    }

    struct ConsumerProtocolAssignment {
        assigned_partitions: Vec<TopicPartition>,
        user_data: Option<Bytes>,
    }

    struct TopicPartition {
        topic: Str,
        partitions: Vec<i32>,
    }
}
