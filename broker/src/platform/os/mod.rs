//! The two real engines. They differ only in their [`Driver`].
#![allow(unsafe_code, reason = "this is where the kernel is called")]
#![allow(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "this is the outside that the rest of the code must reach through `Io`"
)]

mod allocator;
mod cpus;
mod epoll;
mod files;
mod gather;
mod gently;
mod helpers;
mod host;
mod inline;
mod net;
mod notify;
mod process;
mod ring;
mod ring_ops;
mod send_file;
mod start;
mod turns;

use std::{
    cell::{Cell, RefCell},
    io,
    pin::pin,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use rustix::time::{ClockId, clock_gettime};

pub use cpus::{CpuPlace, HostCpus, available_cpus};
pub(super) use files::{HeldLock, OpenFile};
pub use host::{FolderFacts, HostFacts};
pub(super) use net::OpenSocket;
pub(crate) use process::has_shutdown_signal_come;
pub use start::run_main_core;

use super::{
    CoreLoad, Instant, mailbox, meter::Label, scheduler::Scheduler, sync::Semaphore, tasks::Woken,
};
use epoll::Epoll;
use helpers::Helpers;
use inline::InlineWrites;
use process::Process;
use ring::Ring;
use turns::Turns;

/// The longest run of tasks between two visits to the kernel.
const TURN: Duration = Duration::from_micros(250);
/// Threads that may block for one core, in the helper pool and among the ring's workers alike.
const MAX_WORKERS: usize = 16;
/// Fewer than the workers, so that a write never waits behind slow syncs.
const MAX_SYNCS: usize = 8;

#[allow(clippy::large_enum_variant, reason = "there is one for each core, and it never moves")]
enum Driver {
    Ring(Ring),
    Epoll(Epoll),
}

#[derive(Clone, Copy)]
enum Interest {
    Read,
    Write,
}

pub(super) struct OsCore {
    pub scheduler: Rc<Scheduler>,
    driver: Driver,
    helpers: Arc<Helpers>,
    syncs: Semaphore,
    process: Arc<Process>,
    rng: RefCell<fastrand::Rng>,
    /// When the clock was last read, which is at least once for each pass over the tasks.
    now: Cell<Instant>,
    turn_ends_at: Cell<Instant>,
    accepted_this_turn: Cell<usize>,
    turns: Turns,
    inline_writes: InlineWrites,
}

impl OsCore {
    /// The core's loop. It is always runnable, so glommio never reaches its own way of sleeping.
    async fn drive<T>(&self, main: impl Future<Output = T>) -> T {
        let mut main = pin!(main);
        let woken = Woken::new();
        let waker = Waker::from(woken.clone());
        let scheduler = &*self.scheduler;
        let (meter, mut label) = (&scheduler.tasks.meter, Label::new("the core's main task"));
        let (mut last_pass, mut has_worked) = (false, false);
        self.turns.begin(meter, self.read_clock());
        loop {
            scheduler.read_inbox();
            let main_runs = woken.is_set();
            if main_runs {
                woken.clear();
                let poll = || main.as_mut().poll(&mut Context::from_waker(&waker));
                if let Poll::Ready(output) = meter.measure(&mut label, poll) {
                    return output;
                }
            }
            let busy = scheduler.tasks.run_pass().await || main_runs;
            if busy {
                has_worked = true;
                meter.end_pass();
            }
            let time_is_up = busy && self.turn_is_over();
            if busy && !time_is_up {
                continue;
            }
            if !last_pass && scheduler.turn_ending.has_waiters() {
                scheduler.turn_ending.notify_all();
                last_pass = time_is_up;
                continue;
            }
            if has_worked {
                self.turns.end(meter, self.now());
            }
            let spins = self.turns.should_spin(has_worked, self.now());
            self.visit(!busy && !last_pass && !spins && !scheduler.visited.has_waiters());
            (last_pass, has_worked) = (false, false);
        }
    }

    /// The only place where a core blocks.
    fn visit(&self, idle: bool) {
        let scheduler = &*self.scheduler;
        let patience = if idle && scheduler.inbox.try_sleep() {
            let deadline = scheduler.deadlines.borrow().earliest();
            deadline.map(|deadline| deadline.duration_since(self.read_clock()))
        } else {
            Some(Duration::ZERO)
        };
        match &self.driver {
            Driver::Ring(ring) => ring.visit(patience),
            Driver::Epoll(epoll) => epoll.visit(patience),
        }
        scheduler.inbox.mark_awake();
        let now = self.read_clock();
        self.turn_ends_at.set(now + TURN);
        self.accepted_this_turn.set(0);
        self.turns.begin(&scheduler.tasks.meter, now);
        scheduler.finish_visit(now);
    }

    fn turn_is_over(&self) -> bool {
        self.read_clock() >= self.turn_ends_at.get()
    }

    /// For work that may finish without waiting, so that a loop of it cannot hold the core.
    async fn yield_if_turn_is_over(&self) {
        if self.turn_is_over() {
            self.scheduler.visited.notified().await;
        }
    }

    /// Runs a blocking call on a helper thread. It runs even if this future is dropped.
    pub async fn off_core<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (reply_to, reply) = mailbox::reply(&self.scheduler);
        self.helpers.run(Box::new(move || reply_to.send(call())))?;
        reply.await.expect("a helper answers every job that it takes")
    }

    pub fn load(&self) -> CoreLoad {
        self.turns.load()
    }

    pub fn set_spin(&self, spin: Duration) {
        self.turns.spin.set(spin);
    }

    pub fn set_inline_writes(&self, enabled: bool) {
        self.inline_writes.enabled.set(enabled);
    }

    pub fn engine_name(&self) -> &'static str {
        match self.driver {
            Driver::Ring(_) => "uring",
            Driver::Epoll(_) => "epoll",
        }
    }

    pub fn now(&self) -> Instant {
        self.now.get()
    }

    pub fn read_clock(&self) -> Instant {
        self.now.set((turns::CLOCKS.precise)());
        self.now.get()
    }

    pub fn wall_ms(&self) -> i64 {
        let time = clock_gettime(ClockId::Realtime);
        time.tv_sec * 1000 + time.tv_nsec / 1_000_000
    }

    pub fn random(&self) -> u64 {
        self.rng.borrow_mut().u64(..)
    }
}

/// Turns a system call's -1 into its error.
fn checked(returned: isize) -> io::Result<usize> {
    usize::try_from(returned).map_err(|_| io::Error::last_os_error())
}

/// Stops the process if its thread unwinds: a node must not go on with one core dead.
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            std::process::abort();
        }
    }
}
