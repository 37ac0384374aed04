//! What the driver and the rest of its core tell each other.

use std::cell::{Cell, RefCell};

use corelane_quorum::{Image, LogPosition, Reply, peer::Phase};

use super::{ControllerError, QuorumStatus, client::Asker};
use crate::platform::sync::Notify;

#[derive(Default)]
pub(super) struct Published {
    pub phase: Cell<Phase>,
    pub quorum: Cell<QuorumStatus>,
    pub logs: RefCell<Vec<LogPosition>>,
    /// The newest committed image, until it is taken.
    image: RefCell<Option<Image>>,
    published_version: Cell<u64>,
    /// The newest image that every core serves.
    applied: RefCell<Option<Image>>,
    /// Each with the image version that it waits for. Askers hold queue slots, which bounds them.
    replies: RefCell<Vec<(u64, Asker, Reply)>>,
    has_majority: Cell<bool>,
    has_stopped: Cell<bool>,
    failure: RefCell<Option<ControllerError>>,
    changed: Notify,
}

impl Published {
    pub fn publish(&self, image: &Image) {
        if self.published_version.replace(image.version()) < image.version() {
            self.image.replace(Some(image.clone()));
            self.changed.notify_all();
        }
    }

    pub fn has_published(&self) -> bool {
        self.published_version.get() > 0
    }

    pub fn take_image(&self) -> Option<Image> {
        self.image.take()
    }

    pub fn mark_applied(&self, image: &Image) {
        self.applied.replace(Some(image.clone()));
        self.release_replies();
        self.changed.notify_all();
    }

    pub fn applied(&self) -> Option<Image> {
        self.applied.borrow().clone()
    }

    pub fn applied_is(&self, matches: impl FnOnce(&Image) -> bool) -> bool {
        self.applied.borrow().as_ref().is_some_and(matches)
    }

    pub fn reply_once_applied(&self, version: u64, asker: Asker, reply: Reply) {
        self.replies.borrow_mut().push((version, asker, reply));
        self.release_replies();
    }

    fn release_replies(&self) {
        let mut replies = self.replies.borrow_mut();
        let is_due = |next: &mut (u64, _, _)| self.applied_is(|image| image.version() >= next.0);
        replies.extract_if(.., is_due).for_each(|(_, asker, reply)| asker.answer(reply));
    }

    pub fn set_has_majority(&self, has_majority: bool) {
        if self.has_majority.replace(has_majority) != has_majority {
            self.changed.notify_all();
        }
    }

    pub fn has_majority(&self) -> bool {
        self.has_majority.get()
    }

    pub fn mark_stopped(&self, failure: Option<ControllerError>) {
        self.replies.take();
        self.failure.replace(failure);
        self.has_stopped.set(true);
        self.changed.notify_all();
    }

    pub fn has_stopped(&self) -> bool {
        self.has_stopped.get()
    }

    pub fn take_failure(&self) -> Option<ControllerError> {
        self.failure.take()
    }

    /// Waits until `check` finds something.
    pub async fn until<T>(&self, check: impl Fn(&Self) -> Option<T>) -> T {
        loop {
            if let Some(found) = check(self) {
                return found;
            }
            self.changed.notified().await;
        }
    }
}
