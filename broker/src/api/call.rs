//! What a handler knows besides its request.

use std::sync::Arc;

use corelane_quorum::Image;

use crate::{config::Config, controller::ControllerClient, platform::Io};

pub(crate) struct Call<'a> {
    pub io: &'a Io,
    pub config: &'a Arc<Config>,
    pub controller: &'a ControllerClient,
    /// The name of the listener that the request came in on.
    pub listener: &'a str,
    pub version: i16,
    pub newest_image: &'a dyn Fn() -> Image,
}

impl Call<'_> {
    /// This core's newest image. After an `await` there may be a newer one.
    pub(super) fn image(&self) -> Image {
        (self.newest_image)()
    }
}
