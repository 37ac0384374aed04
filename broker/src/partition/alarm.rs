//! A leader's one timer, for its followers, its ISR and the waits that are overdue.

use std::{rc::Rc, time::Duration};

use super::{Partition, State};
use crate::platform::Instant;

/// How long an idle follower may wait for the high watermark, unless consumers read from it.
const TELL_FOLLOWERS: Duration = Duration::from_millis(250);
const TELL_SERVING_FOLLOWERS: Duration = Duration::from_millis(5);

impl Partition {
    /// Makes sure that `tend` runs at `at` or before.
    pub(super) fn wake_by(self: &Rc<Self>, state: &mut State, at: Instant) {
        if state.alarm.is_some_and(|set| set <= at) {
            return;
        }
        state.alarm = Some(at);
        match std::mem::replace(&mut state.has_alarm_task, true) {
            true => self.alarm_moved.notify_all(),
            false => self.io().spawn(self.clone().ring_alarms()),
        }
    }

    /// All partitions pick the same moments, so that their news shares one request.
    pub(super) fn tell_followers_soon(self: &Rc<Self>, state: &mut State) {
        let serving = self.store.core.config.reads_from_nearest_replica();
        let step = if serving { TELL_SERVING_FOLLOWERS } else { TELL_FOLLOWERS }.as_nanos() as u64;
        let now = self.io().now().duration_since(Instant::from_nanos(0)).as_nanos() as u64;
        self.wake_by(state, Instant::from_nanos((now / step + 1) * step));
    }

    async fn ring_alarms(self: Rc<Self>) {
        while let Some(at) = self.with(|state| state.alarm) {
            self.io().timeout_at(at, self.alarm_moved.notified()).await;
            self.with(|state| {
                state.alarm.take_if(|at| *at <= self.io().now()).map(|_| self.tend(state))
            });
        }
        self.with(|state| state.has_alarm_task = false);
    }

    pub(super) fn tend(self: &Rc<Self>, state: &mut State) {
        self.tend_followers(state);
        self.review_isr(state);
        let next_retry = state.followers().iter().filter_map(|follower| follower.retry_at()).min();
        let next_timeout = state.expire_waiters(self.io().now());
        next_retry.into_iter().chain(next_timeout).for_each(|at| self.wake_by(state, at));
    }
}
