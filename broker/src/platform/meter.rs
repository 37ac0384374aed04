//! What a core spends its time on, and how much of it background work may have.

use std::{cell::Cell, time::Duration};

use super::Instant;

/// A core counts as serving for this long after other work than background work.
const SERVING_LINGERS: Duration = Duration::from_millis(20);

/// A core's totals since it started, and its gauges.
#[derive(Clone, Copy, Debug, Default)]
pub struct CoreLoad {
    /// CPU time of the core's own thread, without `spinning`.
    pub busy: Duration,
    /// CPU time spent polling for work that had not come yet.
    pub spinning: Duration,
    /// The part of `busy` that went to tasks which pace themselves.
    pub background: Duration,
    pub turns: u64,
    pub stalls: u64,
    pub longest_stall: Duration,
    pub tasks: usize,
    /// The tasks that were runnable together in the latest pass over them.
    pub runnable: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Clocks {
    /// Cheap enough to read after every poll, and some milliseconds behind.
    pub coarse: fn() -> Instant,
    pub precise: fn() -> Instant,
}

#[derive(Clone, Copy)]
pub(super) struct Label {
    pub name: &'static str,
    is_background: bool,
}

impl Label {
    pub const fn new(name: &'static str) -> Self {
        Self { name, is_background: false }
    }
}

pub(super) struct Meter {
    clocks: Clocks,
    running: Cell<Label>,
    last_tick: Cell<Instant>,
    /// The longest step since `take_slowest`.
    slowest: Cell<(Duration, &'static str)>,
    foreground_polls: Cell<u64>,
    polls_in_pass: Cell<usize>,
    pub runnable: Cell<usize>,
    pub background: Cell<Duration>,
    pub background_share: Cell<f64>,
    /// `background` and `foreground_polls` when a rest was last worked out.
    last_paced: Cell<(Duration, u64)>,
    serving_until: Cell<Instant>,
    rest_ends_at: Cell<Instant>,
}

impl Meter {
    pub fn new(clocks: Clocks) -> Self {
        Self {
            clocks,
            running: Cell::new(Label::new("")),
            last_tick: Cell::new((clocks.coarse)()),
            slowest: Cell::default(),
            foreground_polls: Cell::new(0),
            polls_in_pass: Cell::new(0),
            runnable: Cell::new(0),
            background: Cell::default(),
            background_share: Cell::new(1.0),
            last_paced: Cell::default(),
            serving_until: Cell::default(),
            rest_ends_at: Cell::default(),
        }
    }

    /// The task may change its `label` meanwhile.
    #[inline]
    pub fn measure<R>(&self, label: &mut Label, poll: impl FnOnce() -> R) -> R {
        self.running.set(*label);
        let began = label.is_background.then(self.clocks.precise);
        let output = poll();
        match began {
            Some(began) => self.background.update(|sum| sum + ((self.clocks.precise)() - began)),
            None => self.foreground_polls.update(|polls| polls + 1),
        }
        *label = self.running.get();
        self.polls_in_pass.update(|polls| polls + 1);
        self.tick(label.name);
        output
    }

    /// Puts the time since the previous step down to `name`.
    #[inline]
    pub fn tick(&self, name: &'static str) {
        let now = (self.clocks.coarse)();
        let before = self.last_tick.replace(now);
        if now != before && now - before > self.slowest.get().0 {
            self.slowest.set((now - before, name));
        }
    }

    pub fn take_slowest(&self) -> (Duration, &'static str) {
        self.slowest.take()
    }

    pub fn end_pass(&self) {
        self.runnable.set(self.polls_in_pass.take());
    }

    pub fn name_running(&self, name: &'static str) {
        self.running.update(|label| Label { name, ..label });
    }

    pub fn is_running_background(&self) -> bool {
        self.running.get().is_background
    }

    pub fn mark_running_as_background(&self) {
        self.running.update(|label| Label { is_background: true, ..label });
    }

    /// When background work may go on. It rests while the core is serving, also between two
    /// requests: the kernel's workers need the same CPU to finish their writes.
    pub fn rest_until(&self, now: Instant) -> Instant {
        let (background, polls) = (self.background.get(), self.foreground_polls.get());
        let (background_before, polls_before) = self.last_paced.replace((background, polls));
        if polls > polls_before {
            self.serving_until.set(now + SERVING_LINGERS);
        }
        if now < self.serving_until.get() {
            let share = self.background_share.get();
            let rest = (background - background_before).mul_f64((1.0 - share) / share);
            self.rest_ends_at.update(|at| at.max(now) + rest);
        }
        self.rest_ends_at.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    thread_local!(static NOW: Cell<Instant> = const { Cell::new(Instant::ZERO) });

    fn meter() -> Meter {
        Meter::new(Clocks { coarse: || NOW.get(), precise: || NOW.get() })
    }

    fn work(meter: &Meter, mut label: Label, ms: u64) {
        meter.measure(&mut label, || NOW.set(NOW.get() + Duration::from_millis(ms)));
    }

    #[test]
    fn background_work_rests_by_its_share_only_while_other_tasks_run() {
        let (meter, cleaner) = (meter(), Label { name: "cleaner", is_background: true });
        meter.background_share.set(0.25);

        work(&meter, cleaner, 10);
        assert!(meter.rest_until(NOW.get()) <= NOW.get());

        work(&meter, Label::new("client"), 1);
        work(&meter, cleaner, 10);
        assert_eq!(meter.rest_until(NOW.get()) - NOW.get(), Duration::from_millis(30));
        assert_eq!(meter.background.get(), Duration::from_millis(20));

        work(&meter, cleaner, 1);
        assert_eq!(meter.rest_until(NOW.get()) - NOW.get(), Duration::from_millis(32));
        work(&meter, cleaner, 40);
        assert!(meter.rest_until(NOW.get()) <= NOW.get());
    }

    #[test]
    fn the_slowest_step_of_a_turn_is_known_by_its_latest_name() {
        let meter = meter();
        work(&meter, Label::new("quick"), 2);
        meter.measure(&mut Label::new("connection"), || {
            meter.name_running("FETCH");
            NOW.set(NOW.get() + Duration::from_millis(70));
        });
        work(&meter, Label::new("quick"), 3);

        assert_eq!(meter.take_slowest(), (Duration::from_millis(70), "FETCH"));
    }
}
