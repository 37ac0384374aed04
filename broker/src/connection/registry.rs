//! What the connections of one core share: its memory budget, and the watch for dead ones.

use std::{
    cell::{Cell, RefCell},
    rc::{Rc, Weak},
    time::Duration,
};

use super::reply_memory::ReplyMemory;
use crate::{
    config::Config,
    platform::{Instant, Socket, sync::Semaphore},
    shard::Shard,
};

/// How long a client may pause within a frame, or take over all of it while memory is short.
const STALLED_FRAME: Duration = Duration::from_secs(30);
/// How long a client may leave a large reply unread while memory for replies is short.
const STALLED_REPLY: Duration = Duration::from_secs(5);
const LONGEST_SWEEP_INTERVAL: Duration = Duration::from_secs(5);
const SWEEP_INTERVAL_WHILE_SHORT: Duration = Duration::from_secs(1);

pub(crate) struct Connections {
    /// For frames, from before they are read until they are dealt with.
    pub(super) memory: Semaphore,
    /// For buffers that take several frames in one read. A connection without any is only slower.
    pub(super) read_ahead: Semaphore,
    pub(super) replies: ReplyMemory,
    pub(super) max_frame_bytes: usize,
    max_idle: Option<Duration>,
    open: RefCell<Vec<Weak<Activity>>>,
}

pub(super) struct Activity {
    socket: Socket,
    pub(super) last_progress: Cell<Instant>,
    pub(super) inside_frame_since: Cell<Option<Instant>>,
    /// Whether some of the core's memory is held until the client reads its replies.
    pub(super) holds_replies: Cell<bool>,
}

impl Connections {
    /// It has no memory until `set_memory_budget`.
    pub(crate) fn new(config: &Config) -> Self {
        let memory = Semaphore::new(0);
        Self {
            replies: ReplyMemory::new(memory.clone()),
            memory,
            read_ahead: Semaphore::new(0),
            max_frame_bytes: config.socket_request_max_bytes,
            max_idle: u64::try_from(config.connections_max_idle_ms).ok().map(Duration::from_millis),
            open: RefCell::default(),
        }
    }

    pub(crate) fn set_memory_budget(&self, bytes: usize) {
        self.memory.resize(bytes / 4 * 3);
        self.read_ahead.resize(bytes / 4);
        self.replies.resize(bytes / 2);
    }

    pub(crate) fn reply_bytes(&self) -> usize {
        self.replies.used()
    }

    /// The bytes in use, and the budget.
    pub(crate) fn memory_use(&self) -> (usize, usize) {
        (self.memory.used() + self.read_ahead.used(), self.memory.total() + self.read_ahead.total())
    }

    pub(crate) fn count(&self) -> usize {
        self.open.borrow().iter().filter(|activity| activity.strong_count() > 0).count()
    }

    /// The connection is watched for as long as the result lives.
    pub(super) fn register(shard: &Rc<Shard>, socket: &Socket) -> Rc<Activity> {
        let activity = Rc::new(Activity {
            socket: socket.clone(),
            last_progress: Cell::new(shard.io.now()),
            inside_frame_since: Cell::new(None),
            holds_replies: Cell::new(false),
        });
        let mut open = shard.connections.open.borrow_mut();
        if open.is_empty() {
            shard.io.spawn(Self::sweep_while_any(shard.clone()));
        }
        open.push(Rc::downgrade(&activity));
        activity
    }

    /// One timer for all connections costs less than one for each request.
    async fn sweep_while_any(shard: Rc<Shard>) {
        let connections = &shard.connections;
        let max_idle = connections.max_idle.unwrap_or(Duration::MAX);
        loop {
            let longest = match connections.replies.is_short() {
                true => SWEEP_INTERVAL_WHILE_SHORT,
                false => LONGEST_SWEEP_INTERVAL,
            };
            shard.io.sleep((max_idle / 4).clamp(Duration::from_millis(10), longest)).await;
            let is_memory_short = connections.memory.available() < connections.memory.total() / 3;
            let are_replies_short =
                connections.memory.has_waiters() || connections.replies.is_short();
            let mut open = connections.open.borrow_mut();
            open.retain(|activity| {
                let Some(activity) = activity.upgrade() else { return false };
                let is_past = |since, limit| shard.io.now().duration_since(since) > limit;
                let is_stalled = activity.inside_frame_since.get().is_some_and(|since| {
                    is_past(
                        if is_memory_short { since } else { activity.last_progress.get() },
                        STALLED_FRAME,
                    )
                });
                let is_deaf = are_replies_short
                    && activity.holds_replies.get()
                    && is_past(activity.last_progress.get(), STALLED_REPLY);
                if is_deaf {
                    tracing::info!(
                        "closing the connection from {:?}: it does not read its replies, and \
                         core.memory.bytes is short",
                        activity.socket.peer_addr()
                    );
                }
                if is_stalled || is_deaf || is_past(activity.last_progress.get(), max_idle) {
                    activity.socket.shutdown();
                }
                true
            });
            if open.is_empty() {
                return;
            }
        }
    }
}
