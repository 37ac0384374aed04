//! A core's tasks. The table owns them, so that they end with the core whoever orders their polls.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    future::poll_fn,
    pin::Pin,
    rc::Rc,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, Wake, Waker},
};

use futures_lite::future::yield_now;
use slab::Slab;

use super::meter::{Clocks, Label, Meter};

pub(super) type BoxedTask = Pin<Box<dyn Future<Output = ()>>>;

/// Who decides the order in which woken tasks are polled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Executor {
    Glommio,
    /// A plain FIFO, for engines under which glommio cannot start.
    Own,
}

pub(super) struct Tasks {
    executor: Executor,
    /// A future is taken out of its slot while it is polled, so that it may spawn.
    futures: RefCell<Slab<Option<(BoxedTask, Label)>>>,
    pub meter: Meter,
    run_queue: RunQueue,
    any_ran: Cell<bool>,
    closed: Cell<bool>,
}

/// Only the core's own thread takes this lock; it is there because a `Waker` must be `Sync`.
type RunQueue = Arc<Mutex<VecDeque<Arc<OwnWaker>>>>;

struct OwnWaker {
    key: usize,
    queued: AtomicBool,
    /// Keeps a late wake from reaching the next owner of the slot.
    ended: AtomicBool,
    run_queue: std::sync::Weak<Mutex<VecDeque<Arc<OwnWaker>>>>,
}

impl Wake for OwnWaker {
    fn wake(self: Arc<Self>) {
        if !self.queued.swap(true, Relaxed)
            && let Some(run_queue) = self.run_queue.upgrade()
        {
            run_queue.lock().unwrap().push_back(self);
        }
    }
}

impl Tasks {
    pub fn new(executor: Executor, clocks: Clocks) -> Rc<Self> {
        Rc::new(Self {
            executor,
            futures: RefCell::default(),
            meter: Meter::new(clocks),
            run_queue: RunQueue::default(),
            any_ran: Cell::new(false),
            closed: Cell::new(false),
        })
    }

    /// Queues `task` behind those that are runnable now. It never runs inside this call.
    pub fn spawn(self: &Rc<Self>, task: BoxedTask, name: &'static str) {
        if self.closed.get() {
            return;
        }
        let key = self.futures.borrow_mut().insert(Some((task, Label::new(name))));
        match self.executor {
            Executor::Glommio => {
                let tasks = self.clone();
                let run = async move {
                    yield_now().await; // glommio polls a new task at once, inside its spawner
                    poll_fn(|cx| tasks.poll(key, cx)).await;
                };
                #[allow(clippy::disallowed_methods, reason = "the one way into glommio")]
                glommio::spawn_local(run).detach();
            }
            Executor::Own => {
                let run_queue = Arc::downgrade(&self.run_queue);
                Arc::new(OwnWaker { key, queued: false.into(), ended: false.into(), run_queue })
                    .wake();
            }
        }
    }

    fn poll(&self, key: usize, cx: &mut Context<'_>) -> Poll<()> {
        self.any_ran.set(true);
        let Some(mut task) = self.futures.borrow_mut().get_mut(key).and_then(Option::take) else {
            return Poll::Ready(());
        };
        let (future, label) = &mut task;
        let poll = self.meter.measure(label, || future.as_mut().poll(cx));
        match poll {
            _ if self.closed.get() => return Poll::Ready(()),
            Poll::Ready(()) => drop(self.futures.borrow_mut().remove(key)),
            Poll::Pending => self.futures.borrow_mut()[key] = Some(task),
        }
        poll
    }

    /// Polls each runnable task once. False proves that none is runnable.
    pub async fn run_pass(&self) -> bool {
        match self.executor {
            // Its one queue is FIFO, so all that was runnable has run when the caller resumes.
            Executor::Glommio => {
                self.any_ran.set(false);
                yield_now().await;
                self.any_ran.get()
            }
            Executor::Own => self.run_own_pass(),
        }
    }

    pub fn run_own_pass(&self) -> bool {
        let runnable = self.own_runnable();
        for _ in 0..runnable {
            let Some(task) = self.run_queue.lock().unwrap().pop_front() else { break };
            if task.ended.load(Relaxed) {
                continue;
            }
            task.queued.store(false, Relaxed);
            let waker = Waker::from(task.clone());
            if self.poll(task.key, &mut Context::from_waker(&waker)).is_ready() {
                task.ended.store(true, Relaxed);
            }
        }
        runnable > 0
    }

    pub fn count(&self) -> usize {
        self.futures.borrow().len()
    }

    pub fn own_runnable(&self) -> usize {
        self.run_queue.lock().unwrap().len()
    }

    /// Drops every task, and any that is spawned from now on.
    pub fn close(&self) {
        self.closed.set(true);
        drop(self.futures.take());
    }
}

/// The waker of a future that a loop polls itself, because it borrows and so cannot be a task.
pub(super) struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl Woken {
    /// Starts out set, for the first poll.
    pub fn new() -> Arc<Self> {
        Arc::new(Self(AtomicBool::new(true)))
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub fn clear(&self) {
        self.0.store(false, Relaxed);
    }
}
