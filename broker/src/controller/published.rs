//! Committed changes on their way from the driver to the cores, and the replies that wait for them.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
};

use corelane_quorum::{Image, Reply};

use super::client::Asker;
use crate::platform::sync::Notify;

pub(super) struct Published {
    /// The newest committed image, until it is taken.
    image: Cell<Option<Image>>,
    /// The version of the newest image that every core serves.
    applied_version: Cell<u64>,
    /// Each with the image version that it waits for, lowest first. Askers hold queue slots, which
    /// bounds the length.
    replies: RefCell<VecDeque<(u64, Asker, Reply)>>,
    has_stopped: Cell<bool>,
    changed: Notify,
}

impl Published {
    pub fn new() -> Self {
        Self {
            image: Cell::new(None),
            applied_version: Cell::new(0),
            replies: RefCell::default(),
            has_stopped: Cell::new(false),
            changed: Notify::default(),
        }
    }

    pub fn publish(&self, image: Image) {
        self.image.set(Some(image));
        self.changed.notify_all();
    }

    pub async fn next_image(&self) -> Image {
        loop {
            if let Some(image) = self.image.take() {
                return image;
            }
            self.changed.notified().await;
        }
    }

    pub fn reply_once_applied(&self, version: u64, asker: Asker, reply: Reply) {
        self.replies.borrow_mut().push_back((version, asker, reply));
        self.release_replies(self.applied_version.get());
    }

    pub fn release_replies(&self, applied_version: u64) {
        self.applied_version.set(applied_version);
        let mut replies = self.replies.borrow_mut();
        while let Some((_, asker, reply)) = replies.pop_front_if(|next| next.0 <= applied_version) {
            asker.answer(reply);
        }
    }

    pub fn mark_stopped(&self) {
        self.replies.take();
        self.has_stopped.set(true);
        self.changed.notify_all();
    }

    pub async fn stopped(&self) {
        while !self.has_stopped.get() {
            self.changed.notified().await;
        }
    }
}
