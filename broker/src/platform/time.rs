//! Monotonic time, and a core's one deadline queue.

use std::{
    collections::BTreeMap,
    ops::{Add, AddAssign, Sub},
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use super::scheduler::Scheduler;

/// A point on the host's monotonic clock, comparable across cores. Its arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(u64);

impl Instant {
    pub const ZERO: Self = Self(0);
    /// A deadline that never comes.
    pub const MAX: Self = Self(u64::MAX);

    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// Zero if `earlier` is in fact later.
    pub fn duration_since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

fn saturating_nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(saturating_nanos(duration)))
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl Sub<Duration> for Instant {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(saturating_nanos(duration)))
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.duration_since(earlier)
    }
}

/// Sleepers by deadline, then by order of arrival.
#[derive(Default)]
pub(super) struct Deadlines {
    sleepers: BTreeMap<(Instant, u64), Waker>,
    next_ticket: u64,
}

impl Deadlines {
    pub fn earliest(&self) -> Option<Instant> {
        let (&(deadline, _), _) = self.sleepers.first_key_value()?;
        (deadline != Instant::MAX).then_some(deadline)
    }

    pub fn wake_due(&mut self, now: Instant) {
        while let Some(first) = self.sleepers.first_entry()
            && first.key().0 <= now
        {
            first.remove().wake();
        }
    }
}

/// Ends at its deadline. It yields even if that has passed, so a loop of sleeps cannot hog a core.
#[must_use = "a sleep does nothing until it is awaited"]
pub struct Sleep {
    scheduler: Rc<Scheduler>,
    deadline: Instant,
    ticket: Option<u64>,
}

impl Sleep {
    pub(super) fn new(scheduler: &Rc<Scheduler>, deadline: Instant) -> Self {
        Self { scheduler: scheduler.clone(), deadline, ticket: None }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.get_mut();
        let mut deadlines = this.scheduler.deadlines.borrow_mut();
        if let Some(ticket) = this.ticket {
            match deadlines.sleepers.get_mut(&(this.deadline, ticket)) {
                Some(waker) => waker.clone_from(cx.waker()),
                None => return Poll::Ready(()),
            }
        } else {
            let ticket = deadlines.next_ticket;
            deadlines.next_ticket += 1;
            deadlines.sleepers.insert((this.deadline, ticket), cx.waker().clone());
            this.ticket = Some(ticket);
        }
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.scheduler.deadlines.borrow_mut().sleepers.remove(&(self.deadline, ticket));
        }
    }
}
