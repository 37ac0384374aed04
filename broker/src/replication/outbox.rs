//! Gathers a link's pushes into requests, and remembers them until they are answered.

use std::{collections::VecDeque, rc::Rc};

use bytes::{Bytes, BytesMut};
use corelane_protocol::batch::Batch;
use corelane_quorum::seal;

use super::wire::{self, Push};
use crate::partition::Partition;

/// Unanswered bytes beyond which followers are fed from the log instead, as answers make room.
const WINDOW_BYTES: usize = 8 * 1024 * 1024;
/// A request ends with the push that takes it past this size.
pub(super) const REQUEST_BYTES: usize = 256 * 1024;
const BYTES_PER_PUSH: usize = 64;
/// Smaller bodies are copied together, which costs less than a piece of their own.
const SHARE_FROM_BYTES: usize = 1024;

/// Whom the answer to a push is for.
pub(crate) struct Origin {
    pub(crate) partition: Rc<Partition>,
    pub(crate) attempt: u64,
    pub(crate) roll_call: u64,
}

#[derive(Default)]
struct Draft {
    pushes: Vec<Push>,
    origins: Vec<Origin>,
    pieces: Vec<Bytes>,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct Outbox {
    draft: Draft,
    /// Follows the draft's pieces.
    gathering: BytesMut,
    unsent: Vec<Bytes>,
    unanswered: VecDeque<(Vec<Origin>, usize)>,
    window_used: usize,
}

impl Outbox {
    pub(super) fn has_room(&self) -> bool {
        self.window_used < WINDOW_BYTES
    }

    /// Catching up takes half the window at most, so that followers in sync stay so.
    pub(super) fn has_room_to_catch_up(&self) -> bool {
        self.window_used < WINDOW_BYTES / 2
    }

    pub(super) fn has_unsent(&self) -> bool {
        !self.draft.pushes.is_empty() || !self.unsent.is_empty()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.draft.pushes.is_empty() && self.unanswered.is_empty()
    }

    pub(super) fn add(&mut self, push: Push, batches: &[Batch], origin: Origin) {
        for batch in batches {
            self.gathering.extend_from_slice(&batch.header.to_bytes());
            if batch.body.len() < SHARE_FROM_BYTES {
                self.gathering.extend_from_slice(&batch.body);
            } else {
                self.draft.pieces.extend([self.gathering.split().freeze(), batch.body.clone()]);
            }
        }
        let bytes = push.record_bytes as usize + BYTES_PER_PUSH;
        self.window_used += bytes;
        self.draft.bytes += bytes;
        self.draft.pushes.push(push);
        self.draft.origins.push(origin);
        if self.draft.bytes >= REQUEST_BYTES {
            self.end_request();
        }
    }

    /// A request without pushes is a heartbeat.
    pub(super) fn end_request(&mut self) {
        let Draft { pushes, origins, pieces, bytes } = &mut self.draft;
        let record_bytes = *bytes - pushes.len() * BYTES_PER_PUSH;
        self.unsent.push(wire::request_head(wire::PUSHES, &seal(pushes), record_bytes));
        self.unsent.append(pieces);
        self.unsent.extend(Some(self.gathering.split().freeze()).filter(|rest| !rest.is_empty()));
        self.unanswered.push_back((std::mem::take(origins), std::mem::take(bytes)));
        pushes.clear();
    }

    /// A whole frame whose answer is not a push's.
    pub(super) fn add_aside(&mut self, frame: Bytes) {
        self.unsent.push(frame);
    }

    pub(super) fn take_unsent(&mut self, pieces: &mut Vec<Bytes>) {
        if !self.draft.pushes.is_empty() {
            self.end_request();
        }
        pieces.append(&mut self.unsent);
    }

    /// The origins of the oldest request's pushes.
    pub(super) fn answered(&mut self) -> Option<Vec<Origin>> {
        let (origins, bytes) = self.unanswered.pop_front()?;
        self.window_used -= bytes;
        Some(origins)
    }
}
