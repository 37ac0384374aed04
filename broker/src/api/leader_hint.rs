//! Tells a client that came to the wrong broker who leads, so that it need not ask (KIP-951).

use corelane_protocol::{ErrorCode, Str};
use corelane_quorum::Image;

use crate::shard::TopicKey;

pub(super) struct LeaderHints<'a> {
    image: &'a Image,
    listener: &'a str,
    /// The leaders that were named, each once: id, host, port and rack.
    pub(super) endpoints: Vec<(i32, Str, i32, Option<Str>)>,
}

impl<'a> LeaderHints<'a> {
    pub(super) fn new(image: &'a Image, listener: &'a str) -> Self {
        Self { image, listener, endpoints: Vec::new() }
    }

    pub(super) fn helps_with(error: ErrorCode) -> bool {
        error == ErrorCode::NOT_LEADER_OR_FOLLOWER || error == ErrorCode::FENCED_LEADER_EPOCH
    }

    /// The leader's id and epoch.
    pub(super) fn leader_of(&mut self, topic: &TopicKey, index: i32) -> Option<(i32, i32)> {
        let topic = match topic {
            TopicKey::Name(name) => self.image.topic_named(name),
            TopicKey::Id(id) => self.image.topic(*id),
        };
        let partition = topic?.partition(index)?;
        let leader = self.image.broker(partition.leader?)?;
        let endpoint = leader.endpoint(self.listener)?;
        if self.endpoints.iter().all(|(id, ..)| *id != leader.id.0) {
            self.endpoints.push((
                leader.id.0,
                endpoint.host.as_str().into(),
                endpoint.port.into(),
                leader.rack.as_deref().map(Str::from),
            ));
        }
        Some((leader.id.0, partition.leader_epoch.0))
    }
}
