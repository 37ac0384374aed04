//! What a handler knows besides its request.

use std::{rc::Rc, sync::Arc};

use corelane_quorum::Image;

use crate::{config::Config, controller::ControllerClient, platform::Io, shard::Shard};

pub(crate) struct Call<'a> {
    pub shard: &'a Rc<Shard>,
    pub io: &'a Io,
    pub config: &'a Arc<Config>,
    pub controller: &'a ControllerClient,
    /// The name of the listener that the request came in on.
    pub listener: &'a str,
    pub version: i16,
}

impl<'a> Call<'a> {
    pub(crate) fn new(shard: &'a Rc<Shard>, listener: &'a str, version: i16) -> Self {
        Self {
            shard,
            io: &shard.io,
            config: &shard.node.config,
            controller: &shard.node.controller,
            listener,
            version,
        }
    }

    /// This core's newest image. After an `await` there may be a newer one.
    pub(super) fn image(&self) -> Image {
        self.shard.with_view(|view| view.image.clone())
    }
}
