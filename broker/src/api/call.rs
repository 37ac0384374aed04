//! What a handler knows besides its request.

use std::{cell::Cell, rc::Rc, sync::Arc};

use corelane_protocol::{ApiKey, ErrorCode, Message, RequestHeader};
use corelane_quorum::Image;

use crate::{
    client_quota::Throttle,
    config::Config,
    controller::ControllerClient,
    platform::Io,
    security::{Access, Operation, Peer, Resource},
    shard::{CoreId, Shard},
};

pub(crate) struct Call<'a> {
    pub shard: &'a Rc<Shard>,
    pub io: &'a Io,
    pub config: &'a Arc<Config>,
    pub controller: &'a ControllerClient,
    /// The name of the listener that the request came in on.
    pub listener: &'a str,
    api: ApiKey,
    pub version: i16,
    pub client_id: &'a str,
    pub peer: &'a Peer,
    pub throttle: &'a Throttle,
    /// Set by a handler whose request concerns one core alone, so that the connection may move there.
    pub only_core: Cell<Option<CoreId>>,
}

impl<'a> Call<'a> {
    pub(crate) fn new(
        shard: &'a Rc<Shard>,
        peer: &'a Peer,
        throttle: &'a Throttle,
        header: &'a RequestHeader,
    ) -> Self {
        Self {
            shard,
            io: &shard.io,
            config: &shard.node.config,
            controller: &shard.node.controller,
            listener: &peer.listener,
            api: header.api_key,
            version: header.api_version,
            client_id: header.client_id.as_deref().unwrap_or_default(),
            peer,
            throttle,
            only_core: Cell::new(None),
        }
    }

    pub(super) fn access(&self) -> Access<'a> {
        self.shard.authorizer.access(self.peer, self.api)
    }

    /// Ask before looking for the resource, so that a denial does not tell whether it exists.
    pub(super) fn may(&self, operation: Operation, resource: Resource<'_>) -> bool {
        self.access().may(operation, resource)
    }

    pub(super) fn check(
        &self,
        operation: Operation,
        resource: Resource<'_>,
    ) -> Result<(), ErrorCode> {
        self.access().check(operation, resource)
    }

    /// Runs a handler on the client's quotas, and tells the client if it is over them.
    pub(super) async fn metered<R: Message>(&self, handler: impl Future<Output = R>) -> R {
        let mut response = self.throttle.timed_while_running(self.shard, handler).await;
        response.set_throttle_time(self.throttle.time_ms(self.io.now()));
        response
    }

    /// This core's newest image. After an `await` there may be a newer one.
    pub(super) fn image(&self) -> Image {
        self.shard.with_view(|view| view.image.clone())
    }
}
