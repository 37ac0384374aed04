//! Feeds a link's throttled followers from the log, apart from those that need not wait.

use std::{cell::RefCell, collections::VecDeque, io, sync::Arc, time::Duration};

use corelane_storage::Disk;

use super::{Link, Origin, outbox::REQUEST_BYTES, throttle::Pace};
use crate::platform::{Instant, Io, sync::Notify};

/// How long a follower may go on waiting once no throttle holds for it any more.
const REVIEW_INTERVAL: Duration = Duration::from_millis(200);
/// Each wake-up looks through all who wait. The rate makes up for a late one.
const SHORTEST_WAIT: Duration = Duration::from_millis(20);

/// The throttled followers of one connection, each at most once.
#[derive(Default)]
pub(super) struct Throttled {
    waiting: RefCell<VecDeque<Origin>>,
    has_grown: Notify,
}

impl Throttled {
    pub(super) fn add(&self, origin: Origin) {
        self.waiting.borrow_mut().push_back(origin);
        self.has_grown.notify_all();
    }

    /// Feeds them in turn. Never ends.
    pub(super) async fn feed(&self, io: &Io, link: &Link) -> io::Result<()> {
        let mut review_at = Instant::ZERO;
        loop {
            if self.waiting.borrow().is_empty() {
                self.has_grown.notified().await;
            }
            if io.now() >= review_at {
                review_at = io.now() + REVIEW_INTERVAL;
                self.release_unthrottled(link);
            }
            match self.take_due(io.now()) {
                Ok((origin, paces)) => {
                    link.room_to_catch_up().await;
                    let pieces = paces.iter().map(|pace| pace.piece_bytes());
                    let max_bytes = pieces.fold(REQUEST_BYTES, usize::min);
                    let sent = origin.partition.feed(origin.attempt, max_bytes).await;
                    paces.iter().for_each(|pace| pace.charge(sent, io.now()));
                    io.pause().await;
                }
                Err(due) => io.sleep((due.min(review_at) - io.now()).max(SHORTEST_WAIT)).await,
            }
        }
    }

    /// A follower that has joined the ISR must not queue behind throttled ones.
    fn release_unthrottled(&self, link: &Link) {
        for origin in self.waiting.take() {
            match paces(&origin).is_empty() {
                true => link.feed_later(origin),
                false => self.waiting.borrow_mut().push_back(origin),
            }
        }
    }

    /// The first that may be fed now, or else when one may be. They differ in which limits hold.
    fn take_due(&self, now: Instant) -> Result<(Origin, Vec<Arc<Pace>>), Instant> {
        let (mut waiting, mut first_due) = (self.waiting.borrow_mut(), Instant::MAX);
        for place in 0..waiting.len() {
            let paces = paces(&waiting[place]);
            let due = paces.iter().map(|pace| pace.free_at()).max().unwrap_or(now);
            if due <= now {
                return waiting.remove(place).map(|origin| (origin, paces)).ok_or(now);
            }
            first_due = first_due.min(due);
        }
        Err(first_due)
    }
}

pub(super) fn paces(origin: &Origin) -> Vec<Arc<Pace>> {
    origin.partition.paces(origin.attempt)
}
