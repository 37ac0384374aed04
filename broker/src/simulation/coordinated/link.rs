//! A client's way to the coordinator of one key.

use std::ops::RangeInclusive;

use bytes::Bytes;
use corelane_protocol::{
    ApiKey, DecodeError, Encoder, ErrorCode, Message, Request, Str,
    messages::{find_coordinator::FindCoordinatorRequest, offset_fetch::*},
};

use crate::simulation::{client::Client, stage::Stage};

/// The answers after which a client looks for the coordinator again. The request may have worked.
const COORDINATOR_ERRORS: [ErrorCode; 3] = [
    ErrorCode::NOT_COORDINATOR,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
];

#[derive(Clone, Copy)]
pub(super) enum KeyKind {
    Group = 0,
    Transaction = 1,
}

pub(super) struct Link {
    pub(super) client: Client,
    pub(super) key: Str,
    kind: KeyKind,
    node: Option<i32>,
}

impl Link {
    pub(super) fn new(stage: &Stage, kind: KeyKind, key: Str) -> Self {
        Self { client: stage.client(), key, kind, node: None }
    }

    /// Asks any one broker, unless the coordinator is known.
    pub(super) async fn find(&mut self) -> Option<i32> {
        if self.node.is_none() {
            let request = FindCoordinatorRequest {
                key_type: self.kind as i8,
                coordinator_keys: vec![self.key.clone()],
                ..Default::default()
            };
            let found = self.client.call_any(request).await?.coordinators.pop()?;
            self.node = (found.error_code == ErrorCode::NONE).then_some(found.node_id);
        }
        self.node
    }

    /// One attempt. `None` leaves open whether the request took effect, or still will.
    pub(super) async fn call<R: Request>(
        &mut self,
        request: R,
        code_of: impl Fn(&R::Response) -> ErrorCode,
    ) -> Option<R::Response> {
        let node = self.find().await?;
        let response = self.client.call(node, request).await;
        let response = response.filter(|it| !COORDINATOR_ERRORS.contains(&code_of(it)));
        self.node = self.node.filter(|_| response.is_some());
        response
    }

    /// The group's stable offsets in the first `partitions` of `topic`.
    pub(super) async fn fetch_offsets(&mut self, topic: &str, partitions: i32) -> Option<Vec<i64>> {
        let topic = OffsetFetchRequestTopics {
            name: topic.into(),
            partition_indexes: (0..partitions).collect(),
            ..Default::default()
        };
        let (group_id, topics) = (self.key.clone(), Some(vec![topic]));
        let groups = vec![OffsetFetchRequestGroup { group_id, topics, ..Default::default() }];
        let request = OffsetFetchRequest { groups, require_stable: true, ..Default::default() };
        let group = self.call(request, |it| it.groups[0].error_code).await?.groups.remove(0);
        assert_eq!(group.error_code, ErrorCode::NONE);
        let offsets = group.topics[0].partitions.iter().map(|found| match found.error_code {
            ErrorCode::NONE => Some(found.committed_offset),
            ErrorCode::UNSTABLE_OFFSET_COMMIT => None,
            _ => panic!("{found:?}"),
        });
        offsets.collect()
    }
}

/// A request that is sent in `VERSION` rather than the newest one.
#[derive(Clone, Default)]
pub(super) struct InVersion<const VERSION: i16, R>(pub(super) R);

impl<const VERSION: i16, R: Message> Message for InVersion<VERSION, R> {
    fn decode(body: Bytes, version: i16) -> Result<Self, DecodeError> {
        R::decode(body, version).map(Self)
    }

    fn encode(&self, out: &mut Encoder, version: i16) {
        self.0.encode(out, version);
    }
}

impl<const VERSION: i16, R: Request> Request for InVersion<VERSION, R> {
    const KEY: ApiKey = R::KEY;
    const VERSIONS: RangeInclusive<i16> = VERSION..=VERSION;
    const FIRST_FLEXIBLE: i16 = R::FIRST_FLEXIBLE;
    type Response = R::Response;
}
