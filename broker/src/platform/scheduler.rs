//! What a core has under every engine: tasks, deadlines, an inbox and the edges of a turn.
//!
//! A turn is a few passes over the runnable tasks. Between two turns the engine *visits* the
//! outside: it submits I/O, sleeps if there is nothing to do, and collects what has finished.

use std::{cell::RefCell, os::fd::OwnedFd, rc::Rc, sync::Arc, task::Waker};

use slab::Slab;

use super::{
    Instant,
    mailbox::Inbox,
    meter::Clocks,
    sync::Notify,
    tasks::{Executor, Tasks},
    time::Deadlines,
};

pub(super) struct Scheduler {
    pub tasks: Rc<Tasks>,
    pub deadlines: RefCell<Deadlines>,
    pub inbox: Arc<Inbox>,
    /// Tasks that wait for another thread, by the token which that thread posts to the inbox.
    pub parked: RefCell<Slab<Option<Waker>>>,
    pub turn_ending: Notify,
    pub visited: Notify,
}

impl Scheduler {
    /// `bell` is the eventfd that ends this core's sleep, if it has a thread that sleeps.
    pub fn new(executor: Executor, bell: Option<OwnedFd>, clocks: Clocks) -> Rc<Self> {
        Rc::new(Self {
            tasks: Tasks::new(executor, clocks),
            deadlines: RefCell::default(),
            inbox: Arc::new(Inbox::new(bell)),
            parked: RefCell::default(),
            turn_ending: Notify::new(),
            visited: Notify::new(),
        })
    }

    /// Wakes the tasks that other threads have posted for. A stale token costs one spare poll.
    pub fn read_inbox(&self) {
        // Bounded, so that a busy sender cannot keep the core here.
        for token in std::iter::from_fn(|| self.inbox.take()).take(4096) {
            if let Some(waker) = self.parked.borrow_mut().get_mut(token).and_then(Option::take) {
                waker.wake();
            }
        }
    }

    pub fn finish_visit(&self, now: Instant) {
        self.deadlines.borrow_mut().wake_due(now);
        self.visited.notify_all();
    }
}
