//! Cuts a connection's bytes into frames, reserving memory for each before reading it.

use bytes::{Buf, Bytes, BytesMut};

use super::{Closed, registry::Activity};
use crate::{platform::sync::Permit, shard::Shard, transport::Stream};

const SIZE_BYTES: usize = 4;
/// Every connection may hold this much without asking.
const BASE_BYTES: usize = 2 * 1024;
/// Room for the frames that a client pipelines, so that one read takes them all.
const FRAMES_AHEAD: usize = 6;
/// With more, the frames of one turn no longer fit the core's cache.
const MAX_READ_AHEAD_BYTES: usize = 128 * 1024;
/// A leader may send the largest batch that a client can, behind others.
const PEER_SLACK_BYTES: usize = 1024 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sender {
    Client,
    /// It has nothing in flight, so a small frame need not wait for memory. That lets heartbeats
    /// and metadata requests pass while producers are held back.
    QuietClient,
    /// Its own window limits it. If it waited for memory that clients hold, two nodes that
    /// replicate to each other could wait for ever.
    Leader,
}

pub(super) struct Frames<'a> {
    shard: &'a Shard,
    stream: &'a Stream,
    activity: &'a Activity,
    buffer: BytesMut,
    /// What a new buffer may hold beyond the frame that it is for, and the permit for that.
    read_ahead: Option<(usize, Permit)>,
}

impl<'a> Frames<'a> {
    pub(super) fn new(
        shard: &'a Shard,
        stream: &'a Stream,
        activity: &'a Activity,
        unread: BytesMut,
    ) -> Self {
        Self { shard, stream, activity, buffer: unread, read_ahead: None }
    }

    pub(super) fn into_unread(self) -> BytesMut {
        self.buffer
    }

    pub(super) async fn next(&mut self, sender: Sender) -> Result<(Bytes, Option<Permit>), Closed> {
        self.fill(SIZE_BYTES).await?;
        let slack = match sender {
            // The leader may have stored a batch with another codec than it came in.
            Sender::Leader => PEER_SLACK_BYTES + self.shard.node.config.message_max_inflated_bytes,
            _ => 0,
        };
        let (claimed, limit) =
            (self.buffer.get_i32(), self.shard.connections.max_frame_bytes + slack);
        let size = usize::try_from(claimed).ok().filter(|size| *size <= limit);
        let size = size.ok_or(Closed::FrameSize { size: claimed, limit })?;
        let memory = match sender {
            Sender::Leader => None,
            Sender::QuietClient if size <= BASE_BYTES => None,
            _ => Some(self.shard.connections.memory.acquire(size).await),
        };
        self.size_read_ahead(size);
        if self.buffer.len() < size {
            self.activity.last_progress.set(self.shard.io.now());
            self.activity.inside_frame_since.set(Some(self.shard.io.now()));
            self.fill(size).await?;
            self.activity.inside_frame_since.set(None);
        }
        let frame = self.buffer.split_to(size).freeze();
        if size > self.allowance() {
            // Otherwise a connection that now has to wait would keep the frame beyond its permit.
            self.move_to_fresh_buffer(self.allowance().max(self.buffer.len()));
        }
        Ok((frame, memory))
    }

    /// The size of buffer that the connection may hold between two frames.
    fn allowance(&self) -> usize {
        self.read_ahead.as_ref().map_or(BASE_BYTES, |(bytes, _)| *bytes)
    }

    /// Frames too large to share a buffer get none: their first part would only be copied again.
    fn size_read_ahead(&mut self, frame_bytes: usize) {
        let wanted = match frame_bytes * FRAMES_AHEAD {
            _ if frame_bytes > MAX_READ_AHEAD_BYTES / 4 => 0,
            wanted => wanted.min(MAX_READ_AHEAD_BYTES),
        };
        let held = self.allowance();
        if wanted > held * 2 || (self.read_ahead.is_some() && wanted < held / 8) {
            self.read_ahead = None;
            if wanted > BASE_BYTES {
                self.read_ahead = self
                    .shard
                    .connections
                    .read_ahead
                    .try_acquire(wanted)
                    .map(|permit| (wanted, permit));
            }
        }
    }

    async fn fill(&mut self, len: usize) -> Result<(), Closed> {
        while self.buffer.len() < len {
            self.make_room(len);
            let (received, buffer) =
                self.stream.recv(&self.shard.io, std::mem::take(&mut self.buffer)).await;
            self.buffer = buffer;
            if received? == 0 {
                return Err(Closed::ByClient);
            }
            self.activity.last_progress.set(self.shard.io.now());
        }
        Ok(())
    }

    fn make_room(&mut self, len: usize) {
        let capacity = self.allowance().max(len + SIZE_BYTES + self.stream.overhang(len));
        if self.buffer.is_empty() {
            // Going back to the front of the buffer is free now, and keeps to warm memory. A
            // buffer that a large frame left behind is given up instead, or it would sit idle.
            let fits = self.buffer.try_reclaim(capacity)
                || self.buffer.capacity() >= len.max(capacity / 2);
            if fits && self.buffer.capacity() <= capacity * 2 {
                return;
            }
        } else if self.buffer.capacity() >= len {
            return;
        }
        self.move_to_fresh_buffer(capacity);
    }

    fn move_to_fresh_buffer(&mut self, capacity: usize) {
        let mut fresh = BytesMut::with_capacity(capacity);
        fresh.extend_from_slice(&self.buffer);
        self.buffer = fresh;
    }
}
