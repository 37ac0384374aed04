//! Drives the quorum's raft node with real I/O, on the controller core.

mod client;
mod driver;
mod metadata_log;
mod published;
mod start;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use corelane_quorum::Image;

use self::published::Published;
pub(crate) use self::{
    client::ControllerClient,
    start::{ControllerError, start},
};

/// The running controller, as the rest of its core sees it.
pub(crate) struct Controller {
    published: Rc<Published>,
    client: ControllerClient,
}

impl Controller {
    pub(crate) fn client(&self) -> ControllerClient {
        self.client.clone()
    }

    /// Waits for a committed image that is newer than the last one returned. Safe to cancel.
    pub(crate) async fn next_image(&self) -> Image {
        self.published.next_image().await
    }

    /// Says that every core serves `image`, which releases the replies to the changes in it.
    pub(crate) fn image_applied(&self, image: &Image) {
        self.published.release_replies(image.version());
    }

    /// Finishes the write that is under way. Requests that are still unanswered fail.
    pub(crate) async fn stop(&self) {
        self.client.close();
        self.published.stopped().await;
    }
}
