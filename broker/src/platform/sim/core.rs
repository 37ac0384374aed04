//! A simulated core: its turns, and its view of time and of its host.

use std::{cell::Cell, io, rc::Rc, time::Duration};

use corelane_protocol::Uuid;

use super::{
    START, World,
    host::{Machine, Process},
};
use crate::platform::{
    CoreLoad, CoreSpec, Instant, Io, ReplyTo,
    io::{Backend, CoreMain},
    meter::Clocks,
    scheduler::Scheduler,
    tasks::Executor,
};

/// The wall clock when a simulation starts: 2026-01-01.
const START_WALL_MS: i64 = 1_767_225_600_000;
/// Reported, and not enforced.
const OPEN_FILE_LIMIT: usize = 65_536;
const MAX_PASSES: u32 = 64;
/// Running a task takes no simulated time.
const CLOCKS: Clocks = Clocks { coarse: || Instant::ZERO, precise: || Instant::ZERO };
/// How often, on average, a reading of its load finds that a core has become more or less busy.
const READINGS_PER_MOOD: u32 = 6;

/// What stops when a core's main future ends.
#[derive(Clone, Copy)]
pub(super) enum Ending {
    Core,
    Process,
}

pub(in crate::platform) struct SimCore {
    pub scheduler: Rc<Scheduler>,
    pub(super) world: Rc<World>,
    pub(super) machine: Rc<Machine>,
    pub(super) process: Rc<Process>,
    id: u64,
    ending: Cell<Option<Ending>>,
    /// The busy time so far, when it was last read, and the share by which it grows.
    busy: Cell<(Duration, Instant, f64)>,
    pub(super) writes_inline: Cell<bool>,
}

impl SimCore {
    pub(super) fn new(world: &Rc<World>, machine: &Rc<Machine>, process: &Rc<Process>) -> Rc<Self> {
        let core = Rc::new(Self {
            scheduler: Scheduler::new(Executor::Own, None, CLOCKS),
            world: world.clone(),
            machine: machine.clone(),
            process: process.clone(),
            id: world.new_id(),
            ending: Cell::new(None),
            busy: Cell::new((Duration::ZERO, world.now.get(), 0.0)),
            writes_inline: Cell::new(false),
        });
        world.cores.borrow_mut().push(core.clone());
        core
    }

    pub(super) fn spawn_main<T: 'static>(
        self: Rc<Self>,
        main: impl AsyncFnOnce(Io) -> T + 'static,
        on_end: ReplyTo<T>,
        ending: Ending,
    ) {
        let scheduler = self.scheduler.clone();
        let task = async move {
            on_end.send(main(Io(Backend::Sim(self.clone()))).await);
            self.ending.set(Some(ending));
        };
        scheduler.tasks.spawn(Box::pin(task), "main");
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        if self.process.paused.get() { None } else { self.scheduler.deadlines.borrow().earliest() }
    }

    pub(super) fn is_runnable(&self) -> bool {
        let scheduler = &*self.scheduler;
        !self.process.paused.get()
            && (scheduler.visited.has_waiters()
                || scheduler.turn_ending.has_waiters()
                || scheduler.tasks.own_runnable() > 0
                || !scheduler.inbox.is_empty()
                || self.next_deadline().is_some_and(|deadline| deadline <= self.now()))
    }

    /// A visit, and the turn that follows it. Now and then the turn's time is up early.
    pub(super) fn run_turn(&self) {
        let scheduler = &*self.scheduler;
        let max_passes = match self.world.rng.borrow_mut().u32(..32) {
            early @ 1..=3 => early,
            _ => MAX_PASSES,
        };
        scheduler.finish_visit(self.now());
        let mut passes = 0;
        while passes < max_passes && self.ending.get().is_none() {
            scheduler.read_inbox();
            if !scheduler.tasks.run_own_pass() {
                if !scheduler.turn_ending.has_waiters() {
                    break;
                }
                scheduler.turn_ending.notify_all();
            }
            passes += 1;
        }
        if self.ending.get().is_none() && scheduler.turn_ending.has_waiters() {
            scheduler.turn_ending.notify_all();
            scheduler.tasks.run_own_pass();
        }
        self.world.record("turn", self.id << 8 | u64::from(passes));
        match self.ending.get() {
            Some(Ending::Core) => self.stop(),
            Some(Ending::Process) if !self.process.ended.get() => self.machine.exit(&self.world),
            Some(Ending::Process) | None => {}
        }
    }

    pub(super) fn stop(&self) {
        self.world.cores.borrow_mut().retain(|core| core.id != self.id);
        self.scheduler.tasks.close();
    }

    pub fn start_core(
        &self,
        _: CoreSpec,
        _: u32,
        main: CoreMain,
        on_end: ReplyTo<()>,
    ) -> io::Result<()> {
        let core = Self::new(&self.world, &self.machine, &self.process);
        core.spawn_main(async move |io| main(io).await, on_end, Ending::Core);
        Ok(())
    }

    pub async fn shutdown_signal(&self) {
        while !self.process.signalled.get() {
            self.process.signal.notified().await;
        }
    }

    /// The seed decides how busy a core seems, so that cores are often uneven.
    pub fn load(&self) -> CoreLoad {
        let ((busy, read_at, share), now) = (self.busy.get(), self.now());
        let (busy, mut rng) = (busy + (now - read_at).mul_f64(share), self.world.rng.borrow_mut());
        self.busy.set((
            busy,
            now,
            if rng.u32(..READINGS_PER_MOOD) == 0 { rng.f64() } else { share },
        ));
        CoreLoad { busy, ..CoreLoad::default() }
    }

    pub fn set_spin(&self, _: Duration) {}

    pub fn set_inline_writes(&self, enabled: bool) {
        self.writes_inline.set(enabled);
    }

    pub fn engine_name(&self) -> &'static str {
        "sim"
    }

    pub fn now(&self) -> Instant {
        self.world.now.get()
    }

    pub fn read_clock(&self) -> Instant {
        self.now()
    }

    pub fn wall_ms(&self) -> i64 {
        START_WALL_MS + (self.now() - START).as_millis() as i64 + self.machine.clock_skew_ms.get()
    }

    pub fn random(&self) -> u64 {
        self.world.rng.borrow_mut().u64(..)
    }

    pub fn entropy(&self) -> [u8; 16] {
        self.world.rng.borrow_mut().u128(..).to_be_bytes()
    }

    pub fn boot_id(&self) -> Uuid {
        self.machine.boot_id.get()
    }

    pub fn tell_service_manager(&self, _state: &str) {}

    pub fn host_name(&self) -> String {
        self.machine.name.clone()
    }

    pub fn open_file_limit(&self) -> usize {
        OPEN_FILE_LIMIT
    }
}
