//! Watches a real core's turns: polls for a while before it sleeps, and reports those that stall.

use std::{cell::Cell, time::Duration};

use rustix::time::{ClockId, clock_gettime};

use crate::platform::{
    CoreLoad, Instant,
    meter::{Clocks, Meter},
};

/// A turn this long has held up every client of its core noticeably.
const STALL: Duration = Duration::from_millis(50);
const LOG_AT_MOST_EVERY: Duration = Duration::from_secs(10);
/// Reading a thread's CPU time takes a system call, so it is not done for each turn.
const READ_CPU_TIME_EVERY: Duration = Duration::from_millis(10);

pub(super) const CLOCKS: Clocks =
    Clocks { coarse: || read(ClockId::MonotonicCoarse), precise: || read(ClockId::Monotonic) };

fn read(clock: ClockId) -> Instant {
    let time = clock_gettime(clock);
    Instant::from_nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

fn cpu_time() -> Duration {
    read(ClockId::ThreadCPUTime) - Instant::ZERO
}

#[derive(Default)]
pub(super) struct Turns {
    core_name: String,
    pub spin: Cell<Duration>,
    spin_ends_at: Cell<Instant>,
    /// The CPU time at the latest poll, while polls find nothing.
    polled_at: Cell<Option<Duration>>,
    spinning: Cell<Duration>,
    began_at: Cell<Instant>,
    /// A CPU time from shortly before the turn, and when it was read.
    recent_cpu_time: Cell<(Duration, Instant)>,
    count: Cell<u64>,
    stalls: Cell<u64>,
    longest_stall: Cell<Duration>,
    quiet_until: Cell<Instant>,
}

impl Turns {
    pub fn new(core_name: &str) -> Self {
        Self { core_name: core_name.to_owned(), ..Self::default() }
    }

    /// Whether a core that has nothing to do should look again rather than sleep.
    pub fn should_spin(&self, has_worked: bool, now: Instant) -> bool {
        if self.spin.get().is_zero() {
            self.polled_at.set(None);
            return false;
        }
        if has_worked {
            self.spin_ends_at.set(now + self.spin.get());
            self.polled_at.set(None);
            return true;
        }
        // The threads that write this core's files share its CPU, and must not wait for the spin.
        std::thread::yield_now();
        let (cpu_time, goes_on) = (cpu_time(), now < self.spin_ends_at.get());
        if let Some(before) = self.polled_at.replace(goes_on.then_some(cpu_time)) {
            self.spinning.update(|sum| sum + (cpu_time - before));
        }
        goes_on
    }

    pub fn begin(&self, meter: &Meter, now: Instant) {
        meter.tick("");
        meter.take_slowest();
        self.began_at.set(now);
        if now - self.recent_cpu_time.get().1 > READ_CPU_TIME_EVERY {
            self.recent_cpu_time.set((cpu_time(), now));
        }
    }

    /// Ends a turn in which a task ran.
    pub fn end(&self, meter: &Meter, now: Instant) {
        self.count.update(|count| count + 1);
        let length = now - self.began_at.get();
        if length >= STALL {
            self.report_stall(length, meter.take_slowest(), now);
        }
    }

    #[cold]
    fn report_stall(&self, length: Duration, (step, name): (Duration, &str), now: Instant) {
        self.stalls.update(|stalls| stalls + 1);
        self.longest_stall.update(|longest| longest.max(length));
        if now < self.quiet_until.get() {
            return;
        }
        self.quiet_until.set(now + LOG_AT_MOST_EVERY);
        let on_cpu = (cpu_time() - self.recent_cpu_time.get().0).min(length);
        let stall = format!(
            "{} stalled for {} ms, {} ms of them in {}",
            self.core_name,
            length.as_millis(),
            step.min(length).as_millis(),
            readable(name)
        );
        if on_cpu * 2 < length {
            tracing::info!(
                "{stall}; it had its CPU for only {} ms, so look for other programs on that CPU, \
                 a cgroup limit or swapping",
                on_cpu.as_millis()
            );
        } else {
            tracing::warn!("{stall}");
        }
    }

    pub fn load(&self) -> CoreLoad {
        CoreLoad {
            busy: cpu_time().saturating_sub(self.spinning.get()),
            spinning: self.spinning.get(),
            turns: self.count.get(),
            stalls: self.stalls.get(),
            longest_stall: self.longest_stall.get(),
            ..CoreLoad::default()
        }
    }
}

/// A task that has not named itself goes by the type of its future.
fn readable(name: &str) -> String {
    name.replace("::{{closure}}", "").replace("corelane::", "")
}
